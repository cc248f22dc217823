"""A worker's own messages."""

import logging

from agentic.errors import AgenticError
from agentic.text import printable

logger = logging.getLogger("agentic.worker")


def cause_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def log(
    level: int, event_type: str, run_id: str | None, news: str, error: BaseException | None = None
) -> None:
    line = printable(news if run_id is None else f"[{run_id}] {news}")
    unexpected = None if isinstance(error, AgenticError) else error
    logger.log(level, line, exc_info=unexpected, extra={"event_type": event_type, "run_id": run_id})
