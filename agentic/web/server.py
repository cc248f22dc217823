"""Serving the app on a socket until Ctrl-C or SIGTERM."""

from __future__ import annotations

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from agentic.engine import interrupts
from agentic.errors import InputError

_GRACE_SECONDS = 3


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals go through `interrupts`, so that a worker hears them too."""
        yield


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host} port {port}: {error.strerror}; --port 0 picks a free one"
        ) from None


def serve(app: FastAPI, listener: socket.socket, on_ready: Callable[[], object]) -> None:
    config = uvicorn.Config(
        app,
        # An access log would hold the token of each link.
        access_log=False,
        log_level="warning",
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = _Server(config)

    def stop() -> None:
        app.state.stopping.set()
        server.should_exit = True

    with interrupts.deferred(stop):
        on_ready()
        server.run([listener])
