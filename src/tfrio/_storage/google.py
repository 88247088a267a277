"""Google Cloud Storage, through gcsfs.

An object that was uploaded with `Content-Encoding: gzip`, as by `gcloud storage cp --gzip-local`,
is stored gzipped and stands for the inflated bytes. Its listed size counts the stored bytes, and a
range of the inflated bytes cannot be asked for. So it is read from its start, in one request.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

from tfrio._storage.compression import inflating
from tfrio._storage.remote import RemoteStore
from tfrio._storage.store import Info, Reader, Source

_SILENT_SECONDS = 60


class GoogleStore(RemoteStore):
    def _info_from(self, entry: Mapping[str, Any]) -> Info:
        info = super()._info_from(entry)
        is_encoded = info.size and entry.get("contentEncoding") == "gzip"
        return info._replace(size=None, is_inflated=True) if is_encoded else info

    def _move(self, path: str, target: str) -> bool:
        """This is atomic, and works in zonal buckets, which cannot copy."""
        try:
            with self._changing(target) as fs:
                if not hasattr(fs, "mv_file"):  # older gcsfs
                    return False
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
        from fsspec.asyn import sync

        assert not start, "a file of unknown size cannot seek"

        def run(*call: Any) -> Any:
            with self._asking(path) as fs:
                return sync(fs.loop, *call)

        response = run(_get, self._fs, self._inner(path))
        try:
            self._check_version(path, expected)
            run(_check_status, response)
            body = _Body(lambda size: run(response.content.read, size))
            if response.headers.get("Content-Encoding") != "gzip":  # the server has inflated it
                yield body
                return
            with inflating(lambda: nullcontext(body), "gzip", can_reopen=False) as reader:
                yield reader
        finally:
            self._fs.loop.call_soon_threadsafe(response.release)


async def _get(fs: Any, path: str) -> Any:
    """Start a download with gcsfs's session and credentials. gcsfs would hold it all in memory."""
    from aiohttp import ClientTimeout

    await fs._set_session()
    return await fs.session.get(
        fs.url(path),
        params=fs._get_params({}),
        headers=fs._get_headers({"Accept-Encoding": "gzip"}),
        auto_decompress=False,
        timeout=ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS),
    )


async def _check_status(response: Any) -> None:
    response.raise_for_status()


class _Body:
    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read

    def readinto(self, target: memoryview) -> int:
        content = self._read(len(target))
        target[: len(content)] = content
        return len(content)
