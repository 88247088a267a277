"""The rule on links: no source is read through one that leaves the folders that the user named.

A downloaded dataset may hold a link to any file of the machine, whose bytes would then be shipped
in the output. A path that the user typed may itself be a link.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from tfrio._hints import hinted
from tfrio.convert._table import ConvertOptions
from tfrio.errors import FormatError

_FROM_FIRST_WILDCARD = re.compile(r"[^/\\]*[*?\[].*", re.DOTALL)


def list_named_paths(paths: Iterable[str]) -> list[str]:
    """Return what local paths name: a folder, a file and its folder, or the start of a glob."""
    named = []
    for path in paths:
        if os.path.isdir(path):
            named.append(path)
        elif os.path.exists(path):
            named += [path, os.path.dirname(path)]
        else:
            named.append(_FROM_FIRST_WILDCARD.sub("", path))
    return list(dict.fromkeys(map(os.path.abspath, named)))


def is_inside(path: str, folder: str) -> bool:
    """Return whether an absolute path is `folder` or lies under it, going by the names alone."""
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def check_links(path: str, options: ConvertOptions) -> None:
    """Raise if a link takes a local path outside what the user named, unless `follow_links`.

    A path that is outside with no link on the way, such as `../images/a.jpg`, passes.
    """
    if options.follow_links:
        return
    real = os.path.realpath(path)
    plain = os.path.abspath(path)
    if real == plain:
        return
    for named in options.named_paths:
        real_named = os.path.realpath(named)
        if is_inside(real, real_named):
            return
        if os.path.splitdrive(plain)[0] != os.path.splitdrive(named)[0]:
            continue
        if real == os.path.normpath(os.path.join(real_named, os.path.relpath(plain, named))):
            return
    name = os.path.basename(path)
    cause = f"{name} leads through a link to {real}, outside the folders that were named"
    raise FormatError(hinted(cause, "pass {} to read it", "follow_links=True"), path=path)
