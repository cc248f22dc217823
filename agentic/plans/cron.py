"""The instants that a cron expression gives in a time zone, in milliseconds since 1970."""

from __future__ import annotations

import re
from bisect import bisect_left, insort
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import takewhile
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError
from cronsim.cronsim import SYMBOLIC_DAYS, SYMBOLIC_MONTHS

from agentic.clock import as_datetime, as_ms
from agentic.errors import PlanError
from agentic.text import suggest

MINUTE_MS = 60_000
_FIELDS = 'five fields (minute, hour, day, month, weekday), as in "30 2 * * *"'
_SIZES = {"minute": 60, "hour": 24, "day": 31, "month": 12, "weekday": 7}
_NUMBERS = {
    name: str(number)
    for names, start in ((SYMBOLIC_DAYS, 0), (SYMBOLIC_MONTHS, 1))
    for number, name in enumerate(names, start)
}
# How far cronsim itself looks.
_HORIZON_YEARS = 50


class Cron:
    """cronsim gives the local times, and its rule for clock changes is applied to them here.

    Given a zone, cronsim's answer near a change depends on the moment that it starts from.
    """

    def __init__(self, expression: str, tz: str) -> None:
        if not isinstance(expression, str) or len(fields := expression.upper().split()) != 5:
            raise PlanError(f"{expression!r} is no cron expression; it takes {_FIELDS}")
        self.expression = " ".join(fields)
        self.tz = tz
        self.zone = _zone(tz)
        self._keeps_pace = fields[0].startswith("*") or fields[1].startswith("*")

    def require_fires(self, after_ms: int) -> None:
        self._refuse_misleading()
        try:
            fires = next(self.after(after_ms), None) is not None
        except (CronSimError, ValueError, TypeError) as error:
            raise PlanError(
                f"the cron expression {self.expression!r} can never fire: {str(error).lower()}. "
                f"It takes {_FIELDS}"
            ) from None
        if not fires:
            raise PlanError(
                f"the cron expression {self.expression!r} never fires in {self.tz}: "
                "no day has all that it asks for; check its day, month and weekday"
            )

    def _refuse_misleading(self) -> None:
        """What cronsim would take for something else, or refuse with no word of the fix."""
        for field, (unit, size) in zip(self.expression.split(), _SIZES.items(), strict=True):
            for term in field.split(","):
                span, _, step = term.partition("/")
                if re.fullmatch("[0-9]{1,9}", step) and (int(step) > size or span in ("L", "LW")):
                    raise PlanError(
                        f"{term!r} in {self.expression!r} would not fire every {step} {unit}s: a "
                        "step counts only within its field, and then starts over. List the "
                        "times, in several schedules if need be"
                    )
                first, _, last = (_NUMBERS.get(part, part) for part in span.partition("-"))
                if re.fullmatch("[0-9]{1,2}-[0-9]{1,2}", f"{first}-{last}") and int(first) > int(
                    last
                ):
                    raise PlanError(
                        f"the range {span!r} in {self.expression!r} runs backwards; write it as "
                        "two, as in 22-23,0-2. At a range's end, Sunday is 7"
                    )

    def local(self, ms: int) -> datetime:
        return as_datetime(ms).astimezone(self.zone)

    def after(self, ms: int) -> Iterator[int]:
        """Strictly increasing, and the same whatever `ms` is."""
        start = self.local(ms)
        # In the first pass of a repeated hour, earlier local times are still to come.
        repeat_ms = as_ms(start.replace(fold=1)) - as_ms(start)
        wall = start.replace(tzinfo=None) - timedelta(milliseconds=repeat_ms)
        ahead: list[int] = []
        year = wall.year
        for time in CronSim(self.expression, wall):
            if not (instants := self._instants(time)):
                if time.year > year + _HORIZON_YEARS:
                    return
                continue
            year = time.year
            for instant in instants:
                insort(ahead, instant)
            while ahead and ahead[0] <= instants[0]:
                if (instant := ahead.pop(0)) > ms:
                    yield (ms := instant)

    def between(self, after_ms: int, last_ms: int) -> Iterator[int]:
        return takewhile(lambda ms: ms <= last_ms, self.after(after_ms))

    def newest(self, limit: int, after_ms: int, last_ms: int) -> list[int]:
        """The last so many of `between`, at no cost by how many came before them."""
        span = limit * MINUTE_MS
        while True:
            start_ms = max(after_ms, last_ms - span)
            found = deque(self.between(start_ms, last_ms), limit)
            if len(found) == limit or start_ms == after_ms:
                return list(found)
            span *= 4

    def _instants(self, time: datetime) -> list[int]:
        first, second = (as_ms(time.replace(tzinfo=self.zone, fold=fold)) for fold in (0, 1))
        if first > second:  # The clocks jump over it.
            return [] if self._keeps_pace else [self._end_of_gap(second, first)]
        return [first, second] if self._keeps_pace and first < second else [first]

    def _end_of_gap(self, before_ms: int, after_ms: int) -> int:
        offset = self.local(after_ms).utcoffset()
        minutes = range(before_ms, after_ms, MINUTE_MS)
        first = bisect_left(minutes, True, key=lambda ms: self.local(ms).utcoffset() == offset)
        return before_ms + first * MINUTE_MS


def _zone(tz: str) -> tzinfo:
    if tz == "UTC":
        return UTC
    try:
        # Workers on two hosts would disagree about "localtime".
        if isinstance(tz, str) and tz != "localtime":
            return ZoneInfo(tz)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        pass
    known = sorted(available_timezones() - {"localtime"})
    fix = suggest(str(tz), known) if known else "this system lists none, so pip install tzdata"
    fix = fix if fix.endswith(("?", "tzdata")) else 'give a name such as "Europe/Paris"'
    raise PlanError(f"there is no time zone {tz!r}; {fix}")
