"""Google Cloud Storage, through gcsfs.

An object that was uploaded with `Content-Encoding: gzip`, as by `gcloud storage cp --gzip-local`,
is stored gzipped and stands for the inflated bytes. Its listed size counts the stored bytes, and a
range of the inflated bytes cannot be asked for. So it is read from its start, in one request,
which is made again if the connection drops.
"""

from __future__ import annotations

import errno
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from typing import Any

from tfrio._storage.compression import inflating
from tfrio._storage.remote import RemoteStore
from tfrio._storage.store import Info, Reader, Source

_SILENT_SECONDS = 60
_MOST_RECONNECTIONS = 3  # in a row, that bring no new bytes


class GoogleStore(RemoteStore):
    def _info_from(self, entry: Mapping[str, Any]) -> Info:
        info = super()._info_from(entry)
        is_encoded = info.size and entry.get("contentEncoding") == "gzip"
        return info._replace(size=None, is_inflated=True) if is_encoded else info

    def _move(self, path: str, target: str) -> bool:
        """This is atomic, and works in zonal buckets, which cannot copy."""
        try:
            with self._changing(target) as fs:
                fs.mv_file(self._inner(path), self._inner(target))
        except FileNotFoundError:  # which is also the answer of an emulator that cannot move
            return False
        return True

    def read_head(self, path: str, size: int, expected: Info | None = None) -> bytes:
        if expected and expected.is_inflated:
            return Source.read_head(self, path, size, expected)
        return super().read_head(path, size, expected)

    @contextmanager
    def open(
        self, path: str, start: int, stop: int | None, expected: Info | None = None
    ) -> Iterator[Reader]:
        expected = expected or self._fresh_info(path)
        read = self._open_inflated if expected.is_inflated else super().open
        with read(path, start, stop, expected) as reader:
            yield reader

    @contextmanager
    def _open_inflated(
        self, path: str, start: int, stop: int | None, expected: Info
    ) -> Iterator[Reader]:
        assert not start, "a file of unknown size cannot seek"
        with closing(_Download(self, path, expected)) as body:
            body.connect()
            if body.encoding != "gzip":  # the server has inflated it
                yield body
                return
            with inflating(lambda: nullcontext(body), "gzip", can_reopen=False) as reader:
                yield reader


class _Download:
    """The body of a whole object, as the server sends it.

    Attributes:
        encoding: The `Content-Encoding` of the answer, once `connect` has been called.
    """

    def __init__(self, store: GoogleStore, path: str, expected: Info) -> None:
        self._store = store
        self._path = path
        self._expected = expected
        self._response: Any = None
        self._delivered = 0
        self._received = 0  # of the present response
        self.encoding: str | None = None

    def _run(self, *call: Any) -> Any:
        from fsspec.asyn import sync

        with self._store._asking(self._path) as fs:
            return sync(fs.loop, *call)

    def connect(self) -> None:
        """Start the download. gcsfs's own rule retries a busy server, as for any other object."""
        from gcsfs.retry import retry_request

        self.close()
        fs = self._store._fs
        request = retry_request(_request, retries=fs.retries)
        try:
            self._response = self._run(request, fs, self._store._inner(self._path))
        finally:  # if the request failed, a changed object is the likeliest cause
            self._store._check_version(self._path, self._expected)
        self._received = 0
        encoding = self._response.headers.get("Content-Encoding")
        if self._delivered and encoding != self.encoding:
            raise OSError(
                errno.EIO, "The download dropped, and came back in another form", self._path
            )
        self.encoding = encoding

    def readinto(self, target: memoryview) -> int:
        for _ in range(_MOST_RECONNECTIONS):
            try:
                return self._read(target)
            except OSError:
                self.connect()
        return self._read(target)

    def _read(self, target: memoryview) -> int:
        while self._received < self._delivered:
            repeated = self._run(self._response.content.read, self._delivered - self._received)
            if not repeated:
                message = f"The download ends before byte {self._delivered}"
                raise ConnectionError(errno.EIO, message, self._path)
            self._received += len(repeated)
        content = self._run(self._response.content.read, len(target))
        target[: len(content)] = content
        self._received += len(content)
        self._delivered += len(content)
        return len(content)

    def close(self) -> None:
        if self._response is not None:
            self._store._fs.loop.call_soon_threadsafe(self._response.release)
            self._response = None


async def _request(fs: Any, path: str) -> Any:
    """Start a download with gcsfs's session and credentials. gcsfs would hold it all in memory."""
    from aiohttp import ClientTimeout
    from gcsfs.retry import validate_response

    await fs._set_session()
    response = await fs.session.get(
        fs.url(path),
        params=fs._get_params({}),
        headers=fs._get_headers({"Accept-Encoding": "gzip"}),
        auto_decompress=False,
        timeout=ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS),
    )
    if not response.ok:
        validate_response(response.status, await response.read(), path)
        response.raise_for_status()  # gcsfs lets 499 pass
    return response
