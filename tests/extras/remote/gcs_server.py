"""The part of Google Cloud Storage's JSON API that gcsfs uses, for one bucket."""

import gzip
import json
import re
import threading
from dataclasses import dataclass, field
from itertools import count
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.extras.remote.loopback import Handler, Server

_generations = count(1_700_000_000_000_000)


@dataclass
class Blob:
    content: bytes
    encoding: str | None = None
    generation: int = field(default_factory=lambda: next(_generations))
    edits: int = 1  # of its metadata

    def resource(self, name):
        return {
            "kind": "storage#object",
            "bucket": "bucket",
            "name": name,
            "size": str(len(self.content)),
            "generation": str(self.generation),
            "metageneration": str(self.edits),
            "etag": f"{self.generation}/{self.edits}",
            "timeCreated": "2024-01-01T00:00:00.000Z",
            "updated": f"2024-01-01T00:00:{self.edits:02d}.000Z",
            **({"contentEncoding": self.encoding} if self.encoding else {}),
        }


class GcsServer(Server):
    """Attributes:

    refusal: If set, the status for listing. As on GCS, absent objects then get it too.
    always_inflates: Inflate a gzip-encoded object even for a client that accepts gzip.
    cut: How many bytes of a download to send before hanging up.
    """

    def __init__(self):
        super().__init__(_Handler)
        self.options = {"storage_options": {"endpoint_url": self.url, "token": "anon"}}
        self.blobs, self.uploads = {}, {}
        self.refusal = self.cut = None
        self.creating = threading.Lock()
        self.can_move = self.accepts_parts = True
        self.always_inflates = False

    def upload(self, folder, gzipped=lambda name: False):
        for file in folder.iterdir():
            content, is_encoded = file.read_bytes(), gzipped(file.name)
            blob = Blob(gzip.compress(content), "gzip") if is_encoded else Blob(content)
            self.blobs[file.name] = blob


class _Handler(Handler):
    def route(self):
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, url.path))
        bucket = "/storage/v1/b/bucket"
        routes = {
            f"GET {bucket}": lambda: self.send(200, {"kind": "storage#bucket", "name": "bucket"}),
            f"GET {bucket}/o": self.list,
            f"GET {bucket}/o/([^/]+)": self.describe,
            f"GET /download{bucket}/o/([^/]+)": self.download,
            f"DELETE {bucket}/o/([^/]+)": self.delete,
            f"POST {bucket}/o/([^/]+)/rewriteTo/b/bucket/o/([^/]+)": self.copy,
            f"POST {bucket}/o/([^/]+)/moveTo/o/([^/]+)": self.move,
            f"POST /upload{bucket}/o": self.start_upload,
            "POST /uploads/(.+)": self.continue_upload,
            "DELETE /uploads/(.+)": self.cancel_upload,
        }
        for pattern, respond in routes.items():
            if found := re.fullmatch(pattern, f"{self.command} {url.path}"):
                try:
                    return respond(*map(unquote, found.groups()))
                except KeyError:
                    return self.fail(self.server.refusal or 404)
        return self.fail(404)

    do_GET = do_POST = do_DELETE = route

    def fail(self, status):
        self.send(status, {"error": {"code": status, "message": "The caller cannot have it."}})

    def list(self):
        if self.server.refusal:
            return self.fail(self.server.refusal)
        prefix, delimiter = self.query.get("prefix", ""), self.query.get("delimiter")
        items, prefixes = [], set()
        for name, blob in sorted(self.server.blobs.copy().items()):
            folder, slash, _ = name.removeprefix(prefix).partition("/")
            if name.startswith(prefix) and delimiter and slash:
                prefixes.add(f"{prefix}{folder}/")
            elif name.startswith(prefix):
                items.append(blob.resource(name))
        listing = {"kind": "storage#objects", "items": items, "prefixes": sorted(prefixes)}
        return self.send(200, listing)

    def describe(self, name):
        self.send(200, self.server.blobs[name].resource(name))

    def download(self, name):
        blob = self.server.blobs[name]
        if not blob.encoding:
            status, body, headers = self.ranged(blob.content)
        elif self.server.always_inflates or "gzip" not in self.headers["Accept-Encoding"]:
            status, body, headers = 200, gzip.decompress(blob.content), {}
        else:
            status, body, headers = 200, blob.content, {"Content-Encoding": "gzip"}
        self.answer(status, {"Content-Length": len(body), **headers}, body[: self.server.cut])
        self.close_connection = self.server.cut is not None

    def delete(self, name):
        del self.server.blobs[name]
        self.send(204)

    def put(self, name, blob):
        self.server.blobs[name] = Blob(blob.content, blob.encoding)
        return self.server.blobs[name].resource(name)

    def copy(self, name, target):
        resource = self.put(target, self.server.blobs[name])
        return self.send(200, {"done": True, "resource": resource})

    def move(self, name, target):
        if not self.server.can_move:
            return self.fail(404)
        return self.send(200, self.put(target, self.server.blobs.pop(name)))

    def upload_at_once(self):
        """The body has two parts: the object's JSON, and its content."""
        boundary = self.headers.get_param("boundary").encode()
        _, about, content, _ = (b"\n" + self.body).split(b"\n--" + boundary)
        name = json.loads(about.partition(b"\n\n")[2])["name"]
        with self.server.creating:
            if self.query.get("ifGenerationMatch") == "0" and name in self.server.blobs:
                return self.fail(412)
            return self.send(200, self.put(name, Blob(content.partition(b"\n\n")[2])))

    def start_upload(self):
        if self.query["uploadType"] == "multipart":
            return self.upload_at_once()
        key = str(next(_generations))
        self.server.uploads[key] = (self.query["name"], bytearray())
        return self.send(200, headers={"Location": f"{self.server.url}/uploads/{key}"})

    def continue_upload(self, key):
        if not self.server.accepts_parts:
            return self.fail(403)
        name, content = self.server.uploads[key]
        content += self.body
        if self.headers["Content-Range"].endswith("/*"):
            return self.send(308, headers={"Range": f"bytes=0-{len(content) - 1}"})
        del self.server.uploads[key]
        return self.send(200, self.put(name, Blob(bytes(content))))

    def cancel_upload(self, key):
        del self.server.uploads[key]
        self.send(499)
