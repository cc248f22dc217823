import json
import os
import shlex
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from agentic import Plan, ask
from agentic.plans.picture_text import to_dot, to_mermaid

TASKS = """
from agentic import task
print("importing")

@task
def echo(value):
    return value

@task
def count(n: int, more: list[int] = []) -> int:
    return n

@task(approval=True)
def pay(amount: int) -> int:
    return amount
"""
SHOP = """
name: shop
steps:
  paid: {wait_for: paid}
  keep: {task: echo, with: {value: {$from: paid}}}
"""
DRAWN = """
name: drawn
steps:
  end: {task: count, with: {n: {$carry: 1}}, until: {$from: end}, limit: 3}
  each:
    plan: {steps: {pay: {task: pay, with: {amount: {$from: input.n}}}}}
    with: {n: {$each: [{$from: end}]}}
  nap: {sleep: 5, after: each, when: {$from: end, gt: 1}}
  tidy: {task: echo, with: {value: [{$outcome: each}, {$from: nap, default: 0}]}}
"""
ODD = '"]; <b>&amp; `x` \\N %%{a}%% _y_ #35;'


@pytest.fixture(autouse=True)
def files(project):
    (project / "jobs.py").write_text(TASKS)
    (project / "shop.yaml").write_text(SHOP)
    (project / "drawn.yml").write_text(DRAWN)


def outputs(result):
    return json.loads(result.stdout)["outputs"]


def test_run_send_resume_and_fork(cli):
    assert "2 steps" in cli("check", "shop.yaml", "--tasks", "jobs").stdout
    waiting = cli("run", "shop.yaml", "--tasks", "jobs.py", "--run-id", "r", code=3).stdout
    assert "VALUE, line 1" in cli("send", "r", "paid", '{"n": 1', code=2).stderr
    assert "Sent paid" in cli("send", "r", "paid", '{"n": 1}', "--key", "k").stdout
    assert not json.loads(cli("send", "r", "paid", "-2", "--key", "k", "--json").stdout)["sent"]
    resume = shlex.split(waiting[waiting.rindex("agentic run") :].splitlines()[0])[1:]
    assert outputs(cli(*resume, "--json"))["keep"] == {"n": 1}
    forked = cli("fork", "shop.yaml", "r", "--tasks", "jobs", "--redo", "keep", "--json")
    assert outputs(forked)["keep"] == {"n": 1}
    assert "completed" in cli("send", "r", "paid", "1", code=2).stderr


def test_a_worker_takes_documents_beside_code(cli):
    cli("run", "shop.yaml", "--tasks", "jobs", "--run-id", "r", code=3)
    cli("send", "r", "paid", "007")
    cli("worker", "shop.yaml", "plans:echo", "--tasks", "jobs", "--until-idle")
    assert outputs(cli("show", "r", "--json"))["keep"] == "007"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("check shop.yaml", "line 5: there is no task 'echo'; hand some over"),
        ("graph absent.json", "absent.json: cannot read"),
        ("check plans:echo --tasks jobs", "--tasks goes with"),
        ("run shop.yaml --tasks absent", "no module 'absent'"),
    ],
)
def test_mistakes(cli, command, message):
    assert message in cli(*command.split(), code=2).stderr


def test_files_are_utf_8_and_yaml_1_2_in_any_locale(project):
    words = "[no, on, 2021-10-30, 10:30, 0012, Zürich]"
    step = f"{{task: echo, with: {{value: [{words}, {{$from: input.words}}]}}}}"
    (project / "p.yaml").write_text(f"name: p\r\nsteps:\r\n  a: {step}\r\n", encoding="utf-8-sig")
    (project / "in.yaml").write_text(f"words: {words}", encoding="utf-8-sig")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = shlex.split("-m agentic run p.yaml --tasks jobs --inputs in.yaml --json")
    done = subprocess.run([sys.executable, *command], env=os.environ | locale, capture_output=True)
    assert outputs(done)["a"] == [["no", "on", "2021-10-30", "10:30", "0012", "Zürich"]] * 2


N = {"$from": "input.n"}
COUNT = {"task": "count", "with": {"n": N}}


@pytest.mark.parametrize(
    ("step", "value", "message"),
    [
        (COUNT, "abc", "n: must be an integer"),
        (COUNT, "3.7", "n: must be an integer"),
        ({"task": "count", "with": {"n": 1, "more": N}}, '[1, "x"]', "n[1]: must be an integer"),
        ({"task": "count", "with": {"n": {"$each": N}}}, "5", "n: must be an array"),
        ({"plan": {"steps": {"b": COUNT}}, "with": {"n": N}}, "abc", "n: must be an integer"),
        (COUNT, '"42"', None),
        ({**COUNT, "when": {**N, "ne": "abc"}}, "abc", None),
        ({"task": "count", "with": {"n": {"$from": "input.n[0]"}}}, "[1]", None),
    ],
)
def test_an_input_that_cannot_fit_stores_nothing(cli, project, step, value, message):
    (project / "p.json").write_text(json.dumps({"name": "p", "steps": {"a": step}}))
    command = ["run", "p.json", "--tasks", "jobs", "--input", f"n={value}", "--store", "s.db"]
    result = cli(*command, code=2 if message else 0)
    assert (message or "") in result.stderr
    assert (project / "s.db").exists() == (message is None)


def test_mermaid(cli):
    assert cli("graph", "drawn.yml", "--tasks", "jobs").stdout.splitlines() == [
        "flowchart TD",
        '  n1["end<br>count<br>repeats, limit 3"]',
        '  subgraph n2["each / for each n"]',
        '    n3{{"pay<br>needs approval"}}',
        "  end",
        '  n4(["nap<br>sleep: 5 s"])',
        '  n5["tidy<br>echo"]',
        "  n1 --> n2",
        '  n1 -.->|"when"| n4',
        '  n2 -.->|"after"| n4',
        '  n2 -.->|"outcome"| n5',
        '  n4 -.->|"default"| n5',
    ]


def odd_plan():
    plan = Plan(ODD + "\\")
    plan.add("a", ask(ODD + "\n"))
    return plan


def test_text_is_escaped():
    label = to_mermaid(odd_plan()).partition("ask: ")[2].removesuffix('"}}')
    assert label.startswith("#34;#93;#59; #60;b") and set(label).isdisjoint('"<>&`%_\\\n')
    assert r'ask: \"]; <b>&amp;amp; `x` \\N %%{a}%% _y_ #35;\\n"' in to_dot(odd_plan())


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_shows_the_text_as_written(cli):
    def texts(dot):
        done = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return {text.text for text in ElementTree.fromstring(done.stdout).iterfind(".//{*}text")}

    assert texts(to_dot(odd_plan())) == {"a", f"ask: {ODD}\\n"}
    drawn = texts(cli("graph", "drawn.yml", "--tasks", "jobs", "--format", "dot").stdout)
    assert {"for each n", "needs approval", "outcome", "when"} <= drawn
