import pytest

from agentic import HumanInterventionPortal
from agentic.engine.flows import async_function


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(async_function, "REST_SECONDS", 0.1)
    monkeypatch.setattr(async_function, "REPLAY_SECONDS", 1.0)


@pytest.fixture
def portal():
    return HumanInterventionPortal()
