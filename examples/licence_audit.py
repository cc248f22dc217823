"""Audit the licences of the installed packages, and write their notices.

A package that the policy does not allow outright goes to a person. The decision stands for as
long as that package's version, licence and texts stay the same.
"""

import argparse
import shlex
import shutil
import sys
import sysconfig
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import licence_metadata
import licence_policy
from licence_metadata import Package, digest
from pydantic import BaseModel

from agentic import AgenticError, Plan, RunResult, Runs, Task, ask, each
from agentic.cli import run_interactively
from agentic.text import printable, shorten

MOST_LISTED = 5


class Finding(BaseModel):
    package: str
    licence: str
    doubts: list[str]
    case: str  # identifies exactly what a person decides on


def list_packages() -> list[dict[str, str]]:
    """List the installed packages."""
    return [{"name": name} for name in licence_metadata.installed()]


def verify(package: Package) -> Finding:
    """Check a package against the policy."""
    licence, doubts = licence_policy.judge(
        package.expression, package.field, package.classifiers, package.texts
    )
    title, case = f"{package.name} {package.version}", digest([package.model_dump(), doubts])
    return Finding(package=title, licence=licence, doubts=doubts, case=case)


def needs_person(finding: Finding, decided: list[str]) -> bool:
    return bool(finding.doubts) and finding.case not in decided


review = Plan("review", goal="Review one package")
read = review.add("read", licence_metadata.read, name=review.input["package"]["name"])
finding = review.add("verify", verify, package=read.output).output
unclear = review.add("unclear", needs_person, finding=finding, decided=review.input["decided"])
question = ask(
    finding["package"].apply(lambda package: f"May we ship {package}?"),
    schema={"type": "string", "enum": ["allow", "deny"]},
)
shown = {key: finding[key] for key in ("licence", "doubts", "case")}
review.add("decide", question, **shown).when(unclear.output)

plan = Plan("licence-audit", goal="Know the licence of every installed package")
packages = each(plan.add("list", list_packages).output, key="name")
plan.add("review", review, package=packages, decided=plan.input["decisions"].apply(list))


class Checklist:
    """A custom observer: one line for each package, as soon as it is verified."""

    def update(self, event_type: str, task: Task, *args: Any) -> None:
        if event_type == "output_available" and task.id.endswith("/verify"):
            found = Finding(**args[0])
            mark = "unclear" if found.doubts else "ok"
            print(printable(f"  {mark:8}{found.package:36} {shorten(found.licence, 32)}"))


def decisions_in(runs: Runs, run: RunResult) -> dict[str, dict[str, Any]]:
    """By case: those that the run was given, and those that people have made in it."""
    decisions: dict[str, dict[str, Any]] = run.inputs["decisions"]
    for event in runs.events(run.run_id):
        if event.type == "intervention_resolved":
            request = event.data["request"]
            if (made := request["resolution"])["action"] in ("answer", "reject"):
                decisions[request["parameters"]["case"]] = made
    return decisions


def choose_run(runs: Runs, fresh: bool) -> tuple[str | None, dict[str, Any]]:
    """The last run, if the packages and this code are unchanged; else a new one's inputs."""
    sources = (__file__, licence_metadata.__file__, licence_policy.__file__)
    code = [Path(source).read_text(encoding="utf-8") for source in sources]
    inputs = {"fingerprint": digest([licence_metadata.fingerprint(), code]), "decisions": {}}
    for last in runs.list(plan=plan.name, limit=1):
        is_current = last.inputs["fingerprint"] == inputs["fingerprint"]
        if is_current and not fresh and last.status != "cancelled":
            print(f"Nothing has changed since run {last.run_id}, so it resumes.")
            return last.run_id, last.inputs
        runs.cancel(last.run_id, note="a newer audit replaces it")  # clears its questions
        if not fresh:
            print("Starting a new audit. Decisions on unchanged packages stand.")
            inputs["decisions"] = decisions_in(runs, last)
    return None, inputs


