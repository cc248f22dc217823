"""Which task wrote each of a run's own records, so that no task has to read the whole run."""

import re
from collections import defaultdict
from collections.abc import Iterator

from agentic.blackboard import Record, StoreProtocol
from agentic.journal import names

JOURNAL_KINDS = (names.TASK, "run:", names.EVENT, names.REFUSED)
_KEY_OR_ROUND = re.compile(r"(\[.*?\](?=[/#]|\Z))|#\d+", re.DOTALL)

# The keys of the fan-outs that a task is an item of, outermost first.
_Keys = tuple[str, ...]
_Ids = dict[str, None]


def author_name(task_id: str) -> str:
    """A loop's rounds are one author: `deploy[eu]/probe#2` gives `deploy[eu]/probe`."""
    return _KEY_OR_ROUND.sub(lambda part: part[1] or "", task_id)


def _keys(author: str) -> _Keys:
    return tuple(filter(None, _KEY_OR_ROUND.findall(author)))


class RunIndex:
    """A worker's record cites its task's start first. Use it inside a transaction on the run."""

    def __init__(self) -> None:
        self.author_of: dict[str, str] = {}
        self._seq = 0
        self._by_author: defaultdict[str, _Ids] = defaultdict(dict)
        self._starts: dict[str, str] = {}
        self._at: defaultdict[_Keys, _Ids] = defaultdict(dict)
        self._below: defaultdict[_Keys, _Ids] = defaultdict(dict)

    def catch_up(self, store: StoreProtocol, run_id: str) -> None:
        for record in store.read(run_id, self._seq):
            self._seq = record.seq
            if not record.kind.startswith(JOURNAL_KINDS):
                self._add(record)
            elif record.slot == "actions" and record.kind.startswith(names.TASK):
                self._starts[record.id] = author_name(record.kind.removeprefix(names.TASK))

    def _add(self, record: Record) -> None:
        refs, keys = record.prov.input_refs, _keys("")
        if refs and (author := self._starts.get(refs[0])):
            self.author_of[record.id], keys = author, _keys(author)
            self._by_author[author][record.id] = None
        self._at[keys][record.id] = None
        for depth in range(len(keys)):
            self._below[keys[:depth]][record.id] = None

    def written_by(self, author: str) -> list[str]:
        return list(self._by_author[author])

    def forget(self, author: str, ids: list[str]) -> None:
        """Drop retracted records, so that a loop's late rounds do not pay for its early ones."""
        keys = _keys(author)
        above = (self._below[keys[:depth]] for depth in range(len(keys)))
        for listed in (self._by_author[author], self._at[keys], *above):
            for id in ids:
                listed.pop(id, None)

    def visible_to(self, author: str) -> Iterator[str]:
        """Everything but the records of a fan-out's other items."""
        keys = _keys(author)
        for depth in range(len(keys) + 1):
            yield from self._at[keys[:depth]]
        yield from self._below[keys]
