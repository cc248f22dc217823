"""`Terms`: the options of the queue that a run was created with. They never change."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from agentic.arguments import is_name
from agentic.durations import as_seconds, is_seconds
from agentic.errors import InputError
from agentic.tasks.options import PRIORITIES

_LONGEST_KEY, _LONGEST_NAME, _LONGEST_VALUE, _MOST_LABELS = 200, 100, 300, 50
_LATEST_MS = 253_402_300_799_000  # The end of the year 9999


class Terms(NamedTuple):
    priority: str = "normal"
    not_before_ms: int | None = None
    order_key: str | None = None
    labels: dict[str, str] | None = None
    deadline_ms: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """Without the defaults."""
        return {k: v for k, v in self._asdict().items() if v != self._field_defaults[k]}

    def for_row(self) -> tuple[int, str | None, str | None]:
        labels = json.dumps(self.labels, ensure_ascii=False) if self.labels else None
        return PRIORITIES.index(self.priority), self.order_key, labels

    def is_overdue(self, now_ms: int) -> bool:
        return self.deadline_ms is not None and self.deadline_ms <= now_ms

    def by_deadline(self, due_ms: int | None) -> int | None:
        """Whichever comes first."""
        if due_ms is None or self.deadline_ms is None:
            return self.deadline_ms if due_ms is None else due_ms
        return min(due_ms, self.deadline_ms)

    def due_ms(self, queued_ms: int) -> int:
        """When a worker should first look at the queued run."""
        return max(queued_ms, self.by_deadline(self.not_before_ms or 0) or 0)


class GivenTerms:
    """The caller's options, checked before the store is touched. Delays count from `at`."""

    def __init__(
        self,
        priority: str = "normal",
        not_before: Any = None,
        order_key: str | None = None,
        labels: Mapping[str, str] | None = None,
        deadline: Any = None,
    ) -> None:
        if priority not in PRIORITIES:
            raise InputError(f'priority must be "high", "normal" or "low", not {priority!r}')
        if order_key is not None and not is_name(order_key, _LONGEST_KEY):
            raise InputError(
                f"order_key must be text of 1 to {_LONGEST_KEY} printable characters, "
                'such as "customer-17"'
            )
        self._delay, self._deadline, time_ms = as_seconds(not_before), as_seconds(deadline), None
        if isinstance(not_before, datetime) and not_before.utcoffset() is not None:
            self._delay = None
            time_ms = min(max(0, math.ceil(round(not_before.timestamp() * 1000, 3))), _LATEST_MS)
        if not (self._delay is None or is_seconds(self._delay)):
            raise InputError(
                "not_before must be a datetime with a zone, or a delay of 0 seconds or more, "
                f"not {not_before!r}"
            )
        if not (deadline is None or is_seconds(self._deadline)):
            raise InputError(f"deadline must be seconds from now, or a timedelta, not {deadline!r}")
        labels = None if labels is None else checked_labels(labels) or None
        self._terms = Terms("".join(priority), time_ms, order_key and "".join(order_key), labels)

    def at(self, now_ms: int) -> Terms:
        terms = self._terms
        if self._delay is not None:
            terms = terms._replace(not_before_ms=now_ms + round(self._delay * 1000))
        if self._deadline is not None:
            terms = terms._replace(deadline_ms=now_ms + round(self._deadline * 1000))
        return terms


def checked_labels(labels: object) -> dict[str, str]:
    if not isinstance(labels, Mapping) or len(labels) > _MOST_LABELS:
        raise InputError(
            f'labels must be a dict of at most {_MOST_LABELS} texts, such as {{"customer": "c-17"}}'
        )
    for name, value in labels.items():
        if not is_name(name, _LONGEST_NAME) or "=" in name:
            raise InputError(
                f"a label's name must be text of 1 to {_LONGEST_NAME} printable characters "
                f"without =, not {name!r:.120}"
            )
        if not (value == "" or is_name(value, _LONGEST_VALUE)):
            raise InputError(
                f"the label {name!r} must be text of at most {_LONGEST_VALUE} printable "
                f"characters, not {value!r:.120}"
            )
    # Not `str()`, which gives the name of an enum's member.
    return {"".join(name): "".join(value) for name, value in sorted(labels.items())}


def labels_from(pairs: Iterable[str]) -> dict[str, str]:
    """From texts such as `customer=c-17`."""
    labels: dict[str, str] = {}
    for name, is_pair, value in (pair.partition("=") for pair in pairs):
        if not is_pair:
            raise InputError(f"write the label {name!r} with its text, as in customer=c-17")
        if labels.setdefault(name, value) != value:
            raise InputError(f"the label {name!r} is given twice, but a run has one text for it")
    return labels
