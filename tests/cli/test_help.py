import pkgutil
import shlex

import click
import pytest

from agentic.cli import commands, main

CONTEXT = click.Context(main)
COMMANDS = {name: main.get_command(CONTEXT, name) for name in main.list_commands(CONTEXT)}


def test_every_command_is_listed_with_its_whole_summary_on_one_line():
    files = [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]
    assert sorted(main.list_commands(CONTEXT)) == sorted(files)
    lines = main.get_help(click.Context(main, terminal_width=78)).splitlines()
    rows = [line.split(maxsplit=1) for line in lines]
    for name, command in COMMANDS.items():
        assert [name, command.help.splitlines()[0]] in rows
    assert lines[lines.index("Run a plan:") + 1].startswith("  run ")


@pytest.mark.parametrize("name", COMMANDS)
def test_each_option_is_explained_and_each_example_parses(name):
    command = COMMANDS[name]
    assert all(option.help for option in command.params if isinstance(option, click.Option))
    for line in map(str.strip, command.help.splitlines()):
        if line.startswith("$ "):
            words = shlex.split(line)
            assert words[:3] == ["$", "agentic", name]
            assert len(line) <= 78
            command.make_context(name, words[3:])
