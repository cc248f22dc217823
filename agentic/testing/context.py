"""A `Context` for calling a task directly."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agentic import strict_json
from agentic.clock import Clock
from agentic.errors import NotFound
from agentic.inputs.envelope import ContextManager
from agentic.inputs.hints import to_json
from agentic.tasks.context import Context


@dataclass
class _Link:
    given_envelope: dict[str, Any]
    outputs: dict[str, Any]
    resources: Mapping[str, Any]
    cancelled: bool = False
    kernel: None = None
    reports: list[tuple[float, float | None]] = field(default_factory=list)
    chunks: list[Any] = field(default_factory=list)

    def envelope(self) -> dict[str, Any]:
        return self.given_envelope

    def output_of(self, task_id: str) -> Any:
        if task_id not in self.outputs:
            raise NotFound(f"no output of {task_id!r}; pass outputs={{{task_id!r}: ...}}")
        return strict_json.copy(self.outputs[task_id])

    def tell(self, event: str, data: dict[str, Any]) -> None:
        if event == "progress":
            self.reports.append((data["done"], data["total"]))
        elif event == "chunk":
            self.chunks.append(data["chunk"])


class FakeContext(Context):
    """A `Context` for calling a task outside a run.

    Keeps what the task reports: `(done, total)` pairs in `reports`, `chunks` and `spent`.
    """

    def __init__(
        self,
        parameters: Mapping[str, Any] | None = None,
        *,
        outputs: Mapping[str, Any] | None = None,
        resources: Mapping[str, Any] | None = None,
        user_context: Mapping[str, Any] | None = None,
        run_id: str = "test-run",
        task_id: str = "test-task",
        attempt: int = 1,
        feedback: str | None = None,
        token_limit: int | None = None,
    ) -> None:
        given = to_json(dict(parameters or {}), what="parameters")
        known = to_json(dict(outputs or {}), what="outputs")
        shared = to_json(dict(user_context or {}), what="user_context")
        manager = ContextManager("test-plan", "", shared, {"run_id": run_id, "task_id": task_id})
        envelope = manager.envelope(
            given,
            options={"token_limit": token_limit},
            created_ms=Clock().now_ms(),
            previous={id: f"percepts:{id}" for id in known},
        )
        self._fake = _Link(envelope, known, resources or {})
        self.reports, self.chunks = self._fake.reports, self._fake.chunks
        super().__init__(
            self._fake,
            run_id=run_id,
            task_id=task_id,
            attempt=attempt,
            idempotency_key=strict_json.digest([run_id, task_id, given]),
            feedback=feedback,
            token_limit=token_limit,
        )

    def cancel(self) -> None:
        """Make `cancelled` true."""
        self._fake.cancelled = True
