"""All that is known of one task: the sum of its stored changes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypedDict, cast

from agentic.tasks.amounts import TOKENS, Amounts, exact
from agentic.tasks.status import TaskStatus


class Change(TypedDict, total=False):
    """The fields of `TaskState` that one record sets. `journal/changes.py` makes them."""

    status: str
    attempt: int
    failures: int
    cuts: int
    parameters: Mapping[str, Any]
    basis: str | None
    output: Any
    failure: dict[str, Any] | None
    verification: dict[str, Any]
    tokens: int
    spent: Mapping[str, str]
    seconds: float
    once: bool
    process: str
    place: dict[str, Any] | None
    function: str
    warned_of: list[str]
    fallback: bool
    tolerated: bool
    lost: bool
    due_ms: int | None
    hold: str
    held_with: Mapping[str, str]
    awaits: str
    event: int
    tool: dict[str, Any] | None
    request: dict[str, Any] | None
    decision: dict[str, Any]
    approvers: int
    routing: dict[str, Any] | None
    answer_rules: dict[str, Any]
    reminder: int
    granted: bool
    edits: Mapping[str, Any]
    version: int
    upgraded: dict[str, Any] | None
    note: str | None
    by_person: bool
    produced_ms: int
    cached: str | None
    cache_key: str
    redo: str
    retired: bool
    group: str | None
    members: list[str]
    first_round: int
    secrets: list[list[str | int]]
    dropped: str | None
    ended: str | None
    call: dict[str, Any]
    ignored: bool
    error: dict[str, Any]
    decided: dict[str, Any]
    kept: list[str]
    may_have_acted: str | bool
    was: str | None
    kept_outputs: list[str]
    # These are not kept as they are: a new member's id, and the parts stored elsewhere.
    round: str
    links: list[Any]


class Surroundings(Protocol):
    """What a task's state reads from its run."""

    @property
    def run_id(self) -> str | None: ...
    def envelope(self, task: TaskState) -> dict[str, Any]: ...
    def description(self, task: TaskState) -> str: ...


class _Value:
    """The default of a field that can be large, or else what `read_on_use` gave for it."""

    def __init__(self, name: str, default: Any) -> None:
        self._reader, self._default = f"_read_{name}", default

    def __get__(self, task: TaskState | None, owner: type) -> Any:
        read = task and task.__dict__.get(self._reader)
        return read() if read else self._default


