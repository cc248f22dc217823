import pytest

from tests.undo.support import Hotels


@pytest.fixture
def hotels():
    return Hotels()
