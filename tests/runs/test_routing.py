"""Who may decide, reminders, escalation, what expiry does, and finding requests."""

import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from agentic import (
    Approval,
    HumanInterventionPortal,
    InputError,
    NotAllowed,
    OutcomeUnknown,
    Plan,
    PlanError,
    Runs,
    RunWorker,
    ask,
    flow,
    sleep,
    task,
    wait_for,
)
from agentic.clock import as_datetime
from agentic.stores import SqliteStore
from agentic.testing import Recorder, ScriptedPerson, VirtualClock, approve, leave
from tests.support import single

LEAD = {"by": "bo", "groups": ["leads"]}
FINANCE = {"by": "cy", "groups": ["finance"]}


def by_amount(claim):
    return "finance" if claim["amount"] > 1000 else "leads"


@dataclass
class Draft:
    text: str
    owner: str
    wait: timedelta


class Office:
    def __init__(self, store):
        self.store, self.clock = store, store.clock
        self.portal = HumanInterventionPortal(store)
        self.paid, self.errors, self.heard = [], [], Recorder()

    def claim(self, on_failure="fail", **options):
        @task(approval=Approval(**options), on_failure=on_failure)
        def pay(amount: int, memo: str = ""):
            if self.errors:
                raise self.errors.pop()
            self.paid.append(amount)

        return self.start(single(pay, amount=80))

    def start(self, plan):
        self.plan = plan
        return self.run()

    def run(self, **options):
        options = {"run_id": "r", "store": self.store, "observers": [self.heard]} | options
        return self.plan.run(check=False, **options)

    def after(self, seconds):
        self.clock.advance(seconds)
        assert (
            RunWorker([self.plan], store=self.store, observers=[self.heard]).run_until_idle() == {}
        )
        return Runs(self.store).get("r")

    @property
    def request(self):
        [request] = self.portal.pending()
        return request

    @property
    def reminders(self):
        return [event.args[0] for event in self.heard.of(type="intervention_reminded")]


@pytest.fixture
def office(store_path):
    with SqliteStore(store_path, VirtualClock()) as store:
        yield Office(store)


@pytest.mark.parametrize(
    ("options", "person", "may"),
    [
        ({"to": "leads"}, LEAD, True),
        ({"to": ["x", " ＢＯ "]}, {"by": "bo"}, True),  # noqa: RUF001
        ({"to": "leads"}, FINANCE, False),
        ({"to": "leads"}, {"groups": ["leads"]}, False),
        ({"to": "leads"}, {"by": " ", "groups": ["leads"]}, False),
        ({"to": "leads", "not_by": "BO"}, LEAD, False),
        ({"not_by": "leads"}, LEAD, False),
        ({"not_by": "leads"}, FINANCE, True),
        ({"not_by": "leads"}, {}, False),
        ({"not_by": []}, {}, True),
        ({"to": "l"}, {"by": "bo", "groups": "leads"}, False),
    ],
)
@pytest.mark.parametrize("action", ["approve", "reject"])
def test_only_the_right_person_decides_and_sees_it_as_theirs(office, options, person, may, action):
    office.claim(**options)
    request = office.request
    if "by" in person:
        assert office.portal.pending(**person) == office.portal.pending("r", **person)
        assert office.portal.pending(**person) == [request] * may
    decide = partial(getattr(office.portal, action), request.id, **person)
    if may:
        assert decide().resolution["action"] == action
    else:
        with pytest.raises(NotAllowed, match=options.get("to", "anyone")):
            decide()
        assert office.request == request


@pytest.mark.parametrize("on_failure", ["fail", "ask", "continue"])
@pytest.mark.parametrize(
    "options",
    [
        {"to": lambda p: p["missing"]},
        {"to": lambda p: None},
        {"to": []},
        {"to": lambda p: [""]},
        {"not_by": lambda p: None},
        {"editable": lambda p: None},
        {"remind": lambda p: 0},
        {"question": lambda p: "\ud800"},
        {"when": lambda p: False, "to": lambda p: None},
    ],
)
def test_broken_routing_fails_the_task_and_asks_nobody(office, options, on_failure):
    result = office.claim(on_failure, **options)
    [failed] = result.tasks.values()
    assert (result.status, failed.failure.type) == ("failed", "RoutingError")
    assert (office.portal.pending(), office.paid) == ([], [])


