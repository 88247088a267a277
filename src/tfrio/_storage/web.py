"""Files on a web server: read only, with no listing, and perhaps with no ranges or lengths.

fsspec supplies the session and its options. The requests are made here, since fsspec takes any
failure for a missing file, does not check that a range was honoured, and cannot resume a download.
"""

from __future__ import annotations

import errno
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeVar
from urllib.parse import quote

from tfrio._row_errors import UsageError
from tfrio._storage.names import is_companion
from tfrio._storage.remote import RemoteStore, check_is_same
from tfrio._storage.store import Info, Reader, Sink, fill

T = TypeVar("T")

_PAUSES = (0.1, 0.5, 2.0)  # seconds before each new try, while no bytes arrive
_SILENT_SECONDS = 60
_BUSY = (408, 429, 500, 502, 503, 504)
_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+|\*)")


class WebStore(RemoteStore):
    """A URL's query string goes with its folder, so the files beside it are asked for alike."""

    _SUFFIX = re.compile(r"([^?#]*)(.*)", re.DOTALL)

    def __init__(self, url: str, storage_options: Any) -> None:
        # A signature covers the URL as it is spelt, so aiohttp must not spell it afresh.
        super().__init__(url, {"encoded": True, **(storage_options or {})})
        self._has_ranges = False

    def names(self, folder: str) -> None:
        return None

    def glob(self, pattern: str) -> list[str]:
        if "*" in self._divided(pattern)[0]:
            message = "a web server cannot be listed: give a list of URLs, or a shard set's name"
            raise UsageError(message, path=pattern)
        return []

    def create(self, path: str, append: bool = False) -> Sink:
        raise UsageError("a web server can be read, but not written to", path=self._url)

    def can_seek(self, path: str) -> bool:
        self._expected(path)
        return self._has_ranges

    def _look(self, path: str) -> Info:
        """By GET, which shows whether ranges work, and is all that a signed URL allows."""
        with closing(_retrying(path, lambda: _Response(self._fs, path, 0, 1))) as response:
            if response.is_page and is_companion(self.split(path)[1]):
                raise FileNotFoundError(path)  # some servers answer every name with a page
            self._has_ranges |= response.is_partial
            return response.info

    def _confirm(self, path: str) -> None:
        """Each response has been checked already."""

    @contextmanager
    def open(
        self, path: str, start: int, stop: int | None, expected: Info | None = None
    ) -> Iterator[Reader]:
        with closing(_Download(self._fs, path, self._expected(path), start, stop)) as download:
            yield download

    def _fetch(self, path: str, start: int, stop: int) -> bytes:
        target = memoryview(bytearray(stop - start))
        with self.open(path, start, stop) as reader:
            return bytes(target[: fill(reader, target)])

    def read_head(self, path: str, size: int, expected: Info | None = None) -> bytes:
        known = self._expected(path).size
        return self._fetch(path, 0, size if known is None else min(size, known))


def _retrying(url: str, attempt: Callable[[], T]) -> T:
    from aiohttp import ClientError

    pauses = iter(_PAUSES)
    while True:
        try:
            return attempt()
        except (ClientError, ConnectionError, TimeoutError) as error:
            if (pause := next(pauses, None)) is None:
                cause = str(error) or type(error).__name__
                raise ConnectionError(errno.EIO, f"The download failed ({cause})", url) from error
        time.sleep(pause)


class _Response:
    """The answer to one GET of a range. The server may send the whole file instead.

    Attributes:
        position: The offset in the file of the next byte to come.
    """

    def __init__(self, fs: Any, url: str, start: int, stop: int | None) -> None:
        from fsspec.asyn import sync

        self._loop = fs.loop
        self._run: Callable[..., Any] = lambda *call: sync(self._loop, *call)
        self._response = response = self._run(self._get, fs, url, start, stop)
        self.is_partial = response.status in (206, 416)  # an empty file has no first byte
        self.is_page = response.content_type == "text/html"
        self.position, size = 0, response.content_length
        stated = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        if response.status == 206 and stated and int(stated[1]) <= start:
            self.position, size = int(stated[1]), None if stated[2] == "*" else int(stated[2])
        elif response.status == 416:
            size = 0
        elif response.status != 200:
            self.close()
            raise _refusal(url, response.status, response.reason)
        version = response.headers.get("ETag") or response.headers.get("Last-Modified")
        self.info = Info("file", size, None, version)

    @staticmethod
    async def _get(fs: Any, url: str, start: int, stop: int | None) -> Any:
        from aiohttp import ClientTimeout

        options = {**fs.kwargs, "auto_decompress": False}  # offsets count the stored bytes
        options["headers"] = {
            **options.get("headers", {}),
            "Accept-Encoding": "identity",
            "Range": f"bytes={start}-{'' if stop is None else stop - 1}",
        }
        if "timeout" not in fs.client_kwargs:  # aiohttp's own would end any download at 5 minutes
            patience = ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS)
            options.setdefault("timeout", patience)
        session = await fs.set_session()
        return await session.get(fs.encode_url(quote(url, "%/:?#[]@!$&'()*+,;=")), **options)

    def readinto(self, target: memoryview) -> int:
        content = self._run(self._response.content.read, len(target))
        target[: len(content)] = content
        self.position += len(content)
        return len(content)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._response.release)


def _refusal(url: str, status: int, reason: str) -> OSError:
    if status in _BUSY:
        return ConnectionError(f"HTTP {status} {reason}")
    codes = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}
    return OSError(codes.get(status, errno.EIO), f"HTTP {status} {reason}", url)


class _Download:
    """One stretch of a file. If the connection drops, it goes on from where it was."""

    def __init__(self, fs: Any, url: str, expected: Info, start: int, stop: int | None) -> None:
        self._fs, self._url, self._expected = fs, url, expected
        self._start = self._position = start
        self._stop = min((end for end in (stop, expected.size) if end is not None), default=None)
        self._response: _Response | None = None

    def readinto(self, target: memoryview) -> int:
        if self._stop is not None:
            target = target[: max(self._stop - self._position, 0)]
        count = _retrying(self._url, lambda: self._read(target)) if target else 0
        self._position += count
        return count

    def _read(self, target: memoryview) -> int:
        try:
            response = self._response or self._connect()
            while (unwanted := self._position - response.position) > 0:
                if not response.readinto(target[:unwanted]):
                    raise ConnectionError(f"the response ends before byte {self._position}")
            count = response.readinto(target)
            if not count and self._expected.size is not None:
                raise ConnectionError(f"the response ends at byte {self._position}")
        except BaseException:
            self.close()
            raise
        return count

    def _connect(self) -> _Response:
        if self._position > self._start and self._expected.version is None:
            message = "The connection dropped, and with no ETag or date it is not safe to resume"
            raise OSError(errno.EIO, message, self._url)
        self._response = _Response(self._fs, self._url, self._position, self._stop)
        check_is_same(self._url, self._expected, self._response.info)
        return self._response

    def close(self) -> None:
        if self._response:
            self._response.close()
            self._response = None
