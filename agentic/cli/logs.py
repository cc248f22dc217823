"""The library's log on the terminal, for as long as a command lasts."""

import logging
from collections.abc import Callable

import click

from agentic.cli.output import say


class _Handler(logging.Handler):
    def __init__(self, write: Callable[[str], object]) -> None:
        super().__init__()
        self._write = write

    def emit(self, record: logging.LogRecord) -> None:
        self._write(self.format(record))


def show_log(
    logger: logging.Logger, write: Callable[[str], object], form: str = "%(message)s"
) -> None:
    handler, level, propagates = _Handler(write), logger.level, logger.propagate
    handler.setFormatter(logging.Formatter(form, "%Y-%m-%d %H:%M:%S"))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False

    @click.get_current_context().call_on_close
    def restore() -> None:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagates


def print_log(logger: logging.Logger) -> None:
    """On stdout, with times."""
    show_log(logger, lambda text: say(*text.split("\n")), "%(asctime)s %(message)s")
