import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from starlette.testclient import TestClient

from agentic.stores import open_store
from agentic.web import Tokens, User, create_app

REFUND = str(Path(__file__).parents[2] / "examples" / "refund.py")
USERS = [User("finance", can_decide=True), User("on-call", can_decide=True), User("audit")]


@pytest.fixture
def store(store_path):
    with open_store(store_path) as opened:
        yield opened


@pytest.fixture
def client_of(store):
    """A user's token is their name and "-0123456789abcdef"."""
    app = create_app(store, sign_in=Tokens({f"{u.name}-0123456789abcdef": u for u in USERS}))

    def make(name=None):
        headers = {"authorization": f"Bearer {name}-0123456789abcdef"} if name else {}
        return TestClient(app, "http://127.0.0.1:8321", headers=headers, follow_redirects=False)

    return make


@pytest.fixture
def client(client_of):
    return client_of("finance")


class Server:
    def __init__(self, *arguments):
        command = [sys.executable, "-m", "agentic", "serve", "--port", "0", *arguments]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        self.link = self.process.stdout.readline().strip()
        self.base, self.token = self.link.split("/?token=")
        headers = {"authorization": f"Bearer {self.token}"}
        self.api = httpx.Client(base_url=self.base, headers=headers, trust_env=False, timeout=30)

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.communicate(timeout=30)[0]


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Starts `agentic serve` on the refund example."""
    monkeypatch.setenv("REFUND_LEDGER", str(tmp_path / "ledger.txt"))
    monkeypatch.setenv("LOGNAME", "finance")
    started = []

    def start(*arguments):
        started.append(Server(REFUND, *arguments))
        return started[-1]

    yield start
    for server in started:
        server.api.close()
        server.process.kill()
        server.process.wait()
