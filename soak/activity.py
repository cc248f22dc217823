"""What a worker is doing, where a person can see it, as in its log or a dump of its threads."""

import os
import re
import time
from pathlib import Path
from uuid import uuid4

from agentic import Request
from soak.scene import Scene


def _folder(scene: Scene, pid: int) -> Path:
    return scene.folder / "workers" / str(pid)


class Activity:
    """An empty file for each run that this process drives, and each call that it has pending."""

    def __init__(self, scene: Scene) -> None:
        self._folder = _folder(scene, os.getpid())
        self._folder.mkdir(parents=True, exist_ok=True)

    def of_run(self, run_id: str) -> Path:
        return self._folder / run_id

    def of_new_call(self) -> Path:
        return self._folder / f"{uuid4().hex}.call"


def _lives(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def has_ended(scene: Scene, request: Request) -> bool:
    """Whether the process that an `unknown` request's question names is gone or has moved on."""
    pid = int(re.search(r"process (\d+) on ", request.question)[1])
    folder = _folder(scene, pid)
    if _lives(pid) and (folder / request.run_id).exists():
        return False
    # It has let go of the run, but a call that it abandoned may go on for a moment.
    for call in list(folder.glob("*.call")):
        while _lives(pid) and call.exists():
            time.sleep(0.01)
    return True
