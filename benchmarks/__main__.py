"""Run the benchmarks. The exit status is 0 if every target is met, and 1 if not."""

import sys
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import click

from benchmarks.harness import describe_machine, show

NAMES = sorted(
    module.name
    for module in iter_modules([str(Path(__file__).parent)])
    if module.name != "harness" and not module.name.startswith("_")
)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option(
    "--rounds", type=click.IntRange(1), default=5, show_default=True, help="Samples of each case."
)
def main(names: tuple[str, ...], rounds: int) -> None:
    click.echo(describe_machine())
    missed = []
    for name in names or NAMES:
        figures = list(import_module(f"benchmarks.{name}").measure(rounds))
        show(name, figures)
        missed += [f"{name}: {figure.name}" for figure in figures if figure.is_missed]
    click.echo("\n".join(["Missed:", *missed]) if missed else "Every target is met.")
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
