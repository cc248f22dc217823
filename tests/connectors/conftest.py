import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


class Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        seen, replies = self.server.seen, self.server.replies
        seen.append(
            SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body)
        )
        reply = replies.pop(0) if replies else (200, {"n": len(seen)})
        with suppress(OSError):
            reply(self) if callable(reply) else self.reply(*reply)

    def reply(self, status, body=b"", headers=(), reason=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response_only(status, reason)
        for name, value in {"content-length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any


@pytest.fixture
def server():
    """Gives what is in `replies`, then `{"n": requests so far}`; `seen` has the requests."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.replies = [], []
        server.origin = f"http://127.0.0.1:{server.server_port}"
        server.url = f"{server.origin}/v1"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()
