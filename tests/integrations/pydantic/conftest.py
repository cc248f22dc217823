import pytest

from agentic import HumanInterventionPortal
from agentic.engine.flows import async_function


@pytest.fixture
def portal():
    return HumanInterventionPortal()


@pytest.fixture(autouse=True)
def quick_rests(monkeypatch):
    """A run that rests too soon only replays once more."""
    monkeypatch.setattr(async_function, "REST_SECONDS", 0.05)
