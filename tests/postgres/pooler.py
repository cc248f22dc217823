"""A throw-away PgBouncer on loopback, in front of a test server."""

import os
import shutil
import socket
import subprocess

from tests.postgres.server import PASSWORD
from tests.support import until

PROGRAM = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


class Pooler:
    """`with Pooler(server, pool_mode="session") as pooler: pooler.url`. Keywords are settings."""

    def __init__(self, server, **settings):
        self._server = server
        self._settings = settings
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = server.url().replace(f":{server.port}/", f":{self._port}/")

    def __enter__(self):
        folder = self._server.folder
        own = {"listen_addr": "127.0.0.1", "listen_port": self._port, "unix_socket_dir": ""}
        own |= {"auth_type": "plain", "auth_file": "users"}
        lines = ["[databases]", f"* = host=127.0.0.1 port={self._server.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in (own | self._settings).items()]
        (folder / "pooler.ini").write_text("\n".join(lines))
        (folder / "users").write_text(f'"agentic" "{PASSWORD}"\n')
        # It refuses to run as root.
        user = ["--user", "postgres"] if os.geteuid() == 0 else []
        self._process = subprocess.Popen([PROGRAM, "--quiet", *user, "pooler.ini"], cwd=folder)
        until(self._listens)
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()

    def restart(self, **settings):
        self.__exit__()
        self._settings |= settings
        self.__enter__()

    def _listens(self):
        assert self._process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0
