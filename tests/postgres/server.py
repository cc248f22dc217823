"""A throw-away PostgreSQL on loopback, for tests, the soak and benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path

PASSWORD = "s3cret-of-the-test-server"


def binaries():
    """The folder with the server's programs, or None."""
    if found := shutil.which("pg_ctl"):
        return Path(found).parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")
    return max((p.parent for p in installed), key=lambda p: float(p.parent.name), default=None)


class Server:
    """`with Server() as server: url = server.database()`. Keywords are server settings."""

    def __init__(self, **settings):
        self._settings = settings
        self._bin = binaries()
        if self._bin is None:
            raise RuntimeError("PostgreSQL is not installed: apt-get install postgresql")
        self._names = count(1)
        # The server refuses to run as root.
        is_root = os.geteuid() == 0
        self._as = {"user": "postgres", "group": "postgres", "extra_groups": []} if is_root else {}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="agentic-postgres-"))
        try:
            self._create()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def _create(self):
        (self.folder / "password").write_text(PASSWORD)
        if self._as:
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, "postgres", "postgres")
        options = "-U agentic -A password --pwfile password -E UTF8 --no-locale --no-sync"
        self._call("initdb", *options.split())
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        own = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        with (self.folder / "data/postgresql.conf").open("a") as file:
            file.writelines(f"{k} = '{v}'\n" for k, v in (own | self._settings).items())

    def _call(self, program, *arguments):
        command = [self._bin / program, "-D", "data", *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self._as)
        if done.returncode:
            log = self.folder / "log"
            raise RuntimeError(done.stderr + (log.read_text()[-2000:] if log.exists() else ""))

    def start(self):
        self._call("pg_ctl", "start", "--wait", "--log", "log")

    def stop(self, mode="fast"):
        """The mode "immediate" is a crash: the next start has to recover."""
        self._call("pg_ctl", "stop", "--wait", "--mode", mode)

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def url(self, database="postgres"):
        return f"postgresql://agentic:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def database(self):
        """The URL of a new, empty database."""
        name = f"db{next(self._names)}"
        sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_connections(self):
        """End every client's connection, and give how many there were."""
        others = "backend_type = 'client backend' AND pid <> pg_backend_pid()"
        query = f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}"
        return len(sql(self.url(), query))


def sql(url, query):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(query)
        return cursor.fetchall() if cursor.description else []
