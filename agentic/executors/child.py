"""The main loop of a `ProcessExecutor`'s process."""

from __future__ import annotations

import os
import pickle
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue

from agentic.executors.connection import DriverConnection, perform


def serve() -> None:
    pipe = Connection(int(sys.argv[1]))
    os.set_inheritable(pipe.fileno(), False)
    jobs: SimpleQueue[tuple[bytes, DriverConnection] | None] = SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, OSError):
            while message := pipe.recv_bytes():
                if message[:1] == b"J":
                    driver = DriverConnection(lambda sent: pipe.send_bytes(b"M" + sent))
                    jobs.put((message[1:], driver))
                else:
                    driver.hear(message[1:])
        jobs.put(None)

    threading.Thread(target=listen, daemon=True).start()
    while (job := jobs.get()) is not None:
        payload, sys.path[:], environment, directory = pickle.loads(job[0])
        if environment != os.environ:
            os.environ.clear()
            os.environ.update(environment)
        os.chdir(directory)
        result = perform(payload, job[1])
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):  # the task may have closed it
                stream.flush()
        pipe.send_bytes(b"R" + result)
