"""The kernel's way to write many records of one trace at once, for a run's driver."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from agentic.blackboard.kernel import Kernel
from agentic.stores import StoreProtocol
from agentic.stores.chain import SLOTS
from agentic.stores.checks import MAX_NAME, check_name, encode_object
from agentic.stores.tail import Tail
from agentic.strict_json import dumps

Payload = dict[str, Any]
_BELIEFS = SLOTS.index("beliefs")


class Scribe(Tail):
    """Use it from `begin` to `flush` in one transaction. A method writes as the role that may.

    Percepts, plans and actions must be strict JSON already: a run has just validated them.
    """

    __slots__ = ("_kernel", "_store")

    def __init__(self, store: StoreProtocol, trace_id: str) -> None:
        self._store, self.trace_id = store, trace_id
        self._kernel: Kernel | None = None

    @property
    def kernel(self) -> Kernel:
        self._kernel = self._kernel or Kernel(store=self._store)
        return self._kernel

    def begin(self) -> None:
        self.start_at(self._store.head(self.trace_id))

    def flush(self) -> int:
        """Gives the chain's length."""
        if self.entries:
            self._store.extend(self)
            self.entries = []
        return self.length

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For a block in which something else reads or writes the trace."""
        self.flush()
        yield
        self.begin()

    def percept(
        self,
        kind: str,
        payload: Payload,
        ts_ms: int,
        inputs: Sequence[str] = (),
        evidence: Sequence[str] = (),
        ttl_ms: int | None = None,
    ) -> str:
        if not self.counts[_BELIEFS] and ttl_ms is None and len(kind) <= MAX_NAME:
            text = dumps(payload)
            return self.add("percepts", "COMMIT", kind, text, "tool", ts_ms, inputs, evidence)
        # Beliefs may lapse with it.
        with self.aside():
            return self.kernel.append(
                *("tool", "percepts", "COMMIT", kind, payload, self.trace_id),
                input_refs=inputs,
                evidence_refs=evidence,
                ttl_ms=ttl_ms,
                ts_ms=ts_ms,
            )

    def evidence(
        self,
        kind: str,
        payload: Payload,
        ts_ms: int,
        inputs: Sequence[str] = (),
        evidence: Sequence[str] = (),
    ) -> str:
        check_name(kind, "the kind")
        text = encode_object(payload, "a payload")
        return self.add(
            "evidence", "COMMIT", kind, text, "evidence_validator", ts_ms, inputs, evidence
        )

    def status(self, kind: str, status: str, ts_ms: int) -> str:
        """`evidence` of the library's own words, which need no check."""
        text = dumps({"status": status})
        return self.add("evidence", "COMMIT", kind, text, "evidence_validator", ts_ms)

    def plan(self, kind: str, payload: Payload, ts_ms: int) -> str:
        return self.add("plans", "PROPOSE", kind, dumps(payload), "planner", ts_ms)

    def plain_action(
        self, kind: str, detail: Payload, ts_ms: int, inputs: Sequence[str], evidence: Sequence[str]
    ) -> str:
        """`Kernel.commit_action` for an action with no fields, which no gate can refuse."""
        if len(kind) > MAX_NAME:
            check_name(kind, "the kind")
        return self.add("actions", "COMMIT", kind, dumps(detail), "kernel", ts_ms, inputs, evidence)
