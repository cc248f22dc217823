"""`agentic completion`."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a shell's script for completing with Tab.

    It completes commands, options, ids and tags.

    \b
    In ~/.bashrc:  eval "$(agentic completion bash)"
    In ~/.zshrc:   eval "$(agentic completion zsh)"
    In fish:       agentic completion fish | source
    """
    writer = get_completion_class(shell)
    assert writer is not None
    click.echo(writer(ctx.find_root().command, {}, "agentic", "_AGENTIC_COMPLETE").source())
