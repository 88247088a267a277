"""The part of the Hugging Face Hub that `HfFileSystem` reads, for the dataset `user/data`."""

import hashlib
import re
from functools import lru_cache
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from tests.extras.remote.loopback import Handler, Server


class HubServer(Server):
    """Serves a folder. As on the Hub, JSON is kept in git, and other files are behind a redirect.

    Attributes:
        is_mirror: Tag downloads with something other than the hash that listings give.
    """

    def __init__(self, folder):
        super().__init__(_Handler)
        self.options = {"storage_options": {"endpoint": self.url, "token": "hf_dummy"}}
        self.folder = folder
        self.is_mirror = False
        self.downloads = []  # the size of each

    def api_calls(self):
        """How many there have been since this was last called."""
        calls = sum(path.startswith("/api/") for path in self.requests)
        self.requests.clear()
        return calls


def _hash(file):
    return _cached_hash(file, file.stat().st_mtime_ns)


@lru_cache(256)
def _cached_hash(file, time):
    return hashlib.new(
        "sha1" if file.suffix == ".json" else "sha256", file.read_bytes()
    ).hexdigest()


class _Handler(Handler):
    def do_GET(self):
        url = urlsplit(self.path)
        path = unquote(url.path)
        self.server.requests.append(path)
        if not path.startswith("/cdn/") and self.headers["Authorization"] != "Bearer hf_dummy":
            return self.send(401, {"error": "Unauthorized"}, {"X-Error-Code": "RepoNotFound"})
        if re.fullmatch(r"/api/datasets/user/data(/revision/\w+)?", path):
            return self.send(200, {"id": "user/data", "sha": "0" * 40})
        routes = {
            r"/api/datasets/user/data/tree/\w+/?(.*)": self.list,
            r"/datasets/user/data/resolve/\w+/(.*)": self.resolve,
            r"/cdn/(.*)": self.download,
        }
        self.query = dict(parse_qsl(url.query))
        for pattern, respond in routes.items():
            if found := re.fullmatch(pattern, path):
                return respond(self.server.folder / found[1])
        return self.send(404, {"error": "Not found"}, {"X-Error-Code": "RepoNotFound"})

    def absent(self):
        self.send(404, {"error": "Not found"}, {"X-Error-Code": "EntryNotFound"})

    def name_of(self, file):
        return file.relative_to(self.server.folder).as_posix()

    def list(self, folder):
        if not folder.is_dir():
            return self.absent()
        entries = []
        for file in folder.glob("**/*" if self.query["recursive"].lower() == "true" else "*"):
            entry = {"type": "directory", "path": self.name_of(file), "oid": "0" * 40, "size": 0}
            if file.is_file():
                entry |= {"type": "file", "oid": _hash(file)[:40], "size": file.stat().st_size}
            if file.is_file() and file.suffix != ".json":
                entry["lfs"] = {"oid": _hash(file), "size": entry["size"], "pointerSize": 133}
            entries.append(entry)
        return self.send(200, entries)

    def resolve(self, file):
        if not file.is_file():
            return self.absent()
        if file.suffix == ".json" or self.server.is_mirror:
            return self.download(file)
        location = f"{self.server.url}/cdn/{quote(self.name_of(file))}"
        return self.send(302, headers={"Location": location, "X-Linked-Etag": f'"{_hash(file)}"'})

    def download(self, file):
        status, body, headers = self.ranged(file.read_bytes())
        self.server.downloads.append(len(body))
        is_git_hash = file.suffix == ".json" and not self.server.is_mirror
        tag = _hash(file) if is_git_hash else _hash(file)[::-1]
        self.send(status, body, {**headers, "ETag": f'"{tag}"'})
