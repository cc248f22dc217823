from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentic.errors import AgenticError
from agentic.stores import MemoryStore, SqliteStore
from agentic.stores.chain import SLOTS
from agentic.stores.contract import ManualClock, StoreContract
from agentic.stores.contract.support import add
from agentic.stores.sqlite import locks


class TestMemoryStore(StoreContract):
    @pytest.fixture
    def store(self, clock):
        return MemoryStore(clock)


class TestSqliteStore(StoreContract):
    @pytest.fixture
    def store(self, clock, store_path):
        with SqliteStore(store_path, clock) as store:
            yield store


class TestSqliteStoreWithAKeeper(StoreContract):
    @pytest.fixture
    def store(self, clock, store_path, monkeypatch):
        monkeypatch.setattr(locks, "HAS_OPEN_FILE_LOCKS", False)
        with SqliteStore(store_path, clock) as store:
            yield store


class TestSqliteInMemory(StoreContract):
    @pytest.fixture
    def store(self, clock):
        return SqliteStore(":memory:", clock)


traces = st.sampled_from(["t", "t:1"])
slots = st.sampled_from(["constraints", "beliefs", "actions"])
writes = st.fixed_dictionaries(
    {
        "trace_id": traces,
        "slot": slots,
        "mode": st.sampled_from(["COMMIT", "COMMIT", "PROPOSE"]),
        "kind": st.sampled_from("ab"),
        "scope": st.sampled_from(["episode", "persistent"]),
        "ttl_ms": st.none() | st.integers(0, 3),
        "confidence": st.none() | st.floats(-0.0, 1),
    }
)
operations = (
    st.tuples(st.just("add"), writes)
    | st.tuples(
        st.just("invalidate"), st.builds("{}:{}:{}".format, slots, traces, st.integers(1, 2))
    )
    | st.tuples(st.just("delete"), traces)
)
# Transactions: their operations, whether they commit, which store makes them, and if as a driver.
histories = st.lists(
    st.tuples(
        st.lists(operations, max_size=4), st.integers(0, 3), st.integers(0, 1), st.booleans()
    ),
    max_size=10,
)


def replay(stores, transactions):
    seen = []
    for steps, commit, which, drives in transactions:
        store = stores[which % len(stores)]
        claim = store.claim("t") if drives else None
        try:
            with store.transaction("t", claim):
                for name, argument in steps:
                    if name == "add":
                        seen.append(add(store, **argument))
                    elif name == "invalidate":
                        store.invalidate(argument, "ended")
                    else:
                        store.delete_trace(argument)
                if not commit:
                    raise AgenticError
        except AgenticError as error:
            seen.append(type(error))
        if claim:
            claim.release()
        store.clock.ms += 1
        for trace in ("t", "t:1"):
            assert store.audit(trace).problem is None
            seen += [
                store.audit(trace),
                store.read_with_persistent(trace),
                store.latest(trace, "a"),
                store.latest(trace, "b", "beliefs"),
                store.read_kind(trace, "a"),
                [store.get(f"beliefs:{trace}:{n}") for n in range(1, 9)],
            ]
        seen += [store.newest_by_kind(trace, "constraints") for trace in ("t", None)]
        seen += [store.list_slot(slot) for slot in SLOTS]
        seen += [[record for _, record in store.feed(None, 99)], store.list_by_status("ACTIVE")]
    return seen


@settings(max_examples=80)
@given(histories)
def test_both_stores_agree_on_any_history(transactions):
    clock, memory = ManualClock(), MemoryStore(ManualClock())
    with (
        TemporaryDirectory() as folder,
        SqliteStore(f"{folder}/store.db", clock) as first,
        SqliteStore(f"{folder}/store.db", clock) as second,
    ):
        for store in (memory, first):
            with store.transaction("t"):
                for n in range(5):
                    add(store, slot="beliefs" if n % 2 else "percepts", kind="ab"[n // 3])
        assert replay([memory], transactions) == replay([first, second], transactions)
