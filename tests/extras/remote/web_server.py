"""A file server on loopback whose abilities can be taken away, and which can be made to fail."""

import re
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WebServer(ThreadingHTTPServer):
    """Attributes:

    cuts: For each coming download, how many bytes to send before hanging up.
    statuses: Statuses to answer the coming requests with.
    absent: The status for a file that is not there. With 200, a page is sent.
    """

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.folder = folder
        self.has_ranges = self.has_length = self.has_tags = True
        self.absent = 404
        self.query = ""
        self.extra_headers = {}
        self.cuts, self.statuses, self.requests = [], [], []
        self.after_cut = lambda: None

    def handle_error(self, request, client_address):
        """A client may hang up once it has what it needs."""


class _Handler(BaseHTTPRequestHandler):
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

    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        name, _, query = self.path.partition("?")
        file = server.folder / name.lstrip("/")
        status = server.statuses.pop(0) if server.statuses else 403 if query != server.query else 0
        if status or not file.is_file():
            page = {"Content-Length": 6, "Content-Type": "text/html"}
            self.answer(status or server.absent, page, b"<html>")
            return

        body, status, headers = file.read_bytes(), 200, dict(server.extra_headers)
        if server.has_tags:
            headers["ETag"] = f'"{zlib.crc32(body)}"'
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if asked and server.has_ranges:
            size, start = len(body), int(asked[1])
            body = body[start : int(asked[2] or size) + 1]
            status, span = (206, f"{start}-{start + len(body) - 1}") if body else (416, "*")
            headers["Content-Range"] = f"bytes {span}/{size}"
        cut = server.cuts.pop(0) if server.cuts else None
        if server.has_length:
            headers["Content-Length"] = len(body)
            body = body[:cut]
        else:
            headers["Transfer-Encoding"] = "chunked"
            chunk = b"%x\r\n%s\r\n" % (len(body[:cut]), body[:cut]) if body[:cut] else b""
            body = chunk + b"0\r\n\r\n" * (cut is None)
        self.answer(status, headers, body)
        if cut is not None:
            server.after_cut()
            self.close_connection = True
