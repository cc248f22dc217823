import asyncio
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio

from agentic import (
    AgenticError,
    Approval,
    HumanInterventionPortal,
    OpenTelemetryObserver,
    Plan,
    each,
    task,
)
from agentic.stores import MemoryStore
from tests.support import boom, echo, run_script, script, single, until


class Traced:
    def __init__(self, sampler=None, **options):
        self.exporter, provider = InMemorySpanExporter(), TracerProvider(sampler)
        provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer = provider.get_tracer("app")
        self.observer = OpenTelemetryObserver(provider, **options)

    def run(self, plan, **options):
        return plan.run(observers=[self.observer], check=False, **options)

    def spans(self, name=None):
        found = [json.loads(span.to_json()) for span in self.exporter.get_finished_spans()]
        return [span for span in found if name in (None, span["name"])]


def assert_one_tree(spans):
    ids = [span["context"]["span_id"] for span in spans]
    assert len(set(ids)) == len(ids)
    assert len({span["context"]["trace_id"] for span in spans}) == 1
    assert [span["parent_id"] for span in spans if span["parent_id"] not in ids] == [None]


@pytest.mark.parametrize("kind", ["sync", "async", "executor"])
def test_parallel_tasks_own_spans_nest_under_their_attempts(kind):
    traced, together, in_loop = Traced(), threading.Barrier(3), asyncio.Barrier(3)

    def work(n):
        together.wait(30)
        traced.tracer.start_span("own", attributes={"n": n}).end()

    async def awork(n):
        await in_loop.wait()
        traced.tracer.start_span("own", attributes={"n": n}).end()

    with ThreadPoolExecutor(3) as pool:
        plan = single(awork if kind == "async" else work, n=each(range(3)))
        traced.run(plan, executor=pool if kind == "executor" else None)
    assert_one_tree(traced.spans())
    attempts = {s["context"]["span_id"]: s["attributes"] for s in traced.spans("t")}
    found = {s["attributes"]["n"]: attempts[s["parent_id"]] for s in traced.spans("own")}
    assert [found[n]["agentic.task.id"] for n in range(3)] == ["t[0]", "t[1]", "t[2]"]


def test_a_failed_run_that_is_resumed_has_one_root_and_a_span_per_attempt():
    traced, store = Traced(), MemoryStore()
    traced.run(single(task(retries=1, retry_wait=0)(boom)), run_id="r", store=store)
    result = traced.run(single(lambda: 1), run_id="r", store=store)
    assert_one_tree(traced.spans())
    told = [
        (s["attributes"].get("error.type"), s["status"]["status_code"]) for s in traced.spans("t")
    ]
    assert told == [("RuntimeError", "ERROR"), ("RuntimeError", "ERROR"), (None, "UNSET")]
    last, stored = traced.spans("t")[-1], result.tasks["t"]
    times = [f"{at:%Y-%m-%dT%H:%M:%S.%f}Z" for at in (stored.started_at, stored.updated_at)]
    assert [last["start_time"], last["end_time"]] == times
    assert last["context"]["trace_id"] == "0x" + traced.observer.trace_id(result)


@pytest.mark.parametrize("messages", [False, True])
def test_no_value_is_sent_unless_messages_are_asked_for(messages):
    traced, plan = Traced(messages=messages), Plan("p")
    plan.add("b", lambda text: int(text), text=plan.add("a", echo, value="private").output)
    traced.run(plan)
    assert json.dumps(traced.spans()).count("private") == messages


def test_an_edited_request_is_one_wait():
    traced, store = Traced(), MemoryStore()
    plan, portal = (
        single(task(approval=Approval(count=2))(echo), value=1),
        HumanInterventionPortal(store),
    )
    for by, edits in (("finance", {"value": 2}), ("on-call", None)):
        for _ in range(2):
            request = traced.run(plan, run_id="r", store=store).requests[0]
        portal.approve(request.id, by=by, parameters=edits)
    assert traced.run(plan, run_id="r", store=store).outputs == {"t": 2}
    assert_one_tree(traced.spans())
    assert len(traced.spans("t: wait for a person")) == 1


def test_a_run_is_sampled_whole_or_not_at_all():
    traced = Traced(ParentBasedTraceIdRatio(0.5))
    plan = single(lambda: traced.tracer.start_span("own").end())
    runs = [traced.run(plan, store=MemoryStore()) for _ in range(40)]
    traces = [span["context"]["trace_id"] for span in traced.spans()]
    assert 0 < len(set(traces)) < len(runs)
    assert {traces.count(id) for id in traces} == {4}


def test_a_run_id_used_again_is_a_new_trace_linked_to_its_caller():
    traced = Traced()
    with traced.tracer.start_as_current_span("caller"):
        first = traced.run(single(lambda: 1), run_id="r", store=(store := MemoryStore()))
        until(lambda: store.clock.now_ms() > first.created_at.timestamp() * 1000 + 1)
        traced.run(single(lambda: 1), run_id="r", store=MemoryStore())
    roots, (caller,) = traced.spans("run single"), traced.spans("caller")
    assert len({span["context"]["trace_id"] for span in (*roots, caller)}) == 3
    assert {root["links"][0]["context"]["span_id"] for root in roots} == {
        caller["context"]["span_id"]
    }


RESTARTED = """
import os, sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from agentic import OpenTelemetryObserver, Plan, task

observer, provider = OpenTelemetryObserver(), TracerProvider()
exporter = ConsoleSpanExporter(formatter=lambda span: span.to_json(indent=None) + "\\n")
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)

def work():
    trace.get_tracer("app").start_span("own").end()
    if "die" in sys.argv:
        os._exit(9)

plan = Plan("p")
plan.add("pay", task(approval=True)(lambda: 1)).after(plan.add("work", work))
plan.run(run_id="r", store=sys.argv[1], observers=[observer], check=False)
"""


def test_one_trace_through_a_crash_and_a_wait(tmp_path):
    command, store = script(tmp_path, RESTARTED), str(tmp_path / "s.db")
    printed = run_script(command, store, "die").stdout + run_script(command, store).stdout
    portal = HumanInterventionPortal(store)
    portal.approve(portal.pending()[0].id, by="finance")
    printed += run_script(command, store).stdout + run_script(command, store).stdout
    spans = [json.loads(line) for line in printed.splitlines()]
    assert_one_tree(spans)
    assert [span["name"] for span in spans] == [
        *("run p", "own", "work", "own", "work", "run p: waiting"),
        *("pay: wait for a person", "pay", "run p: completed"),
    ]
    assert spans[2]["attributes"]["error.type"] == "CutOff"
    assert spans[1]["parent_id"] == spans[2]["context"]["span_id"]
    assert spans[6]["attributes"]["agentic.request.by"] == "finance"


def test_any_observer_may_prepare_an_attempt_and_the_caller_is_untouched():
    current = ContextVar("current", default=None)

    class Preparer:
        def prepare_attempt(self, task):
            current.set(task.id)

    assert single(lambda: current.get()).run(observers=[Preparer()]).outputs == {"t": "t"}
    assert current.get() is None


def test_mistakes_name_their_fix(monkeypatch):
    with pytest.raises(AgenticError, match="TracerProvider"):
        OpenTelemetryObserver("localhost")
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    monkeypatch.delitem(sys.modules, "agentic.observers.spans")
    with pytest.raises(AgenticError, match="pip install 'opentelemetry-sdk"):
        OpenTelemetryObserver()
