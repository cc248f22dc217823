"""The worker processes, and the faults that befall them."""

import multiprocessing
import random
from collections.abc import Callable
from ctypes import c_int
from multiprocessing.process import BaseProcess
from typing import Any

from soak import actors
from soak.scene import Scene

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["soak.preload"])


def start(target: Callable[..., None], *args: Any) -> BaseProcess:
    process = PROCESSES.Process(target=target, args=args, daemon=True)
    process.start()
    return process


def shared_number() -> c_int:
    """Without a lock, which a killed process could take with it."""
    return PROCESSES.RawValue(c_int, 0)


class Fleet:
    def __init__(self, scene: Scene, size: int) -> None:
        self.scene = scene
        self.size = size
        self._in_flight = [shared_number() for _ in range(size)]
        self._workers = [start(actors.work, scene, number) for number in self._in_flight]

    def replace(self, index: int) -> int:
        """`kill -9` a worker and start another. Gives how many runs it was driving."""
        self._kill(self._workers[index])
        in_flight = self._in_flight[index]
        runs, in_flight.value = in_flight.value, 0
        self._workers[index] = start(actors.work, self.scene, in_flight)
        return runs

    def close(self) -> None:
        for worker in self._workers:
            self._kill(worker)

    def _kill(self, worker: BaseProcess) -> None:
        if not worker.is_alive():
            error = f"ended by itself, with {worker.exitcode}"
            self.scene.note("errors", who="worker", pid=worker.pid, error=error)
        worker.kill()
        worker.join()
        worker.close()


def kill(fleet: Fleet, chance: random.Random) -> int:
    return fleet.replace(chance.randrange(fleet.size))


# Each does its harm once, and gives how many runs in flight it hit.
FAULTS: dict[str, Callable[[Fleet, random.Random], int]] = {"kill": kill}
