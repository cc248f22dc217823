import sqlite3
from contextlib import closing

import pytest


@pytest.fixture
def edit_store():
    def edit(path, statement):
        with closing(sqlite3.connect(path)) as connection, connection:
            assert connection.execute(statement).rowcount

    return edit
