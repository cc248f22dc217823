"""Prefect's server, with its fixed `synchronous = NORMAL` raised to FULL on each connection."""

import json
import os
from pathlib import Path
from typing import Any

from prefect.server.api import server
from prefect.server.database.configurations import AioSqliteConfiguration

from benchmarks._engines import DURABILITY, make_durable


def create_app() -> Any:
    set_up = AioSqliteConfiguration.setup_sqlite

    def set_up_durably(self: Any, connection: Any, record: Any) -> None:
        set_up(self, connection, record)
        make_durable(connection)
        cursor = connection.cursor()
        cursor.execute(DURABILITY)
        with Path(os.environ["PREFECT_HOME"], "durability.jsonl").open("a") as report:
            print(json.dumps(list(cursor.fetchone())), file=report)
        cursor.close()

    AioSqliteConfiguration.setup_sqlite = set_up_durably
    return server.create_app(ephemeral=True)
