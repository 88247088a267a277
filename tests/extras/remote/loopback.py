"""What the mock servers share: a server on loopback, and ranges."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def wait_until(has_happened):
    """For a request that a writer's own thread is going to make."""
    deadline = time.monotonic() + 60
    while not has_happened():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Server(ThreadingHTTPServer):
    """Serves in a thread for the length of a `with` block."""

    request_queue_size = 64

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client may hang up once it has what it needs."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def send(self, status, body=b"", headers=None):
        """An answer with a length. A body that is not bytes is sent as JSON."""
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.answer(status, {"Content-Length": len(body), **(headers or {})}, body)

    def ranged(self, body):
        """The status, body and headers for the range that was asked for, if any."""
        if not (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            return 200, body, {}
        size, start = len(body), int(asked[1])
        body = body[start : int(asked[2] or size) + 1]
        status, span = (206, f"{start}-{start + len(body) - 1}") if body else (416, "*")
        return status, body, {"Content-Range": f"bytes {span}/{size}"}
