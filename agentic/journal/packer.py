"""Finds, by content, what a change's values repeat of the run's earlier records, and links to it.

Hashes only suggest where to look: every match is compared in full.
"""

from __future__ import annotations

import json
import marshal
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from agentic import strict_json
from agentic.inputs import traits
from agentic.journal import links
from agentic.journal.links import SHARED, Payload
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
_ANCHORS = 16
_CANDIDATES = 4
_PROBE = 64
# After a resume, how many of the latest records with links are looked in.
_RECALLED = 64
_SUBCLASSED = b"\0"
_FIELDS: tuple[Path, ...] = (("parameters",), ("output",), ("request", "parameters"), ("inputs",))


class Stored:
    """A record that others may link to."""

    __slots__ = ("depth", "id", "payload")

    def __init__(self, id: str, payload: Payload, depth: int = 0) -> None:
        self.id = id
        self.payload = payload  # whole
        self.depth = depth  # the longest chain of links from it


class _Place(NamedTuple):
    record: Stored
    path: Path
    value: Any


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
        self._texts: deque[_Place] = deque(maxlen=_CANDIDATES)
        # Of the value that is being packed.
        self._record = Stored("", {})
        self._links: list[Any] = []
        self._most_depth = 0

    def pack(self, payload: Payload) -> tuple[Payload, Stored | None]:
        """What to store. If a value is large, also the record, to be given its id once stored."""
        record = None
        for path in _FIELDS:
            if path[0] not in payload or not payload[path[0]]:
                continue
            value = links.at(payload, path)
            if len(exact := _exact(value)) < _SMALLEST_VALUE:
                continue
            if exact.startswith(_SUBCLASSED):
                exact = _exact(value := _as_read(value))
            if record is None:
                self._recall()
                record = self._record = Stored("", {})
                self._links = []
            self._most_depth = _FREE_DEPTH + len(exact) // _BYTES_A_RECORD
            stored, whole = self._part(value, exact, path, path)
            payload, record.payload = (
                _with(payload, path, stored),
                _with(record.payload, path, whole),
            )
        return (payload, None) if record is None else ({**payload, SHARED: self._links}, record)

    def _recall(self) -> None:
        """Learn what the run held before this driver took it up."""
        if self._earlier is not None:
            earlier, self._earlier = list(self._earlier.values()), None
            for age, record in zip(range(len(earlier), 0, -1), earlier, strict=True):
                if age <= _RECALLED or not record.depth:
                    self.learn(record)

    def learn(self, record: Stored) -> None:
        if self._earlier is None and (again := self.pack(record.payload)[1]) is not None:
            again.id, again.depth = record.id, record.depth

    def _may_link(self, place: _Place) -> bool:
        return bool(place.record.id) and place.record.depth < self._most_depth

    def _link(self, place: _Place) -> list[Any]:
        self._record.depth = max(self._record.depth, place.record.depth + 1)
        return [place.record.id, list(place.path)]

    def _part(self, value: Any, exact: bytes, path: Path, stored_path: Path) -> tuple[Any, Any]:
        """Its stored form, and a value like it that shares what it can with earlier ones."""
        if len(exact) < _SMALLEST_PART or not isinstance(value, str | list | dict):
            return value, value
        same = self._parts.get(key := hash(exact))
        if same is not None and self._may_link(same) and _exact(same.value) == exact:
            self._links.append([list(stored_path), *self._link(same)])
            return None, same.value
        items = links.items_of(value)
        own: list[Sequence[Any]] = []
        whole: list[Sequence[Any]] = []
        pieces: list[Any] = []
        done = kept = 0
        for run in (*self._runs(value, items), None):
            if count := (len(items) if run is None else run.start) - done:
                stored, shared = self._own(
                    value, items[done : done + count], done, kept, path, stored_path
                )
                own.append(stored)
                whole.append(shared)
                pieces.append(count)
                kept += count
            if run is not None:
                end, done = run.there + run.stop - run.start, run.stop
                whole.append(links.items_of(run.place.value)[run.there : end])
                pieces.append([*self._link(run.place), run.there, end])
        if done:
            self._links.append([list(stored_path), pieces])
        self._parts[key] = place = _Place(self._record, path, links.joined(value, whole))
        self._add_anchors(place)
        return links.joined(value, own), place.value

    def _own(
        self, value: Any, items: Sequence[Any], first: int, kept: int, path: Path, stored_path: Path
    ) -> tuple[Sequence[Any], Sequence[Any]]:
        """`_part` of each of these items, which no run covers."""
        if isinstance(value, str):
            return items, items
        stored, whole = list(items), list(items)
        for n, exact in enumerate(map(_exact, items)):
            if len(exact) < _SMALLEST_PART:
                continue
            if isinstance(value, list):
                paths = (*path, first + n), (*stored_path, kept + n)
                stored[n], whole[n] = self._part(items[n], exact, *paths)
            else:
                key, item = items[n]
                forms = self._part(item, _exact(item), (*path, key), (*stored_path, key))
                stored[n], whole[n] = ([key, form] for form in forms)
        return stored, whole

    def _add_anchors(self, place: _Place) -> None:
        items = links.items_of(place.value)
        if isinstance(items, str):
            self._texts.appendleft(place)
            anchors = dict.fromkeys(_beginnings(items), 0)
        elif len(items) > _FEW_ITEMS:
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
        if not is_text and len(items) <= _FEW_ITEMS:
            return
        texts = self._texts_like(value) if is_text else []
        n = done = 0
        while n < len(items):
            found: Iterable[tuple[_Place, int]]
            if is_text:
                found = ((text, text.value.find(value[n : n + _PROBE])) for text in texts)
            else:
                found = self._anchors.get(hash(_exact(items[n])), ())
            runs = [
                _widest(items, n, done, place, there)
                for place, there in found
                if there >= 0 and type(place.value) is type(value) and self._may_link(place)
            ]
            run = max(runs, key=lambda run: run.stop - run.start) if runs else None
            if run and run.stop > n and len(_exact(items[run.start : run.stop])) >= _SMALLEST_PART:
                yield run
                n = done = run.stop
            elif is_text:
                n += _PROBE + (n - done)
            else:
                # Where only short matches turn up, look ever less often.
                n += 1 + (n - done) // (4 * _ANCHORS) * bool(runs)

    def _texts_like(self, text: str) -> list[_Place]:
        """Those that begin as it does for longest, and the latest."""
        alike = next(filter(None, map(self._anchors.get, reversed(_beginnings(text)))), ())
        places = chain((place for place, _ in alike), self._texts)
        return list({id(place): place for place in places if isinstance(place.value, str)}.values())


def _beginnings(text: str) -> list[int]:
    return [hash(text[: 1 << power]) for power in range(7, len(text).bit_length())]


def _widest(items: Sequence[Any], n: int, least: int, place: _Place, there: int) -> _Run:
    """What the two have in common around `n` and `there`, from no earlier than `least`."""
    other = links.items_of(place.value)
    back = _common(items, n, other, there, min(n - least, there), -1)
    ahead = _common(items, n, other, there, min(len(items) - n, len(other) - there), 1)
    return _Run(n - back, n + ahead, place, there - back)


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
    return {**holder, key: _with(holder.get(key, {}), rest, value) if rest else value}
