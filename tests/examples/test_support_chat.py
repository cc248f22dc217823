"""The chat in a server process that is killed twice, with this process as its client."""

import json
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx

from agentic import HumanInterventionPortal
from tests.support import script, until

SERVER = """
    import os, signal, socket, sys
    import uvicorn

    examples, descriptor, last = sys.argv[1:]
    sys.path.insert(0, examples)
    import support_chat

    def play(messages, info):
        with open("asked.txt", "a") as file:
            print(len(messages), file=file)
        return support_chat.play(messages, info)

    def dying(*arguments, work=getattr(support_chat, last, None)):
        work(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)

    support_chat.agent.model.stream_function = play
    setattr(support_chat, last, dying)
    config = uvicorn.Config(support_chat.create_app(), log_level="warning")
    uvicorn.Server(config).run([socket.socket(fileno=int(descriptor))])
"""


@contextmanager
def served(user, dies_after="nothing"):
    command = script(user.folder, SERVER)
    environment = {name: text for name, text in user.env.items() if name != "SUPPORT_MODEL"}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/chats/"
        server = subprocess.Popen(
            [*command, user.examples, str(listener.fileno()), dies_after],
            cwd=user.folder,
            env=environment,
            pass_fds=[listener.fileno()],
        )
    with server, httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        try:
            yield server, client
        finally:
            server.kill()


def pieces(client, after=0):
    lines = client.get("ada/replies", headers={"Last-Event-ID": str(after)}).text.splitlines()
    fields = [line.partition(": ")[2] for line in lines if line]
    return {int(id): json.loads(data)["text"] for id, data in zip(*[iter(fields)] * 2, strict=True)}


def test_two_kills_repeat_no_model_call_and_no_refund(user):
    portal = HumanInterventionPortal(user.folder / ".agentic" / "agentic.db")
    with served(user, dies_after="price_of") as (server, client):
        assert client.get("ada/replies").status_code == 404
        hello = {"id": "1", "text": "Hello"}
        sent = [client.post("ada/messages", json=hello).json()["is_new"] for _ in range(2)]
        assert sent == [True, False]
        greeting = until(lambda: pieces(client))
        assert list(greeting.values()) == ["Which ", "order ", "is ", "it ", "about?"]
        with suppress(httpx.TransportError):  # It may die before it answers.
            client.post("ada/messages", json={"id": "2", "text": "Refund A-17"})
        assert server.wait(60) == -signal.SIGKILL

    with served(user, dies_after="pay_back") as (server, client):
        [request] = until(portal.pending, 60)
        assert (request.task_id, request.parameters["amount"]) == ("refund", "250.00")
        portal.approve(request.id, {"amount": 80})
        assert server.wait(60) == -signal.SIGKILL

    with served(user) as (server, client):
        [request] = until(portal.pending, 60)
        assert request.kind == "unknown"
        portal.answer(request.id, "Refunded 80.00 for A-17.")
        reply = "".join(until(lambda: pieces(client, max(greeting))).values())
    assert reply.startswith("Refunded 80.00 for A-17.") and "A person edited this call" in reply
    assert (user.folder / ".agentic" / "refunds.txt").read_text() == "A-17 80.00\n"
    assert (user.folder / "asked.txt").read_text().split() == ["1", "3", "5", "7"]


def test_it_runs_by_itself(user):
    user.env.pop("SUPPORT_MODEL", None)
    printed = user.python(user.examples / "support_chat.py").stdout
    assert "Refunded 80.00 for A-17." in printed and "A person edited this call" in printed
