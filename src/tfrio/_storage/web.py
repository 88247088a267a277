"""Files on a web server: read only, with no listing, and perhaps with no ranges or lengths.

fsspec supplies the session and its options. The requests are made here, since fsspec takes any
failure for a missing file, does not check that a range was honoured, and cannot resume a download.

A dropped download resumes if the server gave an ETag or a date. It fails after three retries that
bring nothing, and a Retry-After header is obeyed for up to five minutes. A URL's query string is
also sent for its manifest and its index.
"""

from __future__ import annotations

import errno
import re
import time
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar
from urllib.parse import quote
from urllib.request import getproxies

from tfrio._hints import hinted
from tfrio._storage.names import INDEX_SUFFIXES, is_companion, is_manifest
from tfrio._storage.remote import RemoteStore, check_is_same
from tfrio._storage.store import FileGoneError, Info, Reader, Sink, Source, fill
from tfrio._warnings import warn
from tfrio.errors import UsageError

T = TypeVar("T")

_PAUSES = (0.1, 0.5, 2.0)  # seconds before each new try, while no bytes arrive
_MOST_RETRY_AFTER = 300  # seconds; if the server asks for a longer wait, fail at once
_SILENT_SECONDS = 60
_BUSY = (408, 429, 500, 502, 503, 504)
_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+|\*)")
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_SAMPLE_BYTES = 4096


class _RefusedError(OSError):
    """A status that trying again will not change, other than "not found" and "forbidden"."""


class _BusyError(ConnectionError):
    """A status that asks for another try, perhaps after a number of seconds."""

    retry_after = 0.0


class WebStore(RemoteStore):
    """A URL's query string is also sent for the files beside it, such as its manifest."""

    _SUFFIX = re.compile(r"([^?#]*)(.*)", re.DOTALL)
    _REFUSALS = (PermissionError, _RefusedError)

    def __init__(self, url: str, storage_options: Any) -> None:
        options = dict(storage_options or {})
        # A signature covers the URL's exact spelling, so aiohttp must not quote it again.
        options.setdefault("encoded", True)
        options["client_kwargs"] = {
            "requote_redirect_url": False,
            # Only for a proxy: this also turns on ~/.netrc, which clashes with an Authorization.
            "trust_env": bool(getproxies()),
            **(options.get("client_kwargs") or {}),
        }
        super().__init__(url, options)
        self._has_ranges = False  # known once `info` has been called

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
        return self._has_ranges

    def _fresh_info(self, path: str) -> Info:
        try:
            return _retry(path, lambda: self._ask_for_start(path))
        except ConnectionError as error:
            if not is_manifest(self.split(path)[1]):
                raise
            # Reading on without it would give raw bytes whenever the server has a bad moment.
            advice = "pass {} to read the files without their manifest"
            message = hinted(str(error.strerror), advice, "manifest=False")
            raise ConnectionError(errno.EIO, message, path) from error

    def _ask_for_start(self, url: str) -> Info:
        """Uses GET, which shows whether ranges work, and is all that a signed URL allows."""
        name = self.split(url)[1]
        size = _SAMPLE_BYTES if is_manifest(name) or name.endswith(INDEX_SUFFIXES) else 1
        with closing(_Response(self._fs, url, 0, size)) as response:
            # Some servers answer every name with a web page, or with the data file.
            if response.is_page and is_companion(name):
                raise FileNotFoundError(url)
            if size > 1 and _is_something_else(response, url, name):
                raise FileNotFoundError(url)
            self._has_ranges |= response.is_partial
            return response.info

    def _check_version(self, path: str, expected: Info) -> None:
        """Each response has been checked already."""

    @contextmanager
    def open(
        self, path: str, start: int, stop: int | None, expected: Info | None = None
    ) -> Iterator[Reader]:
        expected = expected or self._fresh_info(path)
        with closing(_Download(self._fs, path, expected, start, stop)) as download:
            yield download

    def _fetch(self, path: str, start: int, stop: int, expected: Info) -> bytes:
        target = memoryview(bytearray(stop - start))
        with self.open(path, start, stop, expected) as reader:
            return bytes(target[: fill(reader, target)])

    def read_head(self, path: str, size: int, expected: Info | None = None) -> bytes:
        return Source.read_head(self, path, size, expected)


