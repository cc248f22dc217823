"""Tells when the garbage collector is what runs some code.

What a dropped flow leaves in a cycle is finalised later, on any thread, where a call to a task
would be a plain call, or a call of whichever flow happens to be running there.
"""

from __future__ import annotations

import gc
import sys
import traceback
from collections import OrderedDict
from typing import Any

# The last key is the collector's phase. A callback in Python would swallow a Ctrl-C.
_phases = OrderedDict.fromkeys(("start", "stop"))
_COLLECTING = OrderedDict.fromkeys(("stop", "start"))
_note_phase: Any = _phases.move_to_end


def watch() -> None:
    if _note_phase not in gc.callbacks:
        gc.callbacks.append(_note_phase)


def is_finalising(*, is_in_flow: bool) -> bool:
    """Always False until `watch` has been called."""
    error = sys.exception()
    while error is not None and not isinstance(error, GeneratorExit):
        error = error.__context__
    if _phases == _COLLECTING:
        # The collector may be at work on another thread.
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        return error is not None or any(frame.f_code.co_name == "__del__" for frame in frames)
    return error is not None and not is_in_flow and _closes_async_generator()


def _closes_async_generator() -> bool:
    """The collector leaves that to a task of asyncio's."""
    asyncio = sys.modules.get("asyncio")
    if asyncio is None or _note_phase not in gc.callbacks:
        return False
    try:
        task = asyncio.current_task()
    except RuntimeError:
        return False
    return task is not None and type(task.get_coro()).__name__ == "async_generator_athrow"
