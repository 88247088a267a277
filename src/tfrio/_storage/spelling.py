"""Names that differ only by letter case, which Windows and macOS take for the same file.

tfrio finds a dataset's shards and manifest by comparing names with a folder's listing. So a name
that the user typed in another case must first be changed to the spelling in the listing.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection

from tfrio._storage.names import SetName
from tfrio._storage.store import Store

_SHARD = re.compile(r"-[0-9]{5,}-of-[0-9]{5,}(?!.*-[0-9]{5,}-of-)")


def as_listed(store: Store, folder: str, name: str, names: Collection[str]) -> str:
    """The name of a file or shard set, spelt as it is among the folder's `names`.

    The file system is asked whether the two spellings lead to one file. So on a file system that
    tells cases apart, `name` comes back unchanged.
    """
    if name in names or not store.is_local or SetName(name).files_among(list(names)):
        return name
    folded = SetName(fold_case(name))
    for listed in names:
        if folded.shard_of(fold_case(listed)):
            respelt, as_typed = _exchanged(name, listed)
            if store.info(store.join(folder, as_typed)):
                return respelt
    return name


def fold_case(name: str) -> str:
    """One form for all spellings. On macOS they include "é" as one character and as two."""
    return unicodedata.normalize("NFC", name).lower()


def _exchanged(name: str, listed: str) -> tuple[str, str]:
    """The set's `name` in the spelling of its file `listed`, and that file in `name`'s spelling.

    "Train.rec" and "train-00000-of-00002.rec" give "train.rec" and "Train-00000-of-00002.rec".
    """
    if fold_case(name) == fold_case(listed):
        return listed, name
    if SetName(name).has_placeholder:
        shard = SetName(fold_case(name)).shard_of(fold_case(listed))
        assert shard
        as_typed = SetName(name).file_name(shard)
        start = name.index("{shard")
        end = name.index("}", start) + 1
        digits = len(as_typed) - len(name) + end - start
        after = len(listed) - len(name) + end
        return listed[: after - digits] + name[start:end] + listed[after:], as_typed
    respelt = SetName.holding(listed).name
    found = _SHARD.search(listed)
    assert found
    at = len(name) - len(listed[found.end() :])
    return respelt, name[:at] + found[0] + name[at:]
