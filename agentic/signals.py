"""One blinker signal per event. The task sends it, once the event is stored."""

import logging
from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any

from blinker import NamedSignal

from agentic import strict_json
from agentic.errors import is_interrupt


@contextmanager
def logging_errors(observer: object) -> Iterator[None]:
    """Only an interrupt, such as Ctrl-C, goes on to end the run."""
    try:
        yield
    except BaseException as error:
        if is_interrupt(error):
            raise
        logging.getLogger("agentic").exception("The observer %r raised; the run goes on", observer)


async def heard(observer: object, given: Awaitable[Any]) -> None:
    """The error is caught on the loop, which an observer's `sys.exit` would otherwise end."""
    with logging_errors(observer):
        await given


class _Isolated:
    """A receiver with its own copy of the values, whose error keeps no other from its call."""

    def __init__(self, receiver: Callable[..., Any]) -> None:
        self._receiver = receiver

    def __call__(self, sender: Any, /, **values: Any) -> Any:
        with logging_errors(self._receiver):
            return self._receiver(sender, **strict_json.copy(values))

    def __repr__(self) -> str:
        return repr(self._receiver)


class _EventSignal(NamedSignal):
    def receivers_for(self, sender: Any) -> Generator[Callable[..., Any], None, None]:
        yield from map(_Isolated, list(super().receivers_for(sender)))


status_change = _EventSignal("status_change")
"""The task's status changed. Keywords: `old`, `new`."""
output_available = _EventSignal("output_available")
"""The output is valid, and has passed its checks. Keyword: `output`."""
failure_occurred = _EventSignal("failure_occurred")
"""An attempt failed. Keyword: `failure`."""
verification_complete = _EventSignal("verification_complete")
"""An attempt's checks have run. Keyword: `result`."""
intervention_requested = _EventSignal("intervention_requested")
"""A person must decide. Keyword: `request`."""
intervention_reminded = _EventSignal("intervention_reminded")
"""It is time for a reminder or an escalation. Keyword: `request`."""
intervention_resolved = _EventSignal("intervention_resolved")
"""The request is decided. Keyword: `request`."""
progress = _EventSignal("progress")
"""The task called `Context.progress`. Keywords: `done`, `total`."""
chunk = _EventSignal("chunk")
"""The task called `Context.emit`. Keyword: `chunk`."""

BY_EVENT = {name: signal for name, signal in vars().items() if isinstance(signal, _EventSignal)}
