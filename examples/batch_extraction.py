"""Extract a one-line summary from each module of the standard library, and report on them all.

    python examples/batch_extraction.py [FOLDER]
    agentic run examples/batch_extraction.py:plan

A module with no docstring fails, and a doubtful summary goes to a person. A draft report comes at
once, and the final one when every question is answered, rejected or a week old. The store is
$AGENTIC_STORE, else .agentic/agentic.db.
"""

import ast
import sys
import sysconfig
from pathlib import Path
from typing import Any

from agentic import Plan, ask, each, task

Row = dict[str, Any]
STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def find_sources(folder: str) -> list[Row]:
    paths = sorted(path for path in Path(folder).iterdir() if path.suffix == ".py")
    return [{"name": path.stem, "path": str(path)} for path in paths]


@task(on_failure="continue", timeout=60)
def extract(source: Row) -> Row:
    docstring = ast.get_docstring(ast.parse(Path(source["path"]).read_bytes()))
    if not docstring:
        raise LookupError("the module has no docstring")
    summary = " ".join(docstring.split("\n\n")[0].split()).split(". ")[0]
    is_doubtful = not 2 <= len(summary.split()) <= 15
    return {"name": source["name"], "summary": summary, "is_doubtful": is_doubtful}


def doubtful(outcomes: list[Row]) -> list[Row]:
    return [item["output"] for item in outcomes if item["output"] and item["output"]["is_doubtful"]]


def report(extracted: list[Row], reviewed: list[Row]) -> Row:
    answers = {item["key"]: item["output"] for item in reviewed if item["status"] == "completed"}
    found: Row = {"summaries": {}, "unconfirmed": {}, "failed": {}}
    for item in extracted:
        name, output = item["key"], item["output"]
        if item["failure"]:
            found["failed"][name] = f"{item['failure']['type']}: {item['failure']['message']}"
        elif output["is_doubtful"] and name not in answers:
            found["unconfirmed"][name] = output["summary"]
        else:
            found["summaries"][name] = answers.get(name, output["summary"])
    return found


plan = Plan("batch-extraction", goal="Summarize every module")
sources = plan.add("sources", find_sources, folder=plan.input["folder"].default(STANDARD_LIBRARY))
extracted = plan.add("extract", extract, source=each(sources.output, key="name")).outcome
question = ask("What should this module's summary be?", schema=str, expires=7 * 86_400)
review = plan.add("review", question, module=each(extracted.apply(doubtful), key="name"))
plan.add("draft", report, extracted=extracted, reviewed=[])
plan.add("report", report, extracted=extracted, reviewed=review.outcome)


if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else STANDARD_LIBRARY).resolve()
    result = plan.run({"folder": str(folder)}, run_id=f"summaries-{folder.name}")
    step = "report" if "report" in result.outputs else "draft"
    for heading, rows in result.outputs[step].items():
        print(f"{step}: {len(rows)} {heading}")
        for name, text in rows.items():
            print(f"  {name!r:24} {text[:70]!r}")
    if result.requests:
        print(f"{len(result.requests)} to review: see `agentic inbox`, then run this again.")
