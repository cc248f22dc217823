"""Finds, by content, what a change's values repeat of the run's earlier records, and links to it.

Hashes only suggest where to look: every match is compared in full.
"""

from __future__ import annotations

import json
import marshal
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from agentic import strict_json
from agentic.inputs import traits
from agentic.journal import links
from agentic.journal.links import SHARED, Payload, Stored
from agentic.strict_json import Path

# In bytes. A smaller value, or part of one, is stored as it is.
_SMALLEST_VALUE = 400
_SMALLEST_PART = 200
# A reader of one value follows a chain of one record for so many of its bytes, and a few more.
# Past that the value is stored afresh, which adds as many bytes to each record on average.
_BYTES_A_RECORD = 128
_FREE_DEPTH = 16
# With so few items, each links to where it was first stored.
_FEW_ITEMS = 8
# And so with a dict that is rather a record's fields than a collection.
_FEW_ENTRIES = 24
_ANCHORS = 16
_CANDIDATES = 4
_PROBE = 64
# The latest texts are kept joined: joining one takes a step for each round that made it.
_JOINED = 8
# After a resume, how many of the latest records with links are looked in.
_RECALLED = 64
_SUBCLASSED = b"\0"
_FIELDS: tuple[Path, ...] = (("parameters",), ("output",), ("request", "parameters"), ("inputs",))


class _Place(NamedTuple):
    record: Stored
    path: Path


class _Run(NamedTuple):
    """The items from `start` to `stop` are those of `place` from `there` on."""

    start: int
    stop: int
    place: _Place
    there: int


def _exact(value: Any) -> bytes:
    """Unlike `==`, it tells 1 from 1.0 and True, and one order of keys from another."""
    try:
        return marshal.dumps(value, 2)
    except ValueError:
        return _SUBCLASSED + marshal.dumps((strict_json.dumps(value), traits.traits_of(value)), 2)


def _as_read(value: Any) -> Any:
    """A secret's reference, for one, must not turn up as such in another value."""
    return traits.given_traits(json.loads(strict_json.dumps(value)), traits.traits_of(value))


