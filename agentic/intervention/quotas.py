"""`Quotas`: how many tasks with a tag may run at once, in all the runs of a store."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from agentic.arguments import is_count
from agentic.blackboard import Kernel
from agentic.errors import InputError, NotFound
from agentic.intervention.decisions import check_signature
from agentic.intervention.tags import check_tag, warn_if_unknown
from agentic.stores import Record, StoreLike, StoreProtocol, open_store
from agentic.text import suggest

TRACE = "agentic:quotas"
# Finding a free place may try every one.
LARGEST_QUOTA = 1000


class Quota(NamedTuple):
    tag: str
    at_most: int
    record_id: str

    def place(self, n: int) -> str:
        """The name of a claim. With a line break, no run can have it."""
        return f"quota {n % self.at_most}\n{self.tag}"

    def count_free(self, store: StoreProtocol) -> int:
        return self.at_most - store.count_claimed([*map(self.place, range(self.at_most))])


def quotas_among(constraints: Iterable[Record]) -> dict[str, Quota]:
    own = (record for record in constraints if record.prov.trace_id == TRACE)
    return {r.payload["tag"]: Quota(r.payload["tag"], r.payload["at_most"], r.id) for r in own}


class Quotas:
    """How many tasks with a tag may run at once, in all the runs of a store."""

    def __init__(self, store: StoreLike = None) -> None:
        self.store = open_store(store)
        """The store that it acts on."""
        self._kernel = Kernel(store=self.store)

    def list(self) -> dict[str, int]:
        """Each tag that has a quota, with its limit."""
        quotas = quotas_among(self._kernel.constraints_in_force())
        return {tag: quota.at_most for tag, quota in quotas.items()}

    def set(
        self, tag: str, at_most: int, *, by: str | None = None, note: str | None = None
    ) -> None:
        """It applies from each run's next start on. Tasks that are running go on."""
        if not is_count(at_most) or at_most > LARGEST_QUOTA:
            raise InputError(
                f"a quota must be a whole number from 1 to {LARGEST_QUOTA}, not {at_most!r}; "
                "to stop a tag altogether, hold it"
            )
        self._write(tag, at_most, by, note)
        warn_if_unknown(self.store, tag)

    def clear(self, tag: str, *, by: str | None = None, note: str | None = None) -> None:
        """Remove the tag's quota. Raises `NotFound` if it has none."""
        if tag not in (quotas := self.list()):
            raise NotFound(f"there is no quota on {tag!r}; {suggest(str(tag), quotas)}")
        self._write(tag, None, by, note)

    def _write(self, tag: str, at_most: int | None, by: str | None, note: str | None) -> None:
        check_tag(tag)
        check_signature(by, note)
        payload = {"enabled": bool(at_most), "tag": tag, "at_most": at_most, "by": by, "note": note}
        kind = f"quota:{tag}"
        self._kernel.append(
            "symbolic_validator", "constraints", "COMMIT", kind, payload, TRACE, scope="persistent"
        )