@pytest.mark.parametrize(
    "make",
    [
        lambda: Approval(to=5),
        lambda: Approval(not_by=[None]),
        lambda: Approval(remind=0),
        lambda: Approval(escalate_to="board"),
        lambda: Approval(on_expiry="approve"),
        lambda: Approval(expires=1, on_expiry="yes"),
        lambda: ask("?", escalate_after=5),
        lambda: ask("?", default=1),
        lambda: ask("?", int, 5, default="many"),
        lambda: ask("?", suggest=object()),
    ],
)
def test_bad_options_are_refused_as_they_are_given(make):
    with pytest.raises(PlanError):
        make()


@pytest.mark.parametrize("editable", [["memo"], []])
def test_only_what_is_editable_changes(office, editable):
    office.errors.append(OSError())
    office.claim("ask", editable=editable)
    for decide in (office.portal.approve, office.portal.retry):
        assert office.request.editable == editable
        with pytest.raises(InputError, match="amount: may not be edited"):
            decide(office.request.id, {"amount": 8000, "memo": "x"})
        decide(office.request.id, {"amount": 80} | dict.fromkeys(editable, "x"))
        office.run()
    assert office.paid == [80]


@pytest.mark.parametrize("count", [1, 2])
def test_an_edit_beyond_the_approver_goes_to_those_who_can(office, count):
    office.claim(to=by_amount, count=count, question=lambda p: f"Pay {p['amount']}?")
    office.portal.approve(office.request.id, {"amount": 8000}, **LEAD)
    if count == 2:
        assert office.request.question.startswith("Edited: amount.")
        office.portal.approve(office.request.id, by="di", groups=["leads", "finance"])
    office.run()
    request = office.request
    assert (request.to, request.question, request.approvals) == (["finance"], "Pay 8000?", [])
    for name in ("cy", "di")[:count]:
        assert office.paid == []
        office.portal.approve(request.id, by=name, groups=["finance"])
        office.run()
    assert office.paid == [8000]


def test_an_edit_within_the_approvers_reach_starts_at_once(office):
    office.claim(to=by_amount, escalate_after=60, escalate_to="board")
    office.clock.advance(60)
    office.portal.approve(office.request.id, {"amount": 8000}, by="board")
    assert (office.run().status, office.paid) == ("completed", [8000])


@pytest.mark.parametrize(("error", "kind"), [(OSError(), "failure"), (OutcomeUnknown(), "unknown")])
def test_routing_holds_after_a_start_that_needed_no_approval(office, error, kind):
    office.errors.append(error)
    office.claim("ask", when=lambda p: p["amount"] > 100, to=by_amount, remind=60, question="Pay?")
    assert (office.request.kind, office.request.to) == (kind, ["leads"])
    for refused in (
        office.portal.retry,
        office.portal.skip,
        partial(office.portal.answer, value=None),
    ):
        with pytest.raises(NotAllowed):
            refused(office.request.id, **FINANCE)
    office.after(60)
    assert len(office.reminders) == 1
    office.portal.retry(office.request.id, {"amount": 8000}, **LEAD)
    office.run()
    request = office.request
    assert (request.kind, request.to, request.warns, office.paid) == (
        "approval",
        ["finance"],
        True,
        [],
    )
    assert "has started before" in request.question
    assert request.question.endswith("Pay?")


def test_a_cancel_without_the_code_routes_its_request(office):
    seen = []

    @task(approval=Approval(when=lambda p: False, to="leads"))
    def pay():
        cancel = threading.Thread(target=Runs(office.store).cancel, args=["r"])
        cancel.start()
        cancel.join()
        seen.append(office.request)

    office.start(single(pay))
    assert [(request.kind, request.to) for request in seen] == [("unknown", ["leads"])]


def test_a_request_that_outlives_a_cancel_is_still_reminded_of(office):
    office.errors.append(OutcomeUnknown())
    office.claim(when=lambda p: False, to="leads", remind=60)
    Runs(office.store).cancel("r")
    for seconds in (59, 1, 0, 600):
        assert office.after(seconds).status == "cancelled"
    assert [request.reminders for request in office.reminders] == [1, 2]
    office.portal.skip(office.request.id, **LEAD)
    office.after(600)
    assert len(office.reminders) == 2


def test_a_failure_that_cannot_be_routed_keeps_its_cause(office):
    pay = task(lambda amount: amount, approval=Approval(to=by_amount), on_failure="ask")
    plan = Plan("claims")
    plan.add("pay", pay, amount=plan.add("read", lambda: {}).output["total"])
    failure = office.start(plan).tasks["pay"].failure
    assert (failure.type, "total" in failure.message) == ("RoutingError", True)


