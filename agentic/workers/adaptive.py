"""Persistent constraints, learned from repeated refusals."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agentic.blackboard import Kernel, Record, Role, Slot, StoreProtocol
from agentic.workers.lessons import BUILT_IN, HoldRule, Lesson, Tally
from agentic.workers.worker import BaseWorker, View, WorkerError, check_count, check_kernel

_MOST_CITED = 100


class _Learned(NamedTuple):
    lesson: Lesson
    refusals: list[str]
    # The constraint's last record when the refusals were counted.
    replaces: str | None


@dataclass
class AdaptiveWorker(BaseWorker):
    """A blackboard worker that turns repeated refusals into constraints.

    `analyze` queues constraints, and the next `step` commits them. `learn` does both.

    With neither `reason_to_constraint` nor `holds`, it goes by the built-in table.
    """

    worker_id: str = "adaptive"
    role: Role = "symbolic_validator"
    reads: frozenset[Slot] = frozenset({"constraints"})
    writes: frozenset[Slot] = frozenset({"constraints"})
    failure_threshold: int = 2
    """How many refusals with one code make a constraint."""
    reason_to_constraint: dict[str, dict[str, Any]] | None = None
    """For each code, the `name` and `definition` of its constraint."""
    holds: list[HoldRule] = field(default_factory=list)
    """The rules by which it holds tags."""
    emitted: set[str] = field(default_factory=set, init=False)
    """The names of the constraints that it has committed."""

    def __post_init__(self) -> None:
        super().__post_init__()
        threshold, table = self.failure_threshold, self.reason_to_constraint
        check_count(threshold, "failure_threshold")
        if not isinstance(self.holds, list | tuple) or not all(
            isinstance(rule, HoldRule) for rule in self.holds
        ):
            raise WorkerError('holds must be a list, as [HoldRule("payments", "STALE_EVIDENCE")]')
        if table is None:
            table = {} if self.holds else BUILT_IN
        if not isinstance(table, dict):
            raise WorkerError("reason_to_constraint must be a dict, with refusals' codes as keys")
        self._lessons = [
            *(Lesson.of_entry(code, entry, threshold) for code, entry in table.items()),
            *(Lesson.of_rule(rule, threshold) for rule in self.holds),
        ]
        self._tally: Tally | None = None
        self._queued: dict[str, _Learned] = {}

    def analyze(self, store: StoreProtocol) -> list[str]:
        """Queue the constraints that the refusals of all traces call for, and give their names."""
        if not hasattr(store, "feed"):
            raise WorkerError(f"expected a store, not a {type(store).__name__}; pass kernel.store")
        if self._tally is None or self._tally.store is not store:
            self._tally = Tally(store, self._lessons)
        tally, self._queued = self._tally, {}
        tally.catch_up()
        newest = _newest_constraints(store)
        for lesson, refusals in tally.refusals.items():
            last = newest.get(lesson.name)
            if last and last.status == "ACTIVE" and last.payload.get("enabled"):
                tally.start_over(lesson.name)
            elif len(refusals) >= lesson.threshold:
                counted_since = tally.last_record.get(lesson.name) if last else None
                self._queued.setdefault(lesson.name, _Learned(lesson, [*refusals], counted_since))
        return list(self._queued)

    def learn(self, kernel: Kernel) -> list[str]:
        """Analyze and commit at once, on the trace `worker_id`. Gives the names committed."""
        check_kernel(kernel)
        self.analyze(kernel.store)
        return self._commit(kernel, self.worker_id)

    def should_activate(self, view: View) -> bool:
        """Whether `analyze` has queued a constraint."""
        return bool(self._queued)

    def step(self, kernel: Kernel, trace_id: str, view: View) -> bool:
        """Commit the queued constraints."""
        return bool(self._commit(kernel, trace_id))

    def _commit(self, kernel: Kernel, trace_id: str) -> list[str]:
        written = []
        with kernel.store.transaction(trace_id):
            newest = {name: c.id for name, c in _newest_constraints(kernel.store).items()}
            for name, learned in self._queued.items():
                # Otherwise someone has learned or lifted it since the count.
                if newest.get(name) == learned.replaces:
                    self._write(learned, kernel, trace_id)
                    written.append(name)
        self._queued = {}
        self.emitted.update(written)
        return written

    def _write(self, learned: _Learned, kernel: Kernel, trace_id: str) -> None:
        lesson, refusals, _ = learned
        payload = {
            "enabled": True,
            **lesson.definition,
            "source": "adaptive",
            "trigger": lesson.code,
            "learned_from_count": len(refusals),
        }
        kernel.append(
            "symbolic_validator",
            "constraints",
            "COMMIT",
            lesson.name,
            payload,
            trace_id,
            evidence_refs=refusals[-_MOST_CITED:],
            scope="persistent",
        )


def _newest_constraints(store: StoreProtocol) -> dict[str, Record]:
    return {record.kind: record for record in store.newest_by_kind(None, "constraints")}