class Packer:
    def __init__(self, earlier: Mapping[str, Stored]) -> None:
        self._earlier: Mapping[str, Stored] | None = earlier
        self._parts: dict[int, _Place] = {}
        # By the hash of an item, or of a text's beginning: the latest places, with its position.
        self._anchors: dict[int, tuple[tuple[_Place, int], ...]] = {}
        self._texts: dict[_Place, str] = {}
        # Of the value that is being packed.
        self._record = Stored()
        self._links: list[Any] = []
        self._own_texts: dict[str, Path] = {}
        self._depth = self._most_depth = 0

    def pack(self, payload: Payload, record: Stored | None = None) -> tuple[Payload, Stored | None]:
        """What to store. If a value is large, also the record, which must be kept once stored."""
        found: list[Any] | None = None
        for path in _FIELDS:
            if not payload.get(str(path[0])):
                continue
            if len(exact := _exact(value := links.at(payload, path))) < _SMALLEST_VALUE:
                continue
            if exact.startswith(_SUBCLASSED):
                exact = _exact(value := _as_read(value))
            if found is None:
                self._recall()
                self._record = record or Stored()
                self._links = found = []
            payload = _with(payload, path, self._value(value, exact, path))
        return (payload, None) if found is None else ({**payload, SHARED: found}, self._record)

    def _recall(self) -> None:
        """Learn what the run held before this driver took it up."""
        if self._earlier is not None:
            earlier, self._earlier = list(self._earlier.values()), None
            for age, record in zip(range(len(earlier), 0, -1), earlier, strict=True):
                if age <= _RECALLED or not record.depth:
                    self.learn(record)

    def learn(self, record: Stored) -> None:
        if self._earlier is None:
            self.pack(record.read(), record)

    def _may_link(self, place: _Place) -> bool:
        """A record that the kernel refused has no id."""
        record = place.record
        return bool(record.id) and record is not self._record and record.depth < self._most_depth

    def _read(self, place: _Place) -> Any:
        return self._texts.get(place) or place.record.read(*place.path)

    def _holds(self, place: _Place, value: Any, exact: bytes) -> bool:
        return (held := self._read(place)) is value or _exact(held) == exact

    def _link(self, place: _Place) -> list[Any]:
        self._depth = max(self._depth, place.record.depth + 1)
        return [place.record.id, list(place.path)]

    def _value(self, value: Any, exact: bytes, path: Path) -> Any:
        self._depth, self._most_depth = 0, _FREE_DEPTH + len(exact) // _BYTES_A_RECORD
        self._own_texts = {}
        count, stored = len(self._links), self._part(value, exact, path, path)
        if self._depth < self._most_depth:
            return stored
        # The next value like it could not link to this one, so begin a new chain.
        del self._links[count:]
        self._most_depth, self._own_texts = _FREE_DEPTH // 2, {}
        return self._part(value, exact, path, path)

    def _part(self, value: Any, exact: bytes, path: Path, stored_path: Path) -> Any:
        """Its stored form. `stored_path` counts only the items that are stored with it."""
        if len(exact) < _SMALLEST_PART or not isinstance(value, str | list | dict):
            return value
        same = self._parts.get(key := hash(exact))
        if same is not None and self._may_link(same) and self._holds(same, value, exact):
            self._links.append([list(stored_path), *self._link(same)])
            return None
        if type(value) is str and (first := self._own_texts.setdefault(value, path)) != path:
            self._links.append([list(path), links.ITSELF, list(first)])
            return None
        items = links.items_of(value)
        own: list[Any] = []
        pieces: list[Any] = []
        done = kept = 0
        for run in (*self._runs(value, items), None):
            if count := (len(items) if run is None else run.start) - done:
                new = items[done : done + count]
                own.append(self._each(value, new, (*path, done), (*stored_path, kept)))
                pieces.append(count)
                kept += count
            if run is not None:
                end, done = run.there + run.stop - run.start, run.stop
                pieces.append([*self._link(run.place), run.there, end])
        if done:
            self._links.append([list(stored_path), pieces])
        self._parts[key] = place = _Place(self._record, path)
        self._add_anchors(place, value, items)
        return "".join(own) if isinstance(value, str) else links.joined(value, own)

    def _each(self, value: Any, items: Sequence[Any], *firsts: tuple[Any, ...]) -> Sequence[Any]:
        """`_part` of each of these items. `firsts` are the two paths of the first one."""
        if isinstance(value, str):
            return items
        stored = list(items)
        is_list = isinstance(value, list)
        for n, each in enumerate(items):
            key, item = (n, each) if is_list else each
            if len(exact := _exact(item)) >= _SMALLEST_PART:
                paths = ((*path[:-1], path[-1] + n if is_list else key) for path in firsts)
                part = self._part(item, exact, *paths)
                stored[n] = part if is_list else (key, part)
        return stored

    def _add_anchors(self, place: _Place, value: Any, items: Sequence[Any]) -> None:
        if isinstance(items, str):
            self._texts[place] = items
            if len(self._texts) > _JOINED:
                del self._texts[next(iter(self._texts))]
            anchors = dict.fromkeys(_beginnings(items), 0)
        elif not _is_short(value):
            spread = range(_ANCHORS, len(items), 1 + len(items) // _ANCHORS)
            positions = [*range(min(_ANCHORS, len(items))), *spread]
            anchors = {hash(_exact(items[n])): n for n in reversed(positions)}
        else:
            return
        for key, n in anchors.items():
            self._anchors[key] = ((place, n), *self._anchors.get(key, ())[: _CANDIDATES - 1])

    def _runs(self, value: Any, items: Sequence[Any]) -> Iterator[_Run]:
        """In order, the stretches that earlier values have too."""
        is_text = isinstance(value, str)
        if not is_text and _is_short(value):
            return
        texts = self._texts_like(value) if is_text else []
        read: dict[_Place, Sequence[Any]] = {}
        n = done = 0
        while n < len(items):
            found = texts if is_text else self._anchors.get(hash(_exact(items[n])), ())
            best = None
            for place, there in found:
                if place not in read:
                    # A list of pairs can have a dict's entries, which is as good.
                    read[place] = links.items_of(self._read(place)) if self._may_link(place) else ()
                if isinstance(other := read[place], str):
                    there = other.find(value[n : n + _PROBE]) if is_text else -1
                if there < 0 or not other or isinstance(other, str) != is_text:
                    continue
                back = _common(items, n, other, there, min(n - done, there), -1)
                most = min(len(items) - n, len(other) - there)
                ahead = _common(items, n, other, there, most, 1)
                # A single item is better linked to where it was first stored.
                if (
                    ahead
                    and back + ahead > 1
                    and (best is None or back + ahead > best.stop - best.start)
                ):
                    best = _Run(n - back, n + ahead, place, there - back)
                if ahead == most and 2 * (back + ahead) > len(items) - done:
                    break
            if (
                best
                and len(_exact(items[best.start : best.stop][:_SMALLEST_PART])) >= _SMALLEST_PART
            ):
                yield best
                n = done = best.stop
            elif is_text:
                n += _PROBE + (n - done)
            else:
                # Where only short matches turn up, look ever less often.
                n += 1 + (n - done) // (4 * _ANCHORS) * bool(found)

    def _texts_like(self, text: str) -> list[tuple[_Place, int]]:
        """Those that begin as it does for longest, and the latest."""
        alike = next(filter(None, map(self._anchors.get, reversed(_beginnings(text)))), ())
        latest = islice(reversed(self._texts), _CANDIDATES)
        return list(dict.fromkeys([*alike, *((place, 0) for place in latest)]))


def _is_short(container: Any) -> bool:
    return len(container) <= (_FEW_ENTRIES if isinstance(container, dict) else _FEW_ITEMS)


def _beginnings(text: str) -> list[int]:
    return [hash(text[: 1 << power]) for power in range(7, len(text).bit_length())]


def _common(one: Sequence[Any], n: int, other: Sequence[Any], m: int, most: int, way: int) -> int:
    """How many items are the same, going one way. It compares blocks, which double or halve."""
    same, step = 0, 1
    while step := min(step, most - same):
        low = same if way > 0 else -same - step
        if _exact(one[n + low : n + low + step]) == _exact(other[m + low : m + low + step]):
            same, step = same + step, step * 2
        else:
            most, step = same + step - 1, step // 2
    return same


def _with(holder: Payload, path: Sequence[Any], value: Any) -> Payload:
    key, *rest = path
    return {**holder, key: _with(holder[key], rest, value) if rest else value}
