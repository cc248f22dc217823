"""The command group: loads each command on use, and turns errors into exit codes."""

import re
from importlib import import_module
from typing import Any

import click

from agentic.cli.output import BAD_INPUT, INTERRUPTED, complain
from agentic.errors import AgenticError

# Each is defined in the module of its name in `commands`.
_COMMANDS = """
    run check submit resume workers graph inbox approve reject answer retry skip decisions send runs
    show why logs events notify cancel prune delete save copy backup mark-restored hold release
    holds verify stats quota fork plan worker schedules backfill serve mcp completion
""".split()  # noqa: SIM905


def _without_passwords(message: str) -> str:
    """A store's URL that was typed in the wrong place is quoted by that place's error."""
    return re.sub(r"(?<=://)[^/\s:]*:\S*@|(?<=password=)[^&\s'\"]+", "***", message)


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            from agentic.text import suggest

            ctx.fail(f"there is no command {cmd_name!r}; {suggest(cmd_name, _COMMANDS)}")
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(import_module(f"agentic.cli.commands.{name}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except AgenticError as error:
            complain(f"Error: {_without_passwords(str(error))}")
            ctx.exit(BAD_INPUT)
        except click.ClickException as error:
            error.message = _without_passwords(error.message)  # type: ignore[misc]
            raise
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="agentic-plans", prog_name="agentic")
def main() -> None:
    """Run task plans, answer their requests, and see what happened.

    Exit codes: 0 done; 1 failed, rejected or cancelled; 2 bad usage or input; 3 waiting;
    130 interrupted.
    """
