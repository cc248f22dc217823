import copy
import json
import sys
from importlib import import_module

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from agentic import Approval, HumanInterventionPortal, Plan, PlanError, Runs, schemas, task
from agentic.formats import parse_yaml
from agentic.plans.document_catalog import catalog_of
from agentic.stores import MemoryStore


def echo(value=None):
    return value


def double(n: int) -> int:
    return n * 2


@task(approval=Approval(count=2, expires=600), tags=["payments"], context=["user"])
def pay(amount: float) -> str:
    return f"paid {amount}"


@task(on_failure="continue")
def boom():
    raise ValueError("broke")


doubling = Plan("doubling")
doubling.add("twice", double, n=doubling.input["n"])
TASKS = [echo, double, pay, boom, doubling]

EVERYTHING = """\
name: everything
goal: Use every form
version: 2
escalate: [KeyError]
inputs: {type: object, properties: {n: {type: integer, default: 3}}}
steps:
  picked: {task: echo, with: {value: [{$from: "data.rows[-1].id"}, {$from: [data, a.b, 0]}]}}
  data: {task: echo, with: {value: {rows: [{id: x}, {id: y}], a.b: [no, 0012, 2021-10-30, 10:30]}}}
  absent: {task: echo, when: {$from: input.n, gt: 5}, options: {retries: 1, tags: [a]}}
  filled: {task: echo, with: {value: {$from: absent, default: {$from: input.n}}}}
  rows: {task: echo, with: {value: {$each: {$from: data.rows}, key: id}}, after: picked}
  grow: {task: double, with: {n: {$carry: 1}}, until: {$from: grow, ge: 8}, limit: 5}
  text: {task: echo, with: {value: {$text: "{{n}} is {n}", with: {n: {$from: grow}}}}}
  raw: {task: echo, with: {value: {$literal: {$secret: HOME}}}}
  boom: {task: boom}
  undo:
    task: echo
    with: {value: {$outcome: boom.failure.message}}
    when: {all: [{$outcome: boom.status, in: [failed]}, {not: {$from: grow, eq: 1}}]}
  handed: {task: doubling, with: {n: {$each: [1, 2]}}}
  inline:
    plan: {steps: {twice: {task: double, with: {n: {$from: input.n}}}}}
    with: {n: {$from: "handed[1].twice"}}
  name: {task: echo, with: {value: double}}
  tool: {choose: {$from: name}, among: [double, echo], with: {arguments: {n: 21}}}
  nap: {sleep: 0}
  paid: {wait_for: paid, schema: {type: integer}, expires: 600, after: [nap]}
  ship: {ask: {$text: "Ship {n}?", with: {n: {$from: grow}}}, schema: {type: boolean}}
"""


def build(steps, trusted=True, **head):
    return Plan.from_document({"name": "p", "steps": steps, **head}, TASKS, trusted=trusted)


def refused(steps, **more):
    with pytest.raises(PlanError) as caught:
        build(steps, **more)
    return {problem.path: problem.message for problem in caught.value.problems}


