"""The tests that define a store. They need pytest.

Subclass `StoreContract` in a test module, under a name that starts with `Test`, and give it a
`store` fixture that makes an empty store on the `clock` fixture.
"""

import pytest

from agentic.clock import ManualClock

pytest.register_assert_rewrite(
    f"{__name__}.files",
    f"{__name__}.indexes",
    f"{__name__}.many_runs",
    f"{__name__}.queue",
    f"{__name__}.records",
)

from agentic.stores.contract.files import FileContract  # noqa: E402
from agentic.stores.contract.indexes import IndexContract  # noqa: E402
from agentic.stores.contract.many_runs import ManyRunsContract  # noqa: E402
from agentic.stores.contract.queue import QueueContract  # noqa: E402
from agentic.stores.contract.records import RecordContract  # noqa: E402

__all__ = ["ManualClock", "StoreContract"]


class StoreContract(RecordContract, IndexContract, ManyRunsContract, QueueContract, FileContract):
    """The tests that every store must pass. Subclass it, and give it a `store` fixture."""

    @pytest.fixture
    def clock(self) -> ManualClock:
        """The fixture that the store under test must take its time from."""
        return ManualClock()
