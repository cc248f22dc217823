"""The worker processes, and the faults that befall them."""

import multiprocessing
import os
import random
import signal
import threading
from collections.abc import Callable
from ctypes import c_int
from functools import partial
from multiprocessing.process import BaseProcess
from typing import Any

from soak import schedules
from soak.scene import Scene
from tests.postgres.server import Server

LEASE_SECONDS = 2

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
    def __init__(self, scene: Scene, size: int, server: Server | None) -> None:
        self.scene = scene
        self.server = server
        self._in_flight = [shared_number() for _ in range(size)]
        self._workers = [start(schedules.work, scene, number) for number in self._in_flight]
        self._thaws: dict[int, threading.Timer] = {}

    def awake(self) -> list[int]:
        """The workers that are not frozen. If only one is left, it first waits for another."""
        self._thaws = {index: thaw for index, thaw in self._thaws.items() if thaw.is_alive()}
        if self._thaws and len(self._thaws) >= len(self._workers) - 1:
            self._thaws.pop(next(iter(self._thaws))).join()
        return [index for index in range(len(self._workers)) if index not in self._thaws]

    def in_flight(self) -> int:
        return sum(self._in_flight[index].value for index in self.awake())

    def busiest(self) -> int:
        return max(self.awake(), key=lambda index: self._in_flight[index].value)

    def replace(self, index: int) -> int:
        """`kill -9` a worker and start another. Gives how many runs it was driving."""
        self._kill(self._workers[index])
        in_flight = self._in_flight[index]
        runs, in_flight.value = in_flight.value, 0
        self._workers[index] = start(schedules.work, self.scene, in_flight)
        return runs

    def suspend(self, index: int, seconds: float) -> int:
        """SIGSTOP a worker, and SIGCONT it later. Gives how many runs it was driving."""
        pid = self._workers[index].pid
        os.kill(pid, signal.SIGSTOP)
        self._thaws[index] = threading.Timer(seconds, os.kill, (pid, signal.SIGCONT))
        self._thaws[index].start()
        return self._in_flight[index].value

    def wait_for_thaws(self) -> None:
        for thaw in self._thaws.values():
            thaw.join()

    def close(self) -> None:
        self.wait_for_thaws()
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
    return fleet.replace(chance.choice(fleet.awake()))


def freeze(fleet: Fleet, chance: random.Random) -> int:
    """Long enough for others to take its runs, ask a person, and act on the answer."""
    return fleet.suspend(fleet.busiest(), LEASE_SECONDS * chance.uniform(1.2, 2))


def disconnect(fleet: Fleet, chance: random.Random) -> int:
    runs = fleet.in_flight()
    return runs if fleet.server.drop_connections() else 0


def restart(fleet: Fleet, chance: random.Random, mode: str = "fast") -> int:
    runs = fleet.in_flight()
    fleet.server.restart(mode)
    return runs


# Each does its harm once, and gives how many runs in flight it hit.
FAULTS: dict[str, Callable[[Fleet, random.Random], int]] = {
    "kill": kill,
    "freeze": freeze,
    "disconnect": disconnect,
    "restart": restart,
    "crash": partial(restart, mode="immediate"),
}
