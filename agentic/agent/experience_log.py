"""Experiences as a hash chain of blackboard records."""

from collections.abc import Iterator
from typing import Any

from agentic.agent.experience import Experience
from agentic.blackboard import Kernel
from agentic.errors import StoreError
from agentic.stores import StoreLike

TRACE = "agent-knowledge"
_PAGE = 1000
_INHERITED = ("episode", "map", "offered", "situation")


class ExperienceLog:
    """A record leaves out what it shares with the one that it cites: its writer's previous one."""

    def __init__(self, store: StoreLike) -> None:
        self._kernel = Kernel(store=store)
        self._cited: list[str] = []
        self._shared: dict[str, Any] = {}

    def append(self, step: Experience) -> None:
        whole = step.to_payload()
        payload = {name: value for name, value in whole.items() if self._shared.get(name) != value}
        id = self._kernel.append(
            "tool", "percepts", "COMMIT", "step", payload, TRACE, input_refs=self._cited
        )
        self._cited, self._shared = [id], _handed_on(whole)

    def read(self) -> Iterator[Experience]:
        if not (chain := self._kernel.verify(TRACE)).ok:
            raise StoreError(f"the stored knowledge is damaged: {chain.detail}; restore a backup")
        shared: dict[str, dict[str, Any]] = {}
        seq = 0
        while records := self._kernel.store.read(TRACE, seq, _PAGE):
            seq = records[-1].seq
            for record in records:
                cited = record.prov.input_refs
                whole = (shared.pop(cited[0]) if cited else {}) | record.payload
                shared[record.id] = _handed_on(whole)
                yield Experience.from_payload(whole)


def _handed_on(whole: dict[str, Any]) -> dict[str, Any]:
    return {name: whole[name] for name in _INHERITED} | {
        "before": whole.get("after", whole["before"])
    }
