"""The table of legal moves. No plan can ask for another move, so this test goes inside."""

from itertools import permutations

import pytest

from agentic import AgenticError, TaskStatus
from agentic.journal.entries import TaskEntry
from agentic.journal.writer import Journal
from agentic.stores import MemoryStore
from agentic.tasks.state import TaskState

# By the status moved to: those that it may be reached from.
SOURCES = {
    "pending": "cancelled waiting retrying failed skipped completed",
    "waiting": "pending in_progress verifying retrying failed",
    "in_progress": "pending waiting retrying",
    "verifying": "in_progress",
    "retrying": "in_progress verifying failed",
    "completed": "pending waiting in_progress verifying",
    "failed": "pending waiting in_progress verifying retrying",
    "skipped": "pending waiting retrying",
    "rejected": "waiting",
    "cancelled": "pending waiting in_progress verifying retrying",
}


def test_a_task_makes_the_legal_moves_and_no_other():
    for old, new in permutations(TaskStatus, 2):
        journal = Journal(MemoryStore(), "r")
        task = TaskState("t", journal.state)
        task.status = old
        move = TaskEntry(task, {"status": str(new)})
        if old in SOURCES[new].split():
            journal.stage(move)
            assert task.status == new
        else:
            with pytest.raises(AgenticError, match=f"cannot go from {old} to {new}"):
                journal.stage(move)
            assert task.status == old