def status_of(found: Finding, decision: dict[str, Any] | None) -> str:
    if not found.doubts:
        return "allowed by policy"
    if decision is None:
        return "UNDECIDED"
    word = "allowed" if decision.get("value") == "allow" else "DENIED"
    note = f" ({decision['note']})" if decision["note"] else ""
    return f"{word} by {decision['by'] or 'a person'}{note}"


def write_notices(path: Path, run: RunResult, decisions: dict[str, dict[str, Any]]) -> list[str]:
    """Outside the plan, so that a run which still waits has its notices too. Gives the statuses."""
    sections, statuses = ["THIRD-PARTY NOTICES"], []
    for name in (package["name"] for package in run.outputs["list"]):
        found = Finding(**run.tasks[f"review[{name}]/verify"].output)
        statuses.append(status := status_of(found, decisions.get(found.case)))
        lines = ["=" * 78, found.package, f"Licence: {found.licence}", f"Status: {status}"]
        lines += [f"Doubt: {doubt}" for doubt in found.doubts]
        sections.append("\n".join(map(printable, lines)))
        for file, text in run.tasks[f"review[{name}]/read"].output["texts"].items():
            sections.append(f"--- {printable(file)} ---\n\n{text}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n\n".join(sections) + "\n", encoding="utf-8")
    return statuses


def print_summary(run: RunResult, statuses: list[str], notices: Path) -> None:
    print(f"\nAudited {len(statuses)} packages. Their notices are in {from_here(notices)}.")
    for status, number in Counter(status.partition(" (")[0] for status in statuses).most_common():
        print(printable(f"{number:5} {status.replace('UNDECIDED', 'waiting for a person')}"))
    if run.requests:
        print("\nThe questions are stored, so no process has to wait for the answers:")
    for request in run.requests[:MOST_LISTED]:
        print(printable(f"  {request.id}  {request.question}"))
    if more := run.requests[MOST_LISTED:]:
        print(f"  and {len(more)} more")


def print_next_steps(run: RunResult, store: str | None) -> None:
    def show(*words: str) -> None:
        agentic = shutil.which("agentic", path=sysconfig.get_path("scripts"))
        program = from_here(agentic) if agentic else "agentic"
        print("  " + shlex.join([program, *words, *(["--store", store] if store else [])]))

    if not run.requests:
        print("\nNext, see the run's steps and timeline:")
        show("show", run.run_id)
        return
    print("\nNext, read the questions, answer one (allow or deny), and resume the audit:")
    show("inbox")
    show("answer", run.requests[0].id, "allow")
    options = [word for word in sys.argv[1:] if word != "--fresh"]
    print("  " + shlex.join([from_here(sys.executable), from_here(__file__), *options]))


def from_here(path: str | Path) -> str:
    """Short, where it is in a folder below this one."""
    whole = Path(path).absolute()
    is_below = whole.parent.parent.is_relative_to(Path.cwd())
    return str(whole.relative_to(Path.cwd()) if is_below else whole)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--store", help="default: $AGENTIC_STORE, else .agentic/agentic.db")
    parser.add_argument("--notices", type=Path, default=Path("build/THIRD_PARTY_NOTICES.txt"))
    parser.add_argument("--fresh", action="store_true", help="drop earlier decisions and ask again")
    options = parser.parse_args()

    runs = Runs(options.store)
    run_id, inputs = choose_run(runs, options.fresh)
    # Only this script rewrites the notices, so it prints its own resume command.
    asking = partial(run_interactively, next_steps=False)
    start = asking if sys.stdin.isatty() and sys.stdout.isatty() else Plan.run
    run = start(
        plan, inputs, run_id=run_id, store=options.store, observers=[Checklist()], check=True
    )
    print_summary(
        run, write_notices(options.notices, run, decisions_in(runs, run)), options.notices
    )
    print_next_steps(run, options.store)


if __name__ == "__main__":
    try:
        main()
    except (AgenticError, OSError) as error:
        sys.exit(f"error: {error}")
