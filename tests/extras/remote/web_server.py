"""A file server on loopback whose abilities can be taken away, and which can be made to fail."""

import zlib
from urllib.parse import urlsplit

from tests.extras.remote.loopback import Handler, Server


class WebServer(Server):
    """Attributes:

    cuts: For each coming download, how many bytes to send before hanging up.
    statuses: Statuses to answer the coming requests with.
    absent: The status for a file that is not there. With 200, a page is sent.
    stand_in: A file to send in place of any that is not there.
    redirect: What to redirect every request to, with `{}` for its path.
    """

    def __init__(self, folder):
        super().__init__(_Handler)
        self.folder = folder
        self.has_ranges = self.has_length = self.has_tags = True
        self.absent = 404
        self.query = ""
        self.extra_headers = {}
        self.cuts, self.statuses = [], []
        self.stand_in = self.redirect = None
        self.after_cut = lambda: None


class _Handler(Handler):
    def do_CONNECT(self):
        """As a proxy, it notes the request for a tunnel and makes none."""
        self.server.requests.append(f"CONNECT {self.path}")
        self.send(502)

    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        _, _, name, query, _ = urlsplit(self.path)  # a proxy gets the whole URL
        if server.redirect:
            self.send(302, headers={"Location": server.redirect.format(name)})
            return
        file = server.folder / name.lstrip("/")
        file = file if file.is_file() else server.stand_in or file
        status = server.statuses.pop(0) if server.statuses else 403 if query != server.query else 0
        if status or not file.is_file():
            page = {"Content-Length": 6, "Content-Type": "text/html", **server.extra_headers}
            self.answer(status or server.absent, page, b"<html>")
            return

        body, status, headers = file.read_bytes(), 200, dict(server.extra_headers)
        if server.has_tags:
            headers["ETag"] = f'"{zlib.crc32(body)}"'
        if server.has_ranges:
            status, body, range_headers = self.ranged(body)
            headers |= range_headers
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
