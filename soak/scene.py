"""What the soak's processes share: the store, and notes kept outside it, such as the ledger."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from agentic import StoreError
from agentic.stores import StoreProtocol, open_store

Note = dict[str, Any]


@dataclass(frozen=True)
class Scene:
    store: str
    folder: Path
    has_leases: bool = False

    @property
    def longest_stall(self) -> float:
        """Seconds after which a payment or commit that has begun has ended, even if frozen."""
        return 10 if self.has_leases else 3

    def open_store(self) -> StoreProtocol:
        """A process that starts while the server is down fails, and a supervisor restarts it."""
        patience = stop_after_delay(20 if self.has_leases else 0)
        again = retry_if_exception_type(StoreError)
        retrying = Retrying(stop=patience, wait=wait_fixed(0.05), retry=again, reraise=True)
        return retrying(open_store, self.store)

    def note(self, topic: str, **facts: Any) -> None:
        """One appending write, so that lines of several processes never mix."""
        with (self.folder / f"{topic}.jsonl").open("ab", buffering=0) as lines:
            lines.write(json.dumps(facts).encode() + b"\n")

    def notes(self, topic: str, about: str = "") -> list[Note]:
        path = self.folder / f"{topic}.jsonl"
        # What follows the last line's end is still being written.
        lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines if about in line]

    def payments(self, job: str) -> list[Note]:
        return self.notes("ledger", about=json.dumps(job))

    @contextmanager
    def noting_errors(self, who: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.note("errors", who=who, pid=os.getpid(), error=repr(error))
