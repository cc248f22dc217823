"""How a run's records and tasks are named."""

import re

from agentic.errors import InputError

RUN_INPUTS = "run:inputs"
RUN_UPGRADE = "run:upgrade"
RUN_OUTLINE = "run:outline"
RUN_CONTEXT = "run:context"
RUN_STATUS = "run:status"
RUN_BUDGET = "run:budget"
RUN_QUOTAS = "run:quotas"
RUN_FORKED = "run:forked"
RUN_FLOW = "run:flow"
RUN_RESULT = "run:result"
RUN_UNDO = "run:undo"
RUN_PRUNED = "run:pruned"
RUN_RESTORED = "run:restored"
RUN_MOVED = "copy:moved"
TASK = "task:"
LATE = "late:"
REFUSED = "refused:"
EVENT = "event:"
# After the id of a task, it makes that of its undo.
UNDO = "~undo"
# The plan of a planner's drafting runs, and the step that all the steps of a drafted plan follow.
PLANNER, PLANNER_GATE = "planner", "_approval"
PLANNER_GATE_EVENT = f'{EVENT}["{PLANNER_GATE}"]'

_LONGEST_RUN_ID = 200
_LONGEST_KEY = 500
_MEMBER_PART = re.compile(r"\[.*?\](?=[/#]|(?:~undo)?\Z)|#\d+", re.DOTALL)


def check_run_id(run_id: object) -> str:
    if not (
        isinstance(run_id, str) and 0 < len(run_id) <= _LONGEST_RUN_ID and run_id.isprintable()
    ):
        raise InputError(
            f"a run id must be text of 1 to {_LONGEST_RUN_ID} printable characters, "
            'such as "refund-A-17"'
        )
    return run_id


def side_trace(run_id: str) -> str:
    """For what outlasts the run. With a tab, no run can have this name."""
    return f"family\t{run_id}"


def stream_trace(run_id: str) -> str:
    """For what the run's tasks emit. It comes and goes with the run."""
    return f"stream\t{run_id}"


def order_line(key: str) -> str:
    """The runs with this order key that have not ended. A transaction on it guards their turn."""
    return f"order\t{key}"


def quota_line(tag: str) -> str:
    return f"quota\t{tag}"


def item_id(step_id: str, key: object) -> str:
    text = str(key)
    if len(text) > _LONGEST_KEY or "\0" in text:
        raise InputError(f"a key must have at most {_LONGEST_KEY} characters, and no NUL")
    # Left as they are, these would read as the end of the key.
    return f"{step_id}[{text.replace(']/', '%5D/').replace(']#', '%5D#')}]"


def step_path(task_id: str) -> str:
    """The step that a task belongs to: `deploy[eu]/probe#2` gives `deploy/probe`."""
    return _MEMBER_PART.sub("", task_id)


def scope_of(task_id: str) -> str:
    """What a task's id shares with its siblings': `deploy[eu]/probe#2` gives `deploy[eu]/`."""
    masked = _MEMBER_PART.sub(lambda part: "_" * len(part[0]), task_id)
    return task_id[: masked.rfind("/") + 1]


def group_of(task_id: str) -> str:
    """The group that a task is a member of: `deploy[eu]/probe#2` gives `deploy[eu]/probe`."""
    for part in _MEMBER_PART.finditer(task_id):
        if part.end() == len(task_id):
            return task_id[: part.start()]
    return scope_of(task_id)[:-1]
