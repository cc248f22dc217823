"""Recursive research: each topic leads to others, a person steers, and a budget bounds it all.

    python examples/research.py
    agentic run examples/research.py:research --input topic=json --budget lookups=12

It researches Python's standard library, from the source on this machine: a module's summary is
its finding, and its imports are the leads. With a model in `look_up`, spend `usd=` or `tokens=`.
"""

import ast
import re
import sys
import sysconfig
from pathlib import Path

from pydantic import BaseModel

from agentic import Context, flow, task

LIBRARY = Path(sysconfig.get_path("stdlib"))
MOST_LEADS = 2


class Finding(BaseModel):
    summary: str
    leads: list[str] = []


# One at a time, because a budget stops only the attempts that have not started.
@task(concurrency=1)
def look_up(context: Context, topic: str) -> Finding:
    context.spend(lookups=1)
    paths = [LIBRARY / f"{topic}.py", LIBRARY / topic / "__init__.py"]
    if topic not in sys.stdlib_module_names or not (found := [p for p in paths if p.is_file()]):
        return Finding(summary="No source to read.")
    source = found[0].read_text(encoding="utf-8")
    summary = (ast.get_docstring(ast.parse(source)) or "No summary.").splitlines()[0]
    imports = re.findall(r"^(?:import|from) ([a-z]\w*)", source, re.MULTILINE)
    return Finding(
        summary=summary, leads=[name for name in dict.fromkeys(imports) if name != topic]
    )


@flow
def explore(topic: str, depth: int) -> list[str]:
    """An outline of the topic, with its leads explored side by side."""
    finding = look_up(topic)
    below = [explore.start(lead, depth - 1) for lead in finding.leads[:MOST_LEADS] if depth > 0]
    return [f"{topic}: {finding.summary}", *(f"  {n}" for call in below for n in call.result())]


@flow
def research(topic: str, depth: int = 2) -> list[str]:
    report: list[str] = []
    while topic != "done":
        report += explore(topic, depth)
        question = "Which module should I look into next? Or say: done"
        topic = flow.ask(question, schema=str, show={"report": report})
    return report


if __name__ == "__main__":
    result = research.run({"topic": "json"}, run_id="research-json", budget={"lookups": 12})
    print(f"The run is {result.status}, after {result.spent['lookups']} look-ups.")
    print(*result.output or (), sep="\n")
    for request in result.requests:
        print(*request.parameters.get("report", ()), request.question, sep="\n")
        choices = [f"answer {request.id} logging", f"answer {request.id} done"]
        if request.kind == "budget":
            more = 2 * result.spent["lookups"]
            choices = [f"approve {request.id} --set lookups={more}", f"reject {request.id}"]
        print("Run one of these, and then this again:", *choices, sep="\n  agentic ")
