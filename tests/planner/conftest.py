import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], body))
        status, answer = self.server.answers.pop(0)
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass


class Server(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Endpoint)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.answers = [], []

    def says(self, draft, finish="stop", refusal=None, tokens=100):
        message = {"role": "assistant", "content": draft and json.dumps(draft), "refusal": refusal}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        usage = tokens and {"total_tokens": tokens}
        self.answers.append((200, {"choices": [choice], "usage": usage}))


@pytest.fixture
def server(monkeypatch):
    """A chat endpoint on loopback, which is also the client's default."""
    with Server() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test-key")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
