"""Which refusals teach which constraint, and the count of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agentic.blackboard import Record, StoreProtocol
from agentic.blackboard.payloads import check_shape
from agentic.stores.checks import check_name
from agentic.tasks.options import RESERVED_TAGS
from agentic.text import suggest
from agentic.workers.worker import WorkerError, check_count

_PAGE = 1000
BUILT_IN = {
    code: {"name": name, "definition": {"enabled": True, "blocks_field": blocked}}
    for code, name, blocked in [
        ("STALE_EVIDENCE", "block_stale_actions", "uses_stale_data"),
        ("UNRESOLVED_CONFLICT", "block_conflicted_actions", "uses_conflicted_data"),
        ("LOW_CONFIDENCE", "block_low_confidence_actions", "uses_low_confidence_data"),
        ("NEGATIVE_PREDICTION", "block_negative_predictions", "has_negative_prediction"),
    ]
}
_CODES = (
    *BUILT_IN,
    "MISSING_EVIDENCE",
    "NO_COMMITTED_BELIEF",
    "BELIEF_NOT_SATISFIED",
    "NO_PREDICTION",
    "PREDICTION_MISSING_BELIEF",
    "PLAN_MISSING_BELIEF",
    "PLAN_BELIEF_NOT_SATISFIED",
)


@dataclass(frozen=True)
class HoldRule:
    """After `after` refusals with `code`, hold `tag`. A refused action counts if it has the tag."""

    tag: str
    """The tag to hold."""
    code: str
    """The code of the refusals that count."""
    after: int | None = None
    """How many refusals it takes. Default: the blackboard worker's `failure_threshold`."""

    def __post_init__(self) -> None:
        check_name(self.tag, "the tag")
        if self.tag in RESERVED_TAGS:
            raise WorkerError(f"no task can have the tag {self.tag!r}; use one from a task's tags=")
        check_name(self.code, "the code")
        if self.code not in _CODES and not self.code.endswith("_BLOCKED"):
            raise WorkerError(
                f"no refusal has the code {self.code!r}; {suggest(self.code, _CODES)}"
            )
        if self.after is not None:
            check_count(self.after, "after")


@dataclass(eq=False)
class Lesson:
    code: str
    name: str
    definition: dict[str, Any]
    threshold: int
    tag: str | None = None

    @classmethod
    def of_rule(cls, rule: HoldRule, threshold: int) -> "Lesson":
        name, definition = f"learned_hold_{rule.tag}", {"blocks_field": rule.tag}
        return cls(rule.code, name, definition, rule.after or threshold, rule.tag)

    @classmethod
    def of_entry(cls, code: str, entry: Any, threshold: int) -> "Lesson":
        if not isinstance(entry, Mapping) or set(entry) != {"name", "definition"}:
            raise WorkerError(
                f"reason_to_constraint[{code!r}] must read "
                '{"name": "block_x", "definition": {"blocks_field": "x"}}'
            )
        check_name(entry["name"], "a constraint's name")
        check_shape("constraints", "COMMIT", entry["definition"])
        return cls(code, entry["name"], entry["definition"], threshold)

    def learns_from(self, record: Record) -> bool:
        if record.status != "INVALIDATED" or code_of(record.reason) != self.code:
            return False
        return self.tag is None or record.slot != "actions" or bool(record.payload.get(self.tag))


def code_of(reason: str | None) -> str:
    return (reason or "").partition(":")[0]


class Tally:
    """Each lesson's refusals since its constraint's last record. It reads a record once."""

    def __init__(self, store: StoreProtocol, lessons: list[Lesson]) -> None:
        self.store = store
        self.refusals: dict[Lesson, list[str]] = {lesson: [] for lesson in lessons}
        # The id of each constraint's last record.
        self.last_record: dict[str, str] = {}
        self._cursor: str | None = None
        self._position = 0
        self._written_at: dict[str, int] = {}
        # Proposals that may yet be refused, with their positions.
        self._open: dict[str, int] = {}
        self._minds_plans = any(lesson.code.startswith("PLAN_") for lesson in lessons)

    def catch_up(self) -> None:
        unsettled, self._open = self._open, {}
        for id, position in unsettled.items():
            if record := self.store.get(id):
                self._count(record, position)
        while page := self.store.feed(self._cursor, _PAGE):
            for cursor, record in page:
                self._cursor, self._position = cursor, self._position + 1
                if (record.slot, record.scope) == ("constraints", "persistent"):
                    self.last_record[record.kind] = record.id
                    self.start_over(record.kind)
                else:
                    self._count(record, self._position)

    def start_over(self, name: str) -> None:
        self._written_at[name] = self._position
        for lesson, refusals in self.refusals.items():
            if lesson.name == name:
                refusals.clear()

    def _count(self, record: Record, position: int) -> None:
        if record.status == "INVALIDATED":
            for lesson, refusals in self.refusals.items():
                if position > self._written_at.get(lesson.name, 0) and lesson.learns_from(record):
                    refusals.append(record.id)
        # A feasible plan stays open for good, so plans are watched only if they can teach.
        elif (record.mode, record.status) == ("PROPOSE", "ACTIVE") and (
            record.slot != "plans" or self._minds_plans
        ):
            self._open[record.id] = position
