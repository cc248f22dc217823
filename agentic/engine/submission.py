"""Queuing a run: in a transaction of the store's, or in the application's own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from agentic.engine.opening import Opening, new_run_id
from agentic.errors import InputError, StoreError
from agentic.files.run_files import RunFiles
from agentic.journal import names
from agentic.journal.state import RunState
from agentic.journal.terms import GivenTerms
from agentic.journal.writer import Journal
from agentic.plans.plan import Plan, SubmitOptions
from agentic.stores import MemoryStore, StoreProtocol
from agentic.stores.borrowing import borrowed, locate
from agentic.stores.fleet import repeated_if_lost
from agentic.stores.url import is_meant_for_postgres
from agentic.text import suggest

if TYPE_CHECKING:
    from agentic.stores.postgres import PostgresStore
    from agentic.stores.postgres.outbox import Resolve

_TERMS = ("priority", "not_before", "order_key", "labels", "deadline")


class Submission:
    """Making one checks all that the caller gave."""

    def __init__(self, plan: Plan, inputs: Any, options: Mapping[str, Any]) -> None:
        known = SubmitOptions.__annotations__
        for name in options.keys() - known:
            raise InputError(
                f"submit has no option {name!r}; {suggest(name, known)} "
                f"(Inputs go in a dict: plan.submit({{{name!r}: ...}}).)"
            )
        terms = GivenTerms(**{name: options[name] for name in _TERMS if name in options})
        context, budget = options.get("user_context"), options.get("budget")
        self._opening = opening = Opening(plan.blueprint(), inputs, context, budget, terms)
        if (run_id := options.get("run_id")) is None or inputs is not None:
            opening.valid_inputs()
        if run_id is None:
            run_id = opening.inner_run_id() or new_run_id(plan.name)
        self._run_id = names.check_run_id(run_id)
        self._location = locate(options.get("store"))
        self._connection = options.get("connection")
        where = getattr(self._location, "path", self._location)
        if self._connection is not None and not is_meant_for_postgres(str(where)):
            raise InputError(
                "connection= needs the store to be in the connection's PostgreSQL database; "
                "give its postgresql:// URL as store=, or in $AGENTIC_STORE"
            )

    def store(self, resolve: Resolve | None = None) -> str:
        with borrowed(self._location) as store:
            if self._connection is None:
                self._keep_files(store)
                self._add(store)
            else:
                self._add_through_connection(store, resolve)
        return self._run_id

    async def astore(self) -> str:
        """On a thread. A cancel waits for it, so that the connection is not used afterwards."""
        import asyncio

        def resolve(coroutine: Any) -> Any:
            return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

        loop = asyncio.get_running_loop()
        storing = asyncio.ensure_future(asyncio.to_thread(self.store, resolve))
        try:
            return await asyncio.shield(storing)
        except asyncio.CancelledError:
            await asyncio.wait([storing])
            raise

    def _keep_files(self, store: StoreProtocol) -> None:
        """First, since a large file would keep other writers waiting for the transaction."""
        RunFiles.of(store, self._run_id).keep(self._opening.given)

    @repeated_if_lost
    def _add(self, store: StoreProtocol) -> None:
        with store.transaction(self._run_id):
            if not self._exists(store):
                self._create(Journal(store, self._run_id))

    def _create(self, journal: Journal) -> None:
        self._opening.create(journal)
        self._opening.update_context(journal)
        self._opening.update_budget(journal)
        journal.commit()

    def _exists(self, store: StoreProtocol) -> bool:
        if (first := store.latest(self._run_id, names.RUN_INPUTS)) is not None:
            self._require_same(first.payload)
        return first is not None

    def _require_same(self, stored: dict[str, Any]) -> None:
        state = RunState(self._run_id)
        state.apply_to_run(names.RUN_INPUTS, stored, 0)
        self._opening.require_same(state)

    def _add_through_connection(self, store: StoreProtocol, resolve: Resolve | None) -> None:
        from agentic.stores.postgres.outbox import Outbox

        outbox = Outbox(cast("PostgresStore", store), self._connection, resolve)
        if self._exists(store):
            return
        journal = Journal(draft := MemoryStore(store.clock), self._run_id)
        journal.files = RunFiles.of(store, self._run_id)
        self._create(journal)
        if stored := outbox.add(draft, self._run_id):
            self._require_same(stored)
        elif stored is not None and not self._exists(store):
            raise StoreError(
                f"run {self._run_id!r} was not added, because another transaction got in the way "
                "of yours; roll back, and try again"
            )
