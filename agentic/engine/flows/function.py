"""One running of a flow's function. It runs outside the turns, and posts its calls to them."""

from __future__ import annotations

import math
import re
import threading
import traceback
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, Any, NoReturn

from agentic import strict_json
from agentic.engine.flows.ending import Ending, cancellation
from agentic.engine.flows.history import History, Key
from agentic.errors import InputError, LimitError, OutputError, PlanError
from agentic.plans.blueprint import MAX_DEPTH
from agentic.plans.plan import Plan
from agentic.tasks import collector
from agentic.tasks.calls import Call, Wanted
from agentic.tasks.definition import is_definition
from agentic.tasks.guards import Guards, under

if TYPE_CHECKING:
    from agentic.engine.steps.flow import FlowStep

# In an id these would read as a member's key, a round or a sub-plan.
_NOT_IN_IDS = re.compile(r"[/#\[\]<>]")
_LONGEST_ID = 900
MOST_RECURSIVE = 2_000


class Dropped(BaseException):
    """Unwinds a flow's function when its run rests. Catching it changes nothing."""


@dataclass(slots=True)
class Made:
    """A call, for the turn that takes it up."""

    id: str
    key: Key
    wanted: Wanted
    is_new: bool
    # The calls whose results the function has received since its last call.
    heard: list[Ending | str]


class MadeCall(Call[Any]):
    ending: Ending | None = None
    # The function has had its result, or has cancelled it.
    is_heard = False
    is_cancelled = False

    def bind(self, function: Function, id: str, wanted: Wanted) -> None:
        self.id = id
        self._function = function
        self._load_output, self._load_parameters = wanted.load_output, wanted.load_parameters

    def end(self, ending: Ending) -> None:
        self.ending = ending

    def _take(self) -> Any:
        if self.is_cancelled:
            raise cancellation(self.id)
        assert self.ending is not None
        self._function.hear(self)
        return self.ending.result(self._load_output)

    def _ended(self) -> Ending:
        if self.ending is None:
            raise PlanError(f"the call {self.id} has not ended; await it, or take .result()")
        return self.ending

    @property
    def parameters(self) -> dict[str, Any]:
        parameters: dict[str, Any] = self._load_parameters(self._ended().call.parameters)
        return parameters

    @property
    def decision(self) -> dict[str, Any] | None:
        decision: dict[str, Any] | None = strict_json.copy(self._ended().call.decided)
        return decision

    def __repr__(self) -> str:
        return f"<Call {self.id!r}>"


