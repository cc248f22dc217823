"""Reading a record whose values link to earlier records of its run. `packer.py` writes them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from agentic.errors import StoreError
from agentic.inputs import traits
from agentic.journal import long_text, names
from agentic.stores import Record, RequestRow, StoreProtocol

# The payload's list of links. Only a record that has it, or the run's inputs, is linked to.
SHARED = "shared"
# In a request that is stored without its parameters: the record that has them.
PARAMETERS_IN = "parameters_in"
# In place of a record's id, for a text that stands twice in one value.
ITSELF = ""

Payload = dict[str, Any]


def short_id(record_id: str) -> str:
    """Without the run's id: `percepts:12`."""
    return f"{record_id.partition(':')[0]}:{record_id.rpartition(':')[2]}"


def items_of(value: Any) -> Sequence[Any]:
    """What a link's range counts: a list's items, a dict's entries or a text's characters."""
    return list(map(list, value.items())) if isinstance(value, dict) else value


def at(value: Any, path: Sequence[str | int]) -> Any:
    for key in path:
        value = value[key]
    return value


def joined(like: Any, runs: Iterable[Sequence[Any]]) -> Any:
    """A list or dict, as `like` is, of these items."""
    items = list(chain.from_iterable(runs))
    return (
        traits.with_unset(dict(items), traits.unset_in(like)) if isinstance(like, dict) else items
    )


def sources_of(payload: Payload) -> Iterator[str]:
    for _, *link in payload.get(SHARED, ()):
        if not isinstance(link[0], str):
            yield from (piece[0] for piece in link[0] if isinstance(piece, list))
        elif link[0] != ITSELF:
            yield link[0]
    if (request := payload.get("request")) and PARAMETERS_IN in request:
        yield request[PARAMETERS_IN]


class Stored:
    """A record that others may link to."""

    __slots__ = ("depth", "has_long_text", "id", "payload")

    def __init__(self, id: str = "") -> None:
        self.id = id
        self.payload: Payload = {}
        self.depth = 0  # the longest chain of links from it
        self.has_long_text = False

    def unpack(self, payload: Payload, earlier: Mapping[str, Stored]) -> Stored:
        """Take the payload, and apply its links in place. It shares structure with its sources."""
        traits.restore(payload)
        sources = [earlier[id] for id in sources_of(payload)]
        self.payload, self.depth = payload, max((each.depth + 1 for each in sources), default=0)
        may_have_long_text = any(each.has_long_text for each in sources)
        # The paths of a link to the record itself are those of the whole value, so it comes last.
        for path, *link in sorted(payload.get(SHARED, ()), key=lambda link: link[1] == ITSELF):
            holder, key = at(payload, path[:-1]), path[-1]
            if isinstance(link[0], str):
                holder[key] = at((self if link[0] == ITSELF else earlier[link[0]]).payload, link[1])
            else:
                may_have_long_text |= isinstance(holder[key], str)
                holder[key] = _from_pieces(holder[key], link[0], earlier)
        if SHARED in payload:
            payload[SHARED] = []
        if (request := payload.get("request")) and PARAMETERS_IN in request:
            request["parameters"] = earlier[request[PARAMETERS_IN]].payload["request"]["parameters"]
        self.has_long_text = may_have_long_text and long_text.is_in(payload)
        return self

    def read(self, *path: str | int) -> Any:
        value = at(self.payload, path)
        return long_text.joined(value) if self.has_long_text else value


def _from_pieces(own: Any, pieces: list[Any], earlier: Mapping[str, Stored]) -> Any:
    ranges, taken = [], 0
    for piece in pieces:
        if isinstance(piece, int):
            ranges.append((own, taken, taken := taken + piece))
        else:
            ranges.append((at(earlier[piece[0]].payload, piece[1]), piece[2], piece[3]))
    if isinstance(own, str):
        return long_text.of(ranges)
    return joined(own, (items_of(value)[start:stop] for value, start, stop in ranges))


def unpack_by_task(change: Any, source: Callable[[str, str], Any]) -> None:
    """Apply the `links` that older runs have, which name a task and not a record."""
    for path, task_id, field, origin_path in change.pop("links"):
        at(change["parameters"], path[:-1])[path[-1]] = at(source(task_id, field), origin_path)


class Reader:
    """Makes single records whole, and reads only those that they lead to."""

    def __init__(self, store: StoreProtocol, run_id: str) -> None:
        self._store = store
        self._run_id = run_id
        self._whole: dict[str, Stored] = {}

    def make_whole(self, record: Record) -> Record:
        return replace(record, payload=self.payload_of(record))

    def payload_of(self, record: Record) -> Payload:
        sources = {id: self.get(id) for id in sources_of(record.payload)}
        whole: Payload = Stored().unpack(record.payload, sources).read()
        return whole

    def get(self, id: str) -> Stored:
        # Not by recursion: a chain can be thousands of records long.
        read: dict[str, Payload] = {}
        stack = [id]
        while stack:
            if (top := stack.pop()) in self._whole:
                continue
            if top in read:
                self._whole[top] = Stored(top).unpack(read[top], self._whole)
            else:
                read[top] = self._read(top)
                stack += [top, *sources_of(read[top])]
        return self._whole[id]

    def _read(self, id: str) -> Payload:
        slot, _, n = id.partition(":")
        if (record := self._store.get(f"{slot}:{self._run_id}:{n}")) is None:
            raise MissingSource(f"run {self._run_id!r} no longer has its record {id}")
        return record.payload


def made_whole(store: StoreProtocol, records: Iterable[Record]) -> Iterator[Record]:
    """Each of the records, which may be of several runs, with its large values put back."""
    readers: dict[str, Reader] = {}
    for record in records:
        run_id, is_task = record.prov.trace_id, record.kind.startswith(names.TASK)
        reader = readers.setdefault(run_id, Reader(store, run_id))
        yield reader.make_whole(record) if is_task else record


class MissingSource(StoreError):
    """A link leads nowhere, as when the run is pruned while it is read."""


def without_parameters(request: Payload) -> Payload:
    """The request as it is stored again, once a record has its parameters."""
    return {**request, "parameters": None} if PARAMETERS_IN in request else request


def with_parameters(store: StoreProtocol, row: RequestRow) -> RequestRow:
    if (id := row.body.get(PARAMETERS_IN)) is None:
        return row
    parameters = Reader(store, row.run_id).get(id).read("request", "parameters")
    return replace(row, body={**row.body, "parameters": parameters})
