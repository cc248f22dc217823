"""Looking at one node and taking its next step. This is where the user's small functions run."""

from __future__ import annotations

from agentic.engine.failures import give_up
from agentic.engine.live import LiveRun, definition_of, sources_of
from agentic.engine.node import End, Node, end_of
from agentic.engine.parameters import Resolved, conditions_hold
from agentic.engine.rules import approval as gate
from agentic.engine.rules import fresh_evidence as freshness
from agentic.engine.rules.quotas import Permits
from agentic.engine.start import Candidate
from agentic.engine.steps import group as groups
from agentic.engine.steps import waits
from agentic.errors import InputError, StoreError
from agentic.executors.call import Fault, Outcome
from agentic.inputs.transformer import LeftOut
from agentic.intervention import decisions
from agentic.plans.builtins import Ask, Sleep, WaitFor
from agentic.tasks.definition import AnyDefinition, TaskDefinition
from agentic.tasks.status import ENDED


class Visitor:
    def __init__(self, run: LiveRun) -> None:
        self._run = run
        self._scheduler = run.scheduler
        # Requests to close after this turn, with the action. A person may yet get there first.
        self.to_close: list[tuple[str, str]] = []
        self.permits = Permits(run.journal.store, run.scheduler.agenda)

    def advance(self, may_start: bool) -> list[Candidate]:
        """Take every step that can be taken now. Gives the tasks that should start."""
        run, scheduler, now = self._run, self._scheduler, self._run.clock.now_ms()
        agenda, slots = scheduler.agenda, scheduler.slots
        starts: list[Candidate] = []
        scheduler.time_passed(now)
        self.permits.begin_turn()
        # Only fresh evidence can take back what a task's readiness rested on.
        is_steady = not (run.blueprint.has_ttl or run.state.has_refreshed)
        while True:
            next_up = None
            while agenda:
                node = agenda.popleft()
                if not (is_steady and (plain := _plainly_ready(node))):
                    self._visit(node, Candidate(run, node), has_slot=False)
                elif may_start and not agenda and slots.is_clear_for(plain.options):
                    next_up = node
                else:
                    slots.enqueue(node, plain.options)
            if not may_start or (next_up := next_up or slots.take(now)) is None:
                return starts
            candidate = Candidate(run, next_up)
            is_plain = is_steady and next_up.state.is_new and candidate.propose_if_plain()
            if is_plain or self._visit(next_up, candidate, has_slot=True):
                slots.occupy(next_up, now)
                starts.append(candidate)

    def _visit(self, node: Node, candidate: Candidate, has_slot: bool) -> bool:
        """Gives whether the candidate should start."""
        if node.end is not None or node.is_running or node.is_queued:
            return False
        try:
            return self._step(node, candidate, has_slot)
        except LeftOut:
            self._leave(node, End.LEFT_OUT)
        except StoreError:
            raise
        except Exception as error:
            give_up(self._run, node, Outcome.of_error(Fault.INPUT, error), candidate.known)
        return False

    def _step(self, node: Node, candidate: Candidate, has_slot: bool) -> bool:
        run, state, work = self._run, node.state, node.placed.step.work
        if state.status in ENDED:
            self._scheduler.settle(node, end_of(state))
        elif node.members is not None:
            if not node.unended:
                groups.close_group(run, node)
        elif state.request is not None:
            self._watch_request(node)
        elif self._obey_person(node) or (verdict := node.verdict()) is None:
            pass
        elif verdict is not End.COMPLETED:
            self._leave(node, verdict)
        elif (not has_slot or run.blueprint.has_ttl) and not conditions_hold(node):
            self._leave(node, End.LEFT_OUT)
        elif node.layer != "task":
            groups.open_group(run, node)
        elif isinstance(work, Ask):
            waits.ask(run, node, work)
        elif isinstance(work, Sleep):
            waits.sleep(run, node)
        elif isinstance(work, WaitFor):
            waits.wait_for(run, node, work)
        else:
            return self._approach_start(node, candidate, has_slot)
        return False

    def _approach_start(self, node: Node, candidate: Candidate, has_slot: bool) -> bool:
        run, state, work = self._run, node.state, node.placed.step.work
        if state.due_ms is not None and state.due_ms > run.clock.now_ms():
            self._scheduler.set_timer(node, state.due_ms, is_backoff=True)
            return False
        if state.hold is not None and state.hold not in run.lifted:
            self._scheduler.held.setdefault(state.hold, []).append(node)
            return False
        # Only a task that may have to ask is prepared early: a question needs no slot.
        if not has_slot and isinstance(work, TaskDefinition) and not _may_ask(node, work):
            self._scheduler.slots.enqueue(node, work.options)
            return False
        tags = work.options.tags if has_slot and isinstance(work, TaskDefinition) else ()
        if tags and self.permits.must_wait(node, tags):
            return False
        if run.blueprint.has_ttl and not freshness.is_fresh(run, node):
            return False
        try:
            candidate.prepare()
        except InputError as refusal:
            if not gate.is_refused_edit(candidate):
                raise
            gate.ask_approval(candidate, f"The edit of {node.id} was refused. Edit again?", refusal)
            return False
        if (question := gate.approval_question(candidate)) is not None:
            gate.ask_approval(candidate, question)
        elif has_slot:
            candidate.propose()
            tags = candidate.definition.options.tags
            return not tags or self.permits.take(node, tags)
        else:
            self._scheduler.slots.enqueue(node, candidate.definition.options)
        return False

    def _obey_person(self, node: Node) -> bool:
        """End the task, if that is what was decided."""
        if (decision := node.state.decision) is None:
            return False
        self._scheduler.clear_timer(node)
        action = decision["action"]
        if action == "reject":
            self._run.change(node, {"status": "rejected"})
        elif action == "expire":
            self._run.change(node, {"status": "rejected", "note": "The request expired."})
        elif action == "skip":
            self._run.change(node, {"status": "skipped", "by_person": True})
        elif action == "answer" and not isinstance(node.placed.step.work, Ask):
            change = {"status": "completed", "output": decision["value"], "by_person": True}
            self._run.change(node, {**change, "basis": self._basis(node)})
        else:
            return False
        return True

    def _watch_request(self, node: Node) -> None:
        request = node.state.request
        assert request is not None
        if decisions.has_expired(request, self._run.clock.now_ms()):
            self.to_close.append((request["id"], "expire"))
            return
        if "expires_ms" in request:
            self._scheduler.set_timer(node, request["expires_ms"])
        is_before_start = request["kind"] in ("approval", "question")
        if is_before_start and node.is_inherited and (verdict := node.verdict()) is not None:
            node.is_inherited = False
            definition = definition_of(node)
            is_older = definition is not None and node.state.version < definition.options.version
            is_older |= not (
                definition is None or gate.has_same_function(self._run, node, definition)
            )
            if verdict is not End.COMPLETED or is_older or self._basis(node) != request["basis"]:
                self.to_close.append((request["id"], "withdraw"))

    def _basis(self, node: Node) -> str | None:
        try:
            return Resolved(self._run, node).basis
        except Exception:
            return None

    def _leave(self, node: Node, end: End) -> None:
        if end is not End.BLOCKED:
            lost = {"lost": True} if end is End.LOST else {}
            self._run.change(node, {"status": "skipped", **lost}, sources_of(node))
            return
        self._scheduler.settle(node, end)
        if node.state.status != "pending":
            self._run.change(node, {"status": "pending"})


def _plainly_ready(node: Node) -> AnyDefinition | None:
    """Its task, if nothing is unusual: `_step` would then only queue it."""
    is_unusual = node.unmet or node.has_had_bad_need or node.is_queued or node.is_running
    if is_unusual or node.end is not None or node.layer != "task" or not node.state.is_new:
        return None
    return node.placed.plain


def _may_ask(node: Node, work: TaskDefinition[..., object]) -> bool:
    return node.state.decision is None and bool(work.options.approval or node.state.approvers)