class Function:
    """What the sync and the async kind share."""

    is_live = True
    has_unwound = False
    # When an async one last made, awaited or gave up a call, by `time.monotonic`.
    active_at = -math.inf
    _thread: int | None = None

    def __init__(self, step: FlowStep, history: History, kept: Mapping[str, list[Any]]) -> None:
        collector.watch()
        self.history = history
        self.unheard: dict[str, MadeCall] = {}
        self.is_async = step.flow.is_async
        self._step = step
        self._functions = step.functions
        self._post = step.functions.mailbox.post
        self._kept = {name: deque(values) for name, values in kept.items()}
        self._depth = len(step.lineage())
        self._variables = copy_context()
        # Those that have not been given their ending.
        self._open: dict[str, MadeCall] = {}
        self._heard: list[Ending | str] = []
        # Before a rest it went as far as its results let it. A crash may have come anywhere.
        self._is_on_old_ground = bool(history) and step.functions.restorer.had_rested

    @property
    def is_at_work(self) -> bool:
        return self.is_live and not self._functions.is_resting

    # For the turns

    def begin(self) -> None:
        raise NotImplementedError

    def deliver(self, endings: list[Ending]) -> None:
        """Once they are committed, in their stored order."""
        raise NotImplementedError

    def busy_for(self) -> float:
        """Seconds until it is worth asking again. 0 if it can go no further without a result."""
        raise NotImplementedError

    def drop(self) -> None:
        self.is_live = False

    # For the function

    def _new_call(self) -> MadeCall:
        raise NotImplementedError

    def _matched(self, call: MadeCall, ending: Ending, has_begun: bool) -> None:
        raise NotImplementedError

    def _unwind(self) -> NoReturn:
        raise NotImplementedError

    def start(self, wanted: Wanted) -> MadeCall:
        self._check(wanted)
        name = _NOT_IN_IDS.sub("_", wanted.name.strip("<>"))
        key = name, strict_json.digest(wanted.parameters if wanted.key is None else wanted.key)[:20]
        earlier = self.history.match(key)
        id = self.history.new_id(name) if earlier is None else earlier.task.id
        if earlier is None:
            self._check_room(wanted)
        if len(id) > _LONGEST_ID:
            raise LimitError(f"the id of a call to {name} is too long; nest flows less deeply")
        call = self.unheard[id] = self._open[id] = self._new_call()
        call.bind(self, id, wanted)
        self._step.called(id, name, wanted.work)
        heard, self._heard = self._heard, []
        if isinstance(wanted.work, Plan):
            self._post(partial(self._functions.observe, wanted.work.blueprint()))
        if earlier is None or earlier.ending is None:
            self._post(partial(self._step.take_call, Made(id, key, wanted, earlier is None, heard)))
        else:
            self._matched(call, earlier.ending, earlier.has_begun)
        if earlier is not None and not self.history.left:
            self._post(self._step.caught_up)
        return call

    def _check(self, wanted: Wanted) -> None:
        if not self.is_live:
            self._unwind()
        if threading.get_ident() != self._thread:
            raise PlanError(
                f"{wanted.name} was called on another thread than its flow's; "
                f"to make calls side by side, use {wanted.name}.start(...)"
            )
        if problems := self._step.journal.files.foreign(wanted.parameters, self._step.values):
            raise InputError(f"the input of {wanted.name} is not valid", problems)
        if is_definition(wanted.work) and wanted.work.options.ttl is not None:
            raise PlanError(
                f"task {wanted.name!r} has a ttl, which a flow cannot keep. Fetch again after the "
                f"approval: flow.ask(...), then {wanted.name}.with_options(ttl=None)(...), then act"
            )
        if (
            isinstance(wanted.work, Plan)
            and self._depth + wanted.work.blueprint().depth >= MAX_DEPTH
        ):
            raise LimitError(
                f"flows nest at most {MAX_DEPTH} deep, which {wanted.name} would pass; "
                "give the recursion an end, or write it as a loop"
            )

    def _check_room(self, wanted: Wanted) -> None:
        functions = self._functions
        self._step.check_room(len(functions.mailbox.messages) + 2)
        if isinstance(wanted.work, Plan) and wanted.work.name in self._step.flow_names:
            # For good, or a runaway recursion would fill each place that its failures free.
            functions.is_overrun |= len(functions.recursive) >= MOST_RECURSIVE
            if functions.is_overrun:
                raise LimitError(
                    f"a run has at most {MOST_RECURSIVE:,} recursive sub-flows under way at once; "
                    f"give the recursion an end, or call {wanted.name} in batches"
                )

    def hear(self, call: MadeCall) -> None:
        if not call.is_heard:
            call.is_heard = True
            del self.unheard[call.id]
            self._heard.append(call.id if call.is_cancelled or call.ending is None else call.ending)
            if call.ending is not None and call.ending.order > self.history.last_end:
                self._is_on_old_ground = False

    def cancel(self, call: MadeCall) -> None:
        call.is_cancelled = True
        if self.is_live:
            self.hear(call)
            self._post(partial(self._step.cancel_call, call.id))

    def call(self, wanted: Wanted) -> Any:
        raise NotImplementedError

    def first(self, calls: Sequence[Any]) -> Any:
        raise NotImplementedError

    def _earliest(self, calls: Sequence[Any]) -> Any:
        """None while none has ended. A cancelled call wins only if all are."""
        live = [call for call in calls if not call.is_cancelled]
        if not (ended := [call for call in live if call.ending is not None]):
            return None if live else calls[0]
        return min(ended, key=lambda call: call.ending.order)

    def now_ms(self) -> int:
        return self._step.now_ms()

    def keep(self, name: str, value: Any) -> Any:
        if not self.is_live:
            self._unwind()
        if kept := self._kept.get(name):
            return kept.popleft()
        if inherited := self._step.inherited.get(name):
            value = inherited.popleft()
        self._post(partial(self._step.note, {"kept": {name: value}}))
        return value

    def is_patched(self, name: str) -> bool:
        if not self.is_live:
            self._unwind()
        has_passed = self._is_on_old_ground or self.history.left
        answers, own = self._functions.patches, [not has_passed]
        # One answer for the run, whichever of its functions asks first.
        if (answer := answers.setdefault(name, own)) is own:
            self._post(partial(self._step.note, {"patched": {name: own[0]}}))
        return answer[0]

    # Its end

    def _guarded(self) -> under:
        return under(Guards(self._step.id or self._step.flow.name, flow=self))

    def _call_it(self) -> Any:
        self._thread, flow = threading.get_ident(), self._step.flow
        return flow.fn(**flow.definition.load_parameters(self._step.values))

    def _finish(self, give: Callable[[], Any]) -> None:
        """`give` returns or raises as the function did."""
        output, error = None, None
        try:
            value = give()
            if self.is_live:
                output = self._dumped(value)
        except BaseException as raised:
            error = raised.with_traceback(_from_the_function(raised.__traceback__))
        if self.is_live:
            self._post(partial(self._step.function_ended, output, error))
            self.drop()
        elif error is not None:
            # Its generators close here, where their calls are known to be a dropped function's.
            traceback.clear_frames(error.__traceback__)
        self.has_unwound = True
        self._functions.mailbox.wake()

    def _dumped(self, value: Any) -> Any:
        flow = self._step.flow
        if isinstance(value, Call) or hasattr(value, "__await__"):
            raise OutputError(
                f"flow {flow.name!r} returned a call; await it, or take its .result()"
            )
        output = flow.definition.function.hints.dump_output(value)
        strict_json.check_size(output, "the output")
        if problems := self._step.journal.files.foreign(output, self._step.values):
            raise OutputError(f"the output of flow {flow.name!r} is not valid", problems)
        return output


def _from_the_function(trace: TracebackType | None) -> TracebackType | None:
    """Without the frames that called it."""
    while trace and trace.tb_next and trace.tb_frame.f_globals.get("__package__") == __package__:
        trace = trace.tb_next
    return trace
