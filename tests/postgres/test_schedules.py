import pytest

from agentic.testing import VirtualClock
from tests.postgres.support import connect
from tests.schedules.support import NOON
from tests.schedules.test_firing import *  # noqa: F403
from tests.schedules.test_moving import *  # noqa: F403


@pytest.fixture
def store(url):
    with connect(url, clock=VirtualClock(NOON)) as opened:
        yield opened
