"""Report on the files of the installed packages, once a person has passed the table's quality.

It needs pandas and the arrow extra. Reading every file is the slow step, so it is cached.
"""

import argparse
import base64
import hashlib
import shlex
import sys
from importlib import metadata
from pathlib import Path

import pandas as pd

from agentic import AgenticError, File, Runs, flow, task

COLUMNS = ["package", "path", "bytes", "state"]


@task
def installed() -> list[str]:
    """List the packages. A new version is a new key for the cache."""
    return sorted({f"{found.name} {found.version}" for found in metadata.distributions()})


def inspect(listed: metadata.PackagePath) -> tuple[int, str]:
    """A file's size, and how it compares with what its package lists."""
    try:
        with Path(listed.locate()).open("rb") as file:
            digest = hashlib.file_digest(file, listed.hash.mode if listed.hash else "sha256")
            size = file.tell()
    except OSError:
        return 0, "unreadable"
    if listed.hash is None:
        return size, "no hash"
    is_same = base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=") == listed.hash.value
    return size, "ok" if is_same else "changed"


@task(cache=3600)
def load(packages: list[str], only: list[str]) -> pd.DataFrame:
    """Read every file that the packages list."""
    names = only or sorted({package.rpartition(" ")[0] for package in packages})
    rows = [
        (name, str(listed), *inspect(listed))
        for name in names
        for listed in metadata.files(name) or ()
        if listed.suffix != ".pyc"
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


@task
def count_states(table: pd.DataFrame) -> dict[str, int]:
    return table["state"].value_counts().to_dict()


@task
def find_doubtful(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["state"] != "ok"].sort_values(["state", "path"], ignore_index=True)


@task(approval=True)
def quality_gate(states: dict[str, int], doubtful: pd.DataFrame) -> int:
    """Pass the table, though these files do not match a hash."""
    return len(doubtful)


@task
def write_report(table: pd.DataFrame) -> File:
    totals = (
        table.assign(doubtful=table["state"] != "ok")
        .groupby("package")
        .agg(files=("path", "count"), bytes=("bytes", "sum"), doubtful=("doubtful", "sum"))
        .sort_values("bytes", ascending=False)
    )
    return File.of(totals.to_html().encode(), name="installed-files.html")


@flow(name="installed-files")
def report_on(only: list[str] | None = None) -> File:
    table = load(installed(), only or [])
    quality_gate(count_states(table), find_doubtful(table))
    return write_report(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="PACKAGE", help="default: all")
    parser.add_argument("--resume", metavar="RUN")
    options = parser.parse_args()

    run = report_on.run(None if options.resume else {"only": options.only}, run_id=options.resume)
    source = run.tasks["load"].cached
    print(
        f"Run {run.run_id} " + (f"took its table from {source}." if source else "read the files.")
    )
    print("Files:", ", ".join(f"{n:,} {state}" for state, n in run.outputs["count_states"].items()))
    if run.requests:
        print("It waits at the quality gate. To pass it and go on:")
        print(" ", shlex.join([sys.executable, "-m", "agentic", "approve", run.requests[0].id]))
        print(" ", shlex.join([sys.executable, __file__, "--resume", run.run_id]))
    elif run.status == "completed":
        report = Runs().file(run.output)
        Path(report.name).write_bytes(report.read())
        print(f"Wrote {report.name}.")
    else:
        sys.exit(f"The run is {run.status}, so there is no report.")


if __name__ == "__main__":
    try:
        main()
    except (AgenticError, OSError) as error:
        sys.exit(f"error: {error}")