@pytest.mark.parametrize("name", ["plan.yaml", "plan.json"])
def test_every_form_runs_and_resumes(tmp_path, name):
    document, store = parse_yaml(EVERYTHING), MemoryStore()
    Draft202012Validator.check_schema(schemas.load("plan"))
    Draft202012Validator(schemas.load("plan")).validate(document)
    text = EVERYTHING if name == "plan.yaml" else json.dumps(document, indent="\t")
    (path := tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")

    (request,) = Plan.load(path, TASKS).run(run_id="r", store=store).requests
    assert request.question == "Ship 8?"
    HumanInterventionPortal(store).answer(request.id, True)
    Runs(store).send("r", "paid", 5)
    plan = Plan.load(path, TASKS)
    result = plan.run(run_id="r", store=store)

    assert (plan.goal, plan.version, plan.escalate) == ("Use every form", 2, {"KeyError"})
    assert (result.status, result.tasks["absent"].status) == ("completed", "skipped")
    assert result.tasks["rows[y]"].output == {"id": "y"}
    assert result.outputs["data"]["a.b"] == ["no", "0012", "2021-10-30", "10:30"]
    expected = {
        "picked": ["y", "no"],
        "filled": 3,
        "grow": 8,
        "text": "{n} is 8",
        "raw": {"$secret": "HOME"},
        "undo": "broke",
        "inline": {"twice": 8},
        "tool": 42,
        "paid": 5,
        "ship": True,
    }
    assert {id: result.outputs[id] for id in expected} == expected


def test_one_error_lists_every_problem_with_its_line(tmp_path):
    (path := tmp_path / "plan.yaml").write_text("""\
name: wrong
gaol: typo
steps:
  a: {task: os.system}
  b:
    task: double
    with:
      n: abc
      m: {$from: nowhere}
  c: {task: double, wiht: {n: 1}}
  d: {task: echo, after: d}
  e:
    plan:
      steps:
        inner: {task: double}
  f:
    task: echo
    with: {value: {$from: b.total}}
    until: {$from: b}
    options: {retries: many}
  g: {task: echo, with: {value: {$form: b}}}
  h: {task: echo, sleep: 1}
""")
    with pytest.raises(PlanError, match=r"plan\.yaml is not a valid plan") as caught:
        Plan.load(path, TASKS)
    assert [(p.path, p.message.partition(":")[0]) for p in caught.value.problems] == [
        ("gaol", "line 2"),
        ("steps.a.task", "line 4"),
        ("steps.b.with.n", "line 8"),
        ("steps.b.with.m", "line 9"),
        ("steps.b.with.m", "line 9"),
        ("steps.c.wiht", "line 10"),
        ("steps.d", "line 11"),
        ("steps.e.plan.steps.inner.with.n", "line 15"),
        ("steps.f.with.value", "line 18"),
        ("steps.f.until", "line 19"),
        ("steps.f.options.retries", "line 20"),
        ("steps.g.with.value.$form", "line 21"),
        ("steps.h", "line 22"),
    ]


@pytest.mark.parametrize(
    ("value", "test", "status"),
    [
        (0, {}, "skipped"),
        ("x", {}, "completed"),
        (1, {"eq": 1.0}, "completed"),
        ([1], {"eq": [True]}, "skipped"),
        (None, {"ne": None}, "skipped"),
        (1, {"in": [True, "1"]}, "skipped"),
        (5, {"gt": 1, "lt": 5}, "skipped"),
        (5, {"ge": {"$from": "input.v"}, "le": 5.5}, "completed"),
        ("2021-10-30", {"lt": "2022"}, "completed"),
        ("9", {"gt": 1}, "failed"),
    ],
)
def test_comparisons(value, test, status):
    plan = build({"a": {"task": "echo", "when": {"$from": "input.v", **test}}})
    assert plan.run({"v": value}, store=MemoryStore(), check=False).tasks["a"].status == status


def test_a_trusted_document_passes_a_secret(monkeypatch):
    monkeypatch.setenv("TOKEN", "twelve chars")
    document = {"name": "p", "steps": {"a": {"task": "f", "with": {"s": {"$secret": "TOKEN"}}}}}
    plan = Plan.from_document(document, {"f": lambda s: len(s)})
    assert plan.run(store=MemoryStore()).outputs == {"a": 12}


@pytest.mark.parametrize(
    "step",
    [
        {"task": "echo", "with": {"value": [{"$secret": "HOME"}]}},
        {"task": "echo", "with": {"value": {"$from": "input.x", "default": {"$secret": "HOME"}}}},
        {"task": "echo", "options": {"retries": 1}},
        {"task": "echo", "until": {"$from": "a"}, "limit": 101},
        {"wait_for": "x", "on_failure": "continue"},
        {"plan": {"escalate": [], "steps": {"b": {"task": "echo"}}}},
        {"plan": {"steps": {"b": {"task": "echo", "options": {}}}}},
    ],
)
def test_what_only_a_trusted_document_may_do(step):
    assert list(build({"a": step}).steps) == ["a"]
    (message,) = refused({"a": step}, trusted=False).values()
    assert "untrusted" in message


@pytest.mark.parametrize(
    "options",
    [
        {"approval": False},
        {"approval": None},
        {"approval": {"count": 1}},
        {"approval": {"expires": 601}},
        {"once": False},
        {"context": ["user", "card"]},
        {"fallback": "echo"},
    ],
)
def test_no_document_removes_a_safeguard(options):
    problems = refused({"a": {"task": "pay", "with": {"amount": 1}, "options": options}})
    assert list(problems) == [f"steps.a.options.{name}" for name in options]


def test_options_add_to_the_safeguards():
    given = {"approval": True, "tags": ["eu"], "timeout": 5}
    options = build({"a": {"task": "pay", "with": {"amount": 1}, "options": given}})
    options = options.steps["a"].work.options
    assert (options.approval, options.once) == (Approval(count=2, expires=600), True)
    assert (options.tags, options.timeout) == (("payments", "eu"), 5)
    assert pay.options.tags == ("payments",)


def test_a_module_offers_only_what_it_defines_or_lists(tmp_path, monkeypatch):
    (tmp_path / "doc_lib.py").write_text(
        "from agentic import Plan, task\n@task\ndef wipe(): ...\nforeign = Plan('f')"
    )
    (tmp_path / "doc_own.py").write_text(
        "from os import getcwd\nfrom doc_lib import *\n@task\ndef mine(): ...\n"
        "@task\ndef _private(): ...\ndef helper(): ...\nsub = Plan('s')\n"
        "careful = wipe.with_options(approval=True)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    module = import_module("doc_own")
    del sys.modules["doc_lib"]
    assert list(catalog_of(module)) == ["mine", "sub", "careful"]
    module.__all__ = ["helper", "wipe", "Plan"]
    assert list(catalog_of(module)) == ["helper", "wipe"]
    with pytest.raises(PlanError, match="two tasks are called 'pay'"):
        catalog_of([pay, pay.with_options(timeout=1)])


def _paths(node, at=()):
    yield at
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from _paths(node[key], (*at, key))


WHOLE = parse_yaml(EVERYTHING)
JUNK = [None, True, 2.0, -1, "", "a.[", [], [0], {}, {"": 1}, {"$from": 1}, {"$each": 1}]
JUNK += [{"$from": "input"}, {"$text": "{x}"}, {"$secret": "A"}, {"$carry": 1}, {"not": {}}]


@given(st.sampled_from(list(_paths(WHOLE))), st.sampled_from(JUNK))
def test_a_damaged_document_is_refused_or_meets_the_schema(path, junk):
    parent = holder = {"document": copy.deepcopy(WHOLE)}
    *way, last = ("document", *path)
    for key in way:
        parent = parent[key]
    parent[last] = junk
    try:
        Plan.from_document(holder["document"], TASKS)
    except PlanError as error:
        assert error.summary == "the plan document is not a valid plan"
    else:
        Draft202012Validator(schemas.load("plan")).validate(holder["document"])


@pytest.mark.parametrize("key", ["when", "until"])
@pytest.mark.parametrize(
    "part", [{"eq": {"$secret": "K"}}, {"in": [{"$secret": "K"}]}, {"default": {"$secret": "K"}}]
)
def test_a_condition_cannot_read_a_secret(key, part):
    condition = {"not": {"$from": "input.x" if key == "when" else "a", **part}}
    document = {"name": "p", "steps": {"a": {"task": "echo", key: condition}}}
    with pytest.raises(PlanError, match=rf"a\.{key}\.not: a condition may not read a secret"):
        Plan.from_document(document, TASKS)