def _is_something_else(response: _Response, url: str, name: str) -> bool:
    """Return whether the answer for a manifest or an index, which are text, is plainly not one."""
    target = memoryview(bytearray(_SAMPLE_BYTES))
    head = bytes(target[: fill(response, target)])
    if not is_manifest(name):
        return bool(_NOT_TEXT.search(head))
    is_object = head.removeprefix(BOM_UTF8).lstrip().startswith(b"{")
    if is_object and (b'"version"' in head or len(head) == _SAMPLE_BYTES):
        return False
    is_data_file = _NOT_TEXT.search(head) and not response.is_encoded
    if not is_data_file:
        warn(f"the server's answer for {url} is not a manifest, so the data is read without one")
    return True


def _retry(url: str, attempt: Callable[[], T]) -> T:
    from aiohttp import ClientError

    pauses = iter(_PAUSES)
    while True:
        try:
            return attempt()
        except (ClientError, ConnectionError, TimeoutError) as error:
            asked = error.retry_after if isinstance(error, _BusyError) else 0
            pause = next(pauses, None)
            if pause is None or asked > _MOST_RETRY_AFTER:
                cause = str(error) or type(error).__name__
                raise ConnectionError(errno.EIO, f"The download failed ({cause})", url) from error
        time.sleep(max(pause, asked))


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
        self.is_encoded = "Content-Encoding" in response.headers
        self.position, size = 0, response.content_length
        stated = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        if response.status == 206 and stated and int(stated[1]) <= start:
            self.position, size = int(stated[1]), None if stated[2] == "*" else int(stated[2])
        elif response.status == 416:
            size = 0
        elif response.status != 200:
            self.close()
            raise _make_error(url, response)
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


def _make_error(url: str, response: Any) -> OSError:
    message = f"HTTP {response.status} {response.reason}"
    if response.status in _BUSY:
        seconds = _seconds_to_wait(response.headers.get("Retry-After", ""))
        if seconds:
            message += f", try again in {seconds:.0f} seconds"
        busy = _BusyError(message)
        busy.retry_after = seconds
        return busy
    if response.status in (401, 403):
        return PermissionError(errno.EACCES, message, url)
    if response.status in (404, 410):
        return FileNotFoundError(errno.ENOENT, message, url)
    return _RefusedError(errno.EIO, message, url)


def _seconds_to_wait(retry_after: str) -> float:
    """The header is a number of seconds or a date. Anything else counts as 0."""
    if re.fullmatch(r"[0-9]+", retry_after):
        return float(retry_after)
    date = parsedate_tz(retry_after)
    return max(mktime_tz(date) - time.time(), 0) if date else 0


class _Download:
    """One range of a file. If the connection drops, the download resumes where it stopped."""

    def __init__(self, fs: Any, url: str, expected: Info, start: int, stop: int | None) -> None:
        self._fs, self._url, self._expected = fs, url, expected
        self._start = self._position = start
        self._stop = min((end for end in (stop, expected.size) if end is not None), default=None)
        self._response: _Response | None = None

    def readinto(self, target: memoryview) -> int:
        if self._stop is not None:
            target = target[: max(self._stop - self._position, 0)]
        count = _retry(self._url, lambda: self._read(target)) if target else 0
        self._position += count
        return count

    def _read(self, target: memoryview) -> int:
        try:
            response = self._response or self._connect()
            while response.position < self._position:  # the server ignored the range
                if not response.readinto(target[: self._position - response.position]):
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
        try:
            self._response = _Response(self._fs, self._url, self._position, self._stop)
        except FileNotFoundError as error:
            raise FileGoneError.at(self._url) from error
        check_is_same(self._url, self._expected, self._response.info)
        return self._response

    def close(self) -> None:
        if self._response:
            self._response.close()
            self._response = None
