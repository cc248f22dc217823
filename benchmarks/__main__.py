"""Run the benchmarks. The exit status is 0 if every target is met, and 1 if not."""

import json
import sys
import time
import traceback
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import click

from benchmarks.harness import SAVED, describe_machine, show

NAMES = sorted(
    module.name
    for module in iter_modules([str(Path(__file__).parent)])
    if module.name not in ("harness", "page") and not module.name.startswith("_")
)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option(
    "--rounds", type=click.IntRange(1), help="Samples of each case. Default: 5; 3 if they are slow."
)
def main(names: tuple[str, ...], rounds: int | None) -> None:
    click.echo(describe_machine())
    SAVED.mkdir(parents=True, exist_ok=True)
    missed = []
    for name in names or NAMES:
        began = time.monotonic()
        try:
            module = import_module(f"benchmarks.{name}")
            figures = list(module.measure(rounds or getattr(module, "ROUNDS", 5)))
        except (Exception, SystemExit):
            traceback.print_exc()
            missed.append(f"{name}: it failed")
            continue
        show(f"{name} ({time.monotonic() - began:.0f} s)", figures)
        (SAVED / f"{name}.json").write_text(json.dumps(list(map(asdict, figures)), indent=1))
        missed += [f"{name}: {figure.label}" for figure in figures if figure.is_missed]
    click.echo("\n".join(["Missed:", *missed]) if missed else "Every target is met.")
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
