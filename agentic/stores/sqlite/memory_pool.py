"""The connection of a `SqliteStore(":memory:")`."""

from agentic.stores.sqlite.connection import Connection, closed
from agentic.stores.sqlite.format import migrate
from agentic.stores.sqlite.queue import Queue
from agentic.stores.sqlite.writer import Writer


class MemoryPool:
    """A database in memory has one connection, which readers queue for too."""

    def __init__(self) -> None:
        self._writer = Writer(Connection(None))
        migrate(self._writer.connection)
        self._queue = Queue(":memory:")
        self._is_closed = False

    def borrow(self) -> Connection:
        self._queue.enter()
        if self._is_closed:
            self._queue.leave()
            raise closed(":memory:")
        return self._writer.connection

    def give_back(self, connection: Connection) -> None:
        try:
            connection.reset()
            if self._is_closed:
                connection.close()
        finally:
            self._queue.leave()

    def begin(self) -> Writer:
        connection = self.borrow()
        try:
            self._writer.begin()
        except BaseException:
            self.give_back(connection)
            raise
        return self._writer

    def end(self, writer: Writer, *, commits: bool) -> None:
        try:
            if commits:
                writer.commit()
        finally:
            self.give_back(writer.connection)

    def leave(self) -> None:
        self._is_closed = True
        if self._queue.try_enter(0):
            self.give_back(self._writer.connection)
