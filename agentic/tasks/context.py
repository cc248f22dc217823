"""What a running task knows of its run."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from agentic import strict_json
from agentic.errors import LimitError
from agentic.inputs.hints import to_json
from agentic.stores.base import unknown_record
from agentic.stores.chain import split_id
from agentic.tasks import amounts

if TYPE_CHECKING:
    from agentic.blackboard import Kernel

# A task's threads may spend at once. A context is pickled, so it can hold no lock.
_spending = threading.Lock()


class TokenLimitExceeded(LimitError):
    """An attempt used more tokens than its `token_limit`."""


class RunLink(Protocol):
    """The way from an attempt back to its run."""

    @property
    def cancelled(self) -> bool: ...
    @property
    def resources(self) -> Mapping[str, Any]: ...
    @property
    def kernel(self) -> Kernel | None: ...
    def envelope(self) -> dict[str, Any]: ...
    def output_of(self, task_id: str) -> Any: ...
    def tell(self, event: str, data: dict[str, Any]) -> None: ...


class Context:
    """What a running task knows, and can report.

    Annotate a task's parameter with this type, and the run supplies it.
    """

    def __init__(
        self,
        link: RunLink,
        *,
        run_id: str,
        task_id: str,
        attempt: int,
        idempotency_key: str,
        feedback: str | None = None,
        token_limit: int | None = None,
    ) -> None:
        self.run_id = run_id
        """The run's id."""
        self.task_id = task_id
        """The task's id in the run."""
        self.attempt = attempt
        """The number of this attempt, from 1."""
        self.idempotency_key = idempotency_key
        """The same for every attempt of this task. Send it with an effect."""
        self.feedback = feedback
        """Why the last attempt failed, or None on the first."""
        self.cited: list[str] = []
        """Internal: the records that the output rests on."""
        self.undo: list[Callable[[], Any]] = []
        """Internal: what to call if the attempt fails."""
        self._token_limit = token_limit
        self._spent: amounts.Amounts = {}
        self._link = link
        # Set for a task that has secrets, to keep them out of what it emits.
        self._screen: Callable[[Any], Any] | None = None
        self._screen_chunk: Callable[[Any], list[Any]] | None = None

    @cached_property
    def input(self) -> dict[str, Any]:
        """The envelope."""
        return self._link.envelope()

    @property
    def cancelled(self) -> bool:
        """True once the run has given up on this attempt: it timed out, or the run is over."""
        return self._link.cancelled

    @property
    def resources(self) -> Mapping[str, Any]:
        """The run's `resources`, which are not stored."""
        return self._link.resources

    @property
    def kernel(self) -> Kernel | None:
        """The blackboard that the run is on. None in another process."""
        return self._link.kernel

    def output_of(self, task_id: str) -> Any:
        """A copy of a completed task's output, in JSON form."""
        return self._link.output_of(task_id)

    def on_discard(self, undo: Callable[[], Any]) -> None:
        """Call `undo` if this attempt raises, times out or is refused, before anything follows."""
        self.undo.append(undo)

    def cite(self, *record_ids: str) -> None:
        """Make the task's output rest on these blackboard records, so that `why` reaches them."""
        for id in record_ids:
            if split_id(id) is None or (self.kernel and self.kernel.store.get(id) is None):
                raise unknown_record(id)
        self.cited += record_ids

    def progress(self, done: float, total: float | None = None) -> None:
        """Tell observers how far the task has come."""
        if not isinstance(done, int | float) or not isinstance(total, int | float | None):
            raise TypeError("progress takes numbers, as in ctx.progress(3, 10)")
        self._link.tell("progress", {"done": done, "total": total})

    def emit(self, chunk: Any) -> None:
        """Stream a piece of output to the observers, and to readers of `Runs.stream`."""
        chunk = to_json(chunk, what="the chunk")
        strict_json.check_size(chunk, "the chunk")
        for piece in self._screen_chunk(chunk) if self._screen_chunk else [chunk]:
            self._link.tell("chunk", {"chunk": piece})

    @property
    def spent(self) -> dict[str, float]:
        """By this attempt."""
        return amounts.as_numbers(self._spent)

    @property
    def tokens_used(self) -> int:
        """The tokens that this attempt has spent."""
        return int(self._spent.get(amounts.TOKENS, 0))

    def spend(self, /, **named: float | Decimal) -> None:
        """Record what this attempt has cost, as in `spend(usd=0.02, tokens=1200)`."""
        more = amounts.checked(named, "what was spent")
        with _spending:
            self._spent = sums = amounts.plus(self._spent, more)
        # The sums, so that none counts twice, however often and in whatever order it is heard.
        self._link.tell("spent", sums)
        if amounts.TOKENS in more:
            self._check_tokens()

    def use_tokens(self, count: int) -> None:
        """Count tokens against `token_limit` and the run's budget."""
        if not isinstance(count, int) or count < 0:
            raise ValueError(f"use_tokens takes a whole number, 0 or more, not {count!r}")
        self.spend(tokens=int(count))

    def _check_tokens(self) -> None:
        if self._token_limit is not None and self.tokens_used > self._token_limit:
            raise TokenLimitExceeded(
                f"task {self.task_id!r} used {self.tokens_used} tokens, "
                f"past its token_limit of {self._token_limit}"
            )
