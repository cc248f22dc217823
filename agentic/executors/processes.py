"""`ProcessExecutor`: each task has a process to itself, which can be killed."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Pipe
from pathlib import Path
from queue import SimpleQueue
from weakref import WeakSet

from agentic.arguments import is_count
from agentic.errors import InputError
from agentic.executors.jobs import Job, JobExecutor
from agentic.posix import at_fork, require_posix

# A thread in the child would not do: a task can hold the GIL for as long as it likes.
_GUARD = ["/bin/sh", "-c", "read line; kill -s KILL 0"]
_BOOT = "import sys; sys.path += sys.argv[2:]; from agentic.executors.child import serve; serve()"
_ALIVE_SECONDS = 0.2
_EXIT_SECONDS = 1.0


class ProcessExecutor(JobExecutor):
    """Calls tasks' functions in other processes, where a timeout can kill them.

    Up to `max_workers` processes (default: one for each core), started on demand and reused.
    """

    def __init__(self, max_workers: int | None = None) -> None:
        require_posix("ProcessExecutor", "threads or DaskExecutor")
        if max_workers is not None and not is_count(max_workers):
            raise InputError(f"max_workers must be 1 or more, not {max_workers!r}")
        super().__init__()
        self._most = max_workers or os.cpu_count() or 1
        self._queue: SimpleQueue[Job | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def _dispatch(self, job: Job) -> None:
        self._queue.put(job)
        if len(self._threads) < min(self._most, len(self._open)):
            thread = threading.Thread(target=self._serve, name="agentic-process", daemon=True)
            thread.start()
            self._threads.append(thread)

    def _serve(self) -> None:
        child: _Child | None = None
        while (job := self._queue.get()) is not None:
            # An idle process may have been killed, through no fault of this job.
            for is_last_try in (False, True):
                if job.done():
                    break
                try:
                    child = child or _Child()
                except OSError as error:
                    job.lose(f"no process could be started: {error}")
                    break
                if not child.run(job):
                    status, child = child.end(), None
                    if job.has_started or is_last_try:
                        job.lose(f"its process ended with status {status}")
            del job
        self._queue.put(None)
        if child is not None:
            child.end(patience=_EXIT_SECONDS)

    def _close(self, wait: bool) -> None:
        self._queue.put(None)
        for thread in self._threads if wait else ():
            thread.join()


class _Child:
    """A fresh interpreter in a process group of its own, which the terminal's Ctrl-C misses.

    The group's leader is a guard that kills the group when our end of its pipe closes.
    """

    def __init__(self) -> None:
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
        self._pipe, theirs = Pipe()
        self._sending, self._killing = threading.Lock(), threading.Lock()
        self._job: Job | None = None
        self._is_killed = False
        _children.add(self)
        library = str(Path(__file__).parents[2])
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _BOOT, str(theirs.fileno()), library],
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    process_group=self._guard.pid,
                )
            except OSError:
                self._guard.communicate()
                raise

    def run(self, job: Job) -> bool:
        """Gives whether this process can take another job."""
        self._job, job.stop = job, lambda: self._kill(job)
        try:
            self._send(b"J", pickle.dumps((job.payload, sys.path, os.environ.copy(), Path.cwd())))
            while (message := self._receive())[:1] != b"R":
                job.hear(message[1:], lambda reply: self._send(b"M", reply))
        except (EOFError, OSError):
            return False
        finally:
            with self._killing:
                self._job = None
        job.finish(message[1:])
        return not self._is_killed

    def _send(self, kind: bytes, message: bytes) -> None:
        with self._sending, suppress(OSError):  # `_receive` finds out
            self._pipe.send_bytes(kind + message)

    def _receive(self) -> bytes:
        # A process that the task forked can keep the pipe open after the task's own has died.
        while not self._pipe.poll(_ALIVE_SECONDS):
            if self._process.poll() is not None and not self._pipe.poll():
                raise EOFError
        return self._pipe.recv_bytes()

    def _kill(self, job: Job | None) -> None:
        with self._killing:
            if self._job is job and not self._is_killed:
                self._is_killed = True
                with suppress(ProcessLookupError, PermissionError):  # only zombies are left
                    os.killpg(self._guard.pid, signal.SIGKILL)
                self._process.kill()  # it may have left the group

    def end(self, patience: float = 0) -> int:
        with self._sending:
            self._pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        self._kill(None)
        self._guard.communicate()
        return self._process.wait()

    def disown(self) -> None:
        if self._guard.stdin is not None:
            self._guard.stdin.close()


def _disown_children() -> None:
    """A fork of this process must not keep them alive."""
    for child in _children:
        child.disown()


_children: WeakSet[_Child] = WeakSet()
at_fork(after_in_child=_disown_children)
