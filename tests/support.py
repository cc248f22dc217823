"""Small things that many tests need."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from agentic import Plan


def inc(n: int) -> int:
    return n + 1


def echo(value):
    return value


def boom():
    raise RuntimeError("boom")


def single(fn, /, **parameters):
    """A plan whose one step is "t"."""
    plan = Plan("single")
    plan.add("t", fn, **parameters)
    return plan


def statuses(result):
    return {id: str(task.status) for id, task in result.tasks.items()}


def failure_of(plan, task_id="t", **options):
    return plan.run(check=False, **options).tasks[task_id].failure


class Calls(list):
    """Makes functions that note each call."""

    def of(self, name, result=None):
        def fn(**parameters):
            self.append(name)
            if isinstance(result, BaseException):
                raise result
            return result(**parameters) if callable(result) else result

        return fn


class Log(list):
    """An observer that notes each event as `(task id, "old>new" or the event's type)`."""

    def update(self, event_type, task, *args):
        self.append((task.id, ">".join(args) if event_type == "status_change" else event_type))

    def of(self, task_id):
        return [event for id, event in self if id == task_id]


def until(condition, seconds=30):
    """Wait for another thread or process. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return value


def python_path(*folders):
    """The PYTHONPATH for a test's processes."""
    return os.pathsep.join(map(str, [*folders, Path(__file__).with_name("startup")]))


def script(folder, source, name="script.py"):
    path = folder / name
    path.write_text(textwrap.dedent(source))
    return [sys.executable, str(path)]


def run_script(command, *args, **options):
    return subprocess.run([*command, *args], capture_output=True, text=True, timeout=60, **options)
