"""How a step stands, in words."""

from collections.abc import Mapping
from typing import Any

_WORDS = {"pending": "not started", "in_progress": "running"}


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{n:,} {_WORDS.get(status, status)}" for status, n in counts.items())


def items_done(items: Mapping[str, int]) -> str:
    others = {s: n for s, n in items.items() if s not in ("completed", "pending", "in_progress")}
    done = f"{items.get('completed', 0):,} of {sum(items.values()):,} items done"
    return f"{done}, {tally(others)}" if others else done


def status_of(step: Mapping[str, Any]) -> str:
    status: str = step["status"]
    if status == "pending" and "completed" in step.get("counts", ()):
        return "partly done"
    return "failed, tolerated" if step["is_tolerated"] else _WORDS.get(status, status)


def state_of(step: Mapping[str, Any]) -> str:
    """For its box in the graph."""
    if not (items := step["items"]):
        return status_of(step)
    return f"{status_of(step)}: {items.get('completed', 0):,}/{sum(items.values()):,} done"


def detail_of(step: Mapping[str, Any]) -> str:
    """What its status leaves out."""
    if step["items"]:
        return items_done(step["items"])
    if step["total"] > 1:
        return f"tasks: {tally(step['counts'])}"
    if not step["total"] and step["status"] == "completed":
        return "no items" if "each" in step["layers"] else ""
    return f"{step['attempts']} attempts" if step["attempts"] > 1 else ""


def seconds_of(work: list[list[Any]], now_ms: int) -> float:
    return float(sum(max(0, (end or now_ms) - start) for start, end in work)) / 1000


def reported(progress: Mapping[str, Any]) -> str:
    numbers = (progress["done"], progress["total"])
    return " of ".join(f"{n:,.2f}".rstrip("0").rstrip(".") for n in numbers if n is not None)
