"""The command group: loads each command on use, and turns errors into exit codes."""

import re
from importlib import import_module
from typing import Any

import click

from agentic.cli.output import BAD_INPUT, INTERRUPTED, complain
from agentic.errors import AgenticError, NotAllowed

# The headings of `--help`. Each command is in the module of its name, in `commands`.
GROUPS = {
    "Run a plan": "run check graph fork plan",
    "Decide requests": "inbox approve reject answer retry skip decisions serve notify",
    "See what happened": "runs show why logs events save stats",
    "Steer runs": "send cancel resume hold release holds quota",
    "Work in the background": "submit worker workers schedules backfill",
    "Look after the store": "backup mark-restored copy prune delete verify",
    "Connect other programs": "mcp completion",
}
_COMMANDS = " ".join(GROUPS.values()).split()


def _without_passwords(message: str) -> str:
    """A store's URL that was typed in the wrong place is quoted by that place's error."""
    return re.sub(r"(?<=://)[^/\s:]*:\S*@|(?<=password=)[^&\s'\"]+", "***", message)


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _COMMANDS:
            from agentic.text import suggest

            ctx.fail(f"there is no command {cmd_name!r}; {suggest(cmd_name, _COMMANDS)}")
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(import_module(f"agentic.cli.commands.{name}"), name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for heading, names in GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [
                        (name.ljust(width), self.get_command(ctx, name).get_short_help_str(80))
                        for name in names.split()
                    ]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except AgenticError as error:
            fix = ". If that is you, say so with --by or --group."
            complain(
                f"Error: {_without_passwords(str(error))}" + fix * isinstance(error, NotAllowed)
            )
            ctx.exit(BAD_INPUT)
        except click.ClickException as error:
            error.message = _without_passwords(error.message)  # type: ignore[misc]
            raise
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


@click.group(
    cls=_Group,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 done; 1 failed, rejected or cancelled; 2 bad usage or input; 3 waiting; "
    "130 interrupted.",
)
@click.version_option(package_name="agentic-plans", prog_name="agentic")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Run flows and plans, decide their requests, and see what happened.

    Start with `agentic run FILE.py`. Each command has its own --help.
    """
    from agentic.executors.task_log import TaskLog

    # A command owns its stdout, as a library does not, so it stores what tasks print.
    TaskLog.keeps_prints = True
    ctx.call_on_close(lambda: setattr(TaskLog, "keeps_prints", False))
