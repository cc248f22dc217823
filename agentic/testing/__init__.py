"""For the tests of your own plans. It needs no test framework."""

from agentic.testing.clock import VirtualClock
from agentic.testing.context import FakeContext
from agentic.testing.person import (
    ScriptedPerson,
    ScriptError,
    answer,
    approve,
    leave,
    reject,
    retry,
    skip,
)
from agentic.testing.recorder import Recorded, Recorder
from agentic.testing.replacing import replace_step
from agentic.testing.replaying import check_replay

__all__ = [
    "FakeContext",
    "Recorded",
    "Recorder",
    "ScriptError",
    "ScriptedPerson",
    "VirtualClock",
    "answer",
    "approve",
    "check_replay",
    "leave",
    "reject",
    "replace_step",
    "retry",
    "skip",
]