def test_a_partials_routing_sees_what_it_binds(office):
    @task(approval=Approval(to=by_amount))
    def pay(amount: int, memo: str): ...

    assert office.start(single(partial(pay, amount=5000), memo="")).requests[0].to == ["finance"]


def test_reminders_keep_the_id_and_missed_ones_come_as_one(office):
    office.claim(remind=timedelta(minutes=1), count=2)
    id, counts = office.request.id, []
    office.portal.approve(id, by="ann")
    for seconds in (59, 1, 0, 600, 59, 1):
        office.after(seconds)
        counts.append(len(office.reminders))
    assert counts == [0, 1, 1, 2, 2, 3]
    assert [(r.id, r.reminders, len(r.approvals)) for r in office.reminders] == [
        (id, n, 1) for n in (1, 2, 3)
    ]
    office.portal.approve(id, by="bo")
    assert (office.after(600).status, len(office.reminders)) == ("completed", 3)
    types = [event.type for event in Runs(office.store).events("r")]
    assert (types.count("intervention_reminded"), types.count("intervention_requested")) == (3, 1)


def test_an_escalation_needs_no_worker_and_is_told_once(office):
    office.claim(to="leads", not_by="ann", escalate_after=60, escalate_to=["finance", "ann"])
    office.clock.advance(59)
    with pytest.raises(NotAllowed, match=r"and from .*, finance"):
        office.portal.approve(office.request.id, **FINANCE)
    office.clock.advance(1)
    for _ in range(2):
        assert office.portal.pending(**FINANCE) == office.portal.pending(**LEAD) == [office.request]
        with pytest.raises(NotAllowed):
            office.portal.approve(office.request.id, by="ann")
        office.after(600)
    assert [request.escalated for request in office.reminders] == [True]
    office.portal.approve(office.request.id, **FINANCE)


def test_expiry_approves_a_first_start(office):
    office.claim(expires=timedelta(minutes=1), on_expiry="approve", count=2, to="leads", remind=60)
    assert (office.after(60).status, office.paid, office.reminders) == ("completed", [80], [])
    assert office.portal.history()[0].resolution["action"] == "expire"
    fork = partial(office.plan.fork, "r", list(office.plan.steps), store=office.store, run_id="f")
    assert fork().requests[0].to == ["leads"]
    office.after(60)
    assert (Runs(office.store).get("f").status, office.paid) == ("rejected", [80])


@pytest.mark.parametrize("count", [1, 2])
def test_expiry_approves_no_edit(office, count):
    office.claim(expires=60, on_expiry="approve", count=count, to=by_amount)
    office.portal.approve(office.request.id, {"amount": 8000}, **LEAD)
    office.run()
    assert (office.after(60).status, office.paid) == ("rejected", [])


def test_expiry_approves_no_second_start(office):
    office.errors.append(OSError())
    office.claim("ask", expires=60, on_expiry="approve", count=2)
    office.after(60)
    office.portal.retry(office.request.id, by="ann")
    assert office.run().requests[0].kind == "approval"
    assert (office.after(60).status, office.paid) == ("rejected", [])


@pytest.mark.parametrize(("default", "answer"), [(None, None), ([], []), (lambda p: p["n"], 2)])
def test_a_default_answers_and_a_suggestion_does_not(office, default, answer):
    office.start(single(ask("Which?", expires=60, default=default, suggest=[]), n=2))
    assert (office.request.suggestion, office.after(59).status) == ([], "waiting")
    assert list(office.after(1).outputs.values()) == [answer]
    assert office.portal.history()[0].resolution["action"] == "expire"


def test_a_questions_options_may_be_references_and_functions(office):
    def prepare() -> Draft:
        return Draft("Dear", "ann", timedelta(minutes=1))

    plan = Plan("reply")
    draft = plan.add("draft", prepare).output
    options = {"suggest": draft["text"], "to": [draft["owner"], "leads"], "remind": draft["wait"]}
    plan.add(
        "text", ask("Send?", str, not_by=lambda shown: shown["author"], **options), author="bo"
    )
    [request] = office.start(plan).requests
    assert (request.suggestion, request.to, request.not_by) == ("Dear", ["ann", "leads"], ["bo"])
    assert request.parameters == {"author": "bo"}
    office.after(60)
    office.portal.answer(request.id, "Hello", by="ann")
    assert (office.run().outputs["text"], len(office.reminders)) == ("Hello", 1)


