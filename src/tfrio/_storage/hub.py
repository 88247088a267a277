"""Repositories on the Hugging Face Hub, through `HfFileSystem`.

The Hub allows far fewer calls to its API, which lists files, than downloads. So the API is not
asked for a file's version after every read. Each download gives the file's hash in a header, and
the API is asked only when that is not the hash that is expected.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tfrio._storage.names import INDEX_SUFFIXES
from tfrio._storage.remote import RemoteStore
from tfrio._storage.store import Info, Sink


class HubStore(RemoteStore):
    allows_threads = True

    def __init__(self, url: str, storage_options: Mapping[str, Any] | None) -> None:
        super().__init__(url, storage_options)
        # (version, tag) pairs that the API has confirmed. A mirror may have tags of its own.
        self._confirmed: set[tuple[str, str]] = set()
        # By folder, the indexes in its listing. Asking for each would cost six calls for a shard.
        self._indexes: dict[str, dict[str, Info]] = {}

    def names(self, folder: str) -> list[str] | None:
        names = super().names(folder)
        indexes = {p: info for p, info in self._listed.items() if p.endswith(INDEX_SUFFIXES)}
        self._indexes[self.join(folder, "")] = indexes
        return names

    def info(self, path: str) -> Info | None:
        indexes = self._indexes.get(self.join(self.split(path)[0], ""))
        if indexes is not None and path.endswith(INDEX_SUFFIXES):
            return indexes.get(path)
        return super().info(path)

    def create(self, path: str, append: bool = False) -> Sink:
        self._indexes = {}
        return super().create(path, append)

    def _clear_cache(self, path: str) -> None:
        """Without a path, this would also forget that the repository exists, and ask again."""
        self._fs.invalidate_cache(self._inner(path))

    def _info_from(self, entry: Mapping[str, Any]) -> Info:
        """Downloads are tagged with the SHA-256 of a large file, and the git hash of others."""
        info = super()._info_from(entry)
        return info._replace(version=entry["lfs"]["sha256"]) if entry.get("lfs") else info

    def _download(self, path: str, start: int, stop: int, expected: Info) -> bytes:
        """`cat_file` would hide the headers, list the folder, and download more than is asked."""
        with self._asking(path) as fs:
            from huggingface_hub import constants, hf_hub_url
            from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff

            file = fs.resolve_path(self._inner(path))
            url = hf_hub_url(
                file.repo_id,
                file.path_in_repo,
                repo_type=file.repo_type,
                revision=file.revision,
                endpoint=fs.endpoint,
            )
            headers = {**build_hf_headers(token=fs.token), "Range": f"bytes={start}-{stop - 1}"}
            timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
            response = http_backoff("GET", url, headers=headers, timeout=timeout)
            hf_raise_for_status(response)
        tag = _tag_of(response)
        if tag != expected.version and (expected.version, tag) not in self._confirmed:
            self._check_version(path, expected)
            self._confirmed.add((expected.version, tag))
        return bytes(response.content)

    def _confirm(self, path: str, expected: Info) -> None:
        """Each download has been checked already."""


def _tag_of(response: Any) -> str:
    """A large file's hash is in the redirect to the server that stores it."""
    linked = (step.headers.get("X-Linked-Etag") for step in (*response.history, response))
    tag: str = next(filter(None, linked), response.headers.get("ETag", ""))
    return tag.removeprefix("W/").strip('"')