class TaskState:
    """A task, or a group of them: a fan-out, a loop or a sub-plan.

    Defaults live on the class, so that an instance holds only what has happened to it.
    Values are replaced and never changed in place, so a shallow copy is a snapshot.
    """

    # Stored fields. Their names and meanings are part of the store's format.
    status = TaskStatus.PENDING
    attempt = 0
    failures = 0  # attempts that count against `retries`
    cuts = 0  # attempts that ended with their process
    parameters = cast("Mapping[str, Any]", _Value("parameters", {}))
    basis: str | None = None  # digest of the parameters before defaults and edits
    output: Any = _Value("output", None)
    failure: dict[str, Any] | None = None
    verification: dict[str, Any] | None = None
    tokens = 0
    spent: Mapping[str, str] = {}  # its other sums, as decimals
    seconds: float | None = None  # how long its function last ran
    once = False  # it was started as a `once` task
    process: str | None = None  # which one started it as `once`: PID on HOST
    place: dict[str, Any] | None = None  # that process in full, unless the function ran elsewhere
    function: str | None = None  # the function that people decide about, and any fallback
    warned_of: Sequence[str] = ()  # the starts outside this run that its last request named
    fallback = False  # its next or current attempt calls the fallback
    tolerated = False  # it failed under on_failure="continue"
    lost = False  # it was skipped for a failure or a rejection above it
    due_ms: int | None = None  # when its retry, sleep or wait ends
    hold: str | None = None  # the record of the constraint that keeps it from starting
    held_with: Mapping[str, str] = {}  # the parameters of that start, as JSON cut short
    awaits: str | None = None  # the name of the outside event that it waits for
    event: int | None = None  # which event of that name it took
    tool: dict[str, Any] | None = None  # what `choose` picked: name and options
    request: dict[str, Any] | None = None  # the open one
    decision: dict[str, Any] | None = None  # made, and not yet acted on
    approvers = 0  # how many it needs, once it has asked for approval
    routing: dict[str, Any] | None = None  # who decides about it, as last worked out
    answer_rules: Mapping[str, Any] = {}  # what an answer in place of its `once` start must meet
    reminder = 0  # the number of the last reminder of a request of its
    granted = False  # a `once` task may still make its declared retries
    edits: Mapping[str, Any] = {}
    version = 1  # of the input schema that its parameters are in
    upgraded: dict[str, Any] | None = None  # its parameters before edits, if they were upgraded
    note: str | None = None
    by_person = False  # a person gave its output, or skipped it
    produced_ms = 0
    cached: str | None = None  # the run that made its output, if that came from the cache
    cache_key: str | None = None  # under which other runs may take its output
    redo: str | None = None  # "expired" or "outdated", while it is produced again
    retired = False  # fresh evidence took its item out of the fan-out
    group: str | None = None  # "each", "until" or "plan", once it has members
    members: list[str] | None = None
    first_round = 0  # where a loop last started over
    secrets: list[list[str | int]] | None = None  # their paths in a group's parameters
    dropped: str | None = None  # fresh evidence says that the group should not run
    ended: str | None = None  # how a group ended
    call: dict[str, Any] | None = None  # how a flow made it, and what it is matched by
    ignored = False  # its flow has cancelled it
    error: dict[str, Any] | None = None  # its failure, as a flow gets it
    decided: dict[str, Any] | None = None  # the last that a person, or expiry, decided about it
    kept: Sequence[str] = ()  # the `once` starts in other runs whose output it has
    # With an undo: its last attempt has "started" or "returned", or (False) did nothing.
    may_have_acted: str | bool | None = None
    was: str | None = None  # how it had ended when a person was asked what it did
    kept_outputs: Sequence[str] = ()  # in a fork: the first records of those with an undo

    # Worked out as the changes are applied.
    has_output = False
    is_new = True  # it has had no change
    asked = False
    asked_as: str | None = None  # the kind of its last request
    undoes: str | None = None  # the task that it is the undo of
    undone = False
    versions: tuple[dict[str, Any], ...] = ()
    record = ""  # the id of its latest record
    output_record = ""
    started_ms = 0
    updated_ms = 0
    worked: tuple[tuple[int, int], ...] = ()  # its attempts, but for one that runs or completed it
    # Positions among the run's changes, which tell what fresh evidence has overtaken.
    read_at = 0
    changed_at = 0
    regrouped_at = 0
    # Its place among the run's calls, and that of its end among the changes.
    made_at = 0
    ended_at = 0

    def __init__(self, id: str, run: Surroundings) -> None:
        self.id = id
        self.run = run

    def read_on_use(self, field: str, read: Callable[[], Any]) -> None:
        """In place of holding the value. One that is set later takes over."""
        self.__dict__[f"_read_{field}"] = read
        del self.__dict__[field]

    def has(self, field: str) -> bool:
        """Whether any change has set it."""
        return field in self.__dict__ or f"_read_{field}" in self.__dict__

    def snapshot(self) -> TaskState:
        copy = object.__new__(TaskState)
        copy.__dict__ = self.__dict__.copy()
        return copy

    @property
    def amounts(self) -> Amounts:
        """What all its attempts have spent."""
        return exact({**self.spent, TOKENS: self.tokens} if self.tokens else self.spent)

    @property
    def is_task(self) -> bool:
        """A group stands for its members, unless it failed itself."""
        return self.group is None or self.status == "failed"

    @property
    def is_followed(self) -> bool:
        """What its function does matters even after the run has given up on it."""
        return self.once or self.may_have_acted is not None

    @property
    def is_complete(self) -> bool:
        return (self.status if self.is_task else self.ended) == "completed"

    @property
    def is_being_redone(self) -> bool:
        return self.redo is not None or (self.has_output and not self.is_complete)

    @property
    def is_touched(self) -> bool:
        """It has started, finished or asked, so the code may no longer drop it."""
        return self.attempt > 0 or self.asked or self.status in ("completed", "waiting")