def test_a_flow_asks_with_the_same_options(office):
    @task(approval=Approval(to=by_amount, expires=60, on_expiry="approve"))
    def pay(amount: int):
        office.paid.append(amount)

    @flow
    def claim():
        options = {"to": lambda shown: shown["owner"], "remind": 50, "suggest": 9, "default": 2000}
        pay(flow.ask("How much?", int, timedelta(minutes=1), show={"owner": "ann"}, **options))

    office.start(claim)
    assert (office.request.to, office.request.suggestion) == (["ann"], 9)
    office.after(50)
    office.after(10)
    assert (office.request.to, len(office.reminders)) == (["finance"], 1)
    assert (office.after(60).status, office.paid) == ("completed", [2000])


def test_history_is_filtered_and_paged(office):
    portal, start = office.portal, as_datetime(office.clock.now_ms())
    office.claim(count=2)
    pair = office.request.id
    other = Plan("other")
    other.add("q", ask("?"))
    first, second = (other.run(store=office.store).requests[0].id for _ in range(2))
    assert [request.id for request in portal.pending(plan="other", after=first)] == [second]
    portal.approve(pair, by="Ann")
    portal.reject(second, by="bo")
    portal.reject(pair, by="bo")
    office.clock.advance(60)
    portal.answer(first, 1, by="ann")

    def found(**filters):
        return [request.id for request in portal.history(**filters)]

    assert (found(), found(limit=1, after=first)) == ([first, pair, second], [pair])
    assert (found(by="ANN"), found(plan="other", by="bo")) == ([first, pair], [second])
    assert found(since=timedelta(seconds=59)) == [first]
    assert found(since=start, until=start + timedelta(seconds=60)) == [pair, second]
    with pytest.raises(InputError, match="zone"):
        portal.history(since=datetime.now(UTC).replace(tzinfo=None))


def test_a_page_is_filled_past_those_that_the_person_may_not_decide(office):
    for claimant in ("bo", "bo", "bo", "ann", "ann"):
        single(ask("?", not_by=claimant)).run(store=office.store)
    assert [r.not_by for r in office.portal.pending(by="bo", limit=1)] == [["ann"]]


def test_a_scripted_person_has_groups_and_answers_a_reminder(office):
    office.claim(to="leads", escalate_after=60, escalate_to="finance")
    [id] = office.plan.steps
    person = ScriptedPerson({id: [leave(), approve(**FINANCE)]}, office.store)
    assert office.run(run_id="s", observers=[person], wait=True).status == "completed"
    assert (len(person.asked), office.clock.elapsed) == (1, 60)


def test_a_timedelta_stands_for_seconds(office):
    minute = timedelta(minutes=1)
    options = task(lambda: 1, timeout=minute, ttl=minute, retry_wait=minute).options
    assert (options.timeout, options.ttl, options.retry_wait) == (60, 60, 60)
    plan = Plan("waits")
    nap = plan.add("nap", sleep(minute))
    doze = plan.add("doze", sleep(plan.input["time"])).after(nap)
    plan.add("call", wait_for("call", expires=minute, on_failure="continue")).after(doze)
    plan.run({"time": minute}, store=office.store, wait=True)
    assert office.clock.elapsed == 180


def test_a_document_routes_and_weakens_nothing(office):
    @task(approval=Approval(to="finance", editable=[]))
    def pay(): ...

    def plan_of(step, **more):
        return Plan.from_document({"name": "d", "steps": {"s": step}}, tasks=[pay], **more)

    question = {
        "ask": "?",
        "to": {"$from": "input.owner"},
        "suggest": 1,
        "default": 2,
        "expires": 9,
    }
    [request] = plan_of(question).run({"owner": "ann"}, store=office.store).requests
    assert (request.to, request.suggestion) == (["ann"], 1)
    with pytest.raises(PlanError, match="untrusted"):
        plan_of(question, trusted=False)
    stricter = {"task": "pay", "options": {"approval": {"not_by": ["ann"], "remind": 60}}}
    [request] = plan_of(stricter).run(store=office.store).requests
    assert (request.to, request.not_by) == (["finance"], ["ann"])
    for weaker in (
        {"to": "ann"},
        {"editable": ["amount"]},
        {"escalate_after": 1, "escalate_to": "ann"},
        {"expires": 1, "on_expiry": "approve"},
    ):
        with pytest.raises(PlanError, match="weaken"):
            plan_of({"task": "pay", "options": {"approval": weaker}})
