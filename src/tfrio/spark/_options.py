"""Spark's options, which all arrive as text, and with their names in lower case."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from tfrio._records.schemas import given_schema
from tfrio.errors import UsageError
from tfrio.schema import from_json
from tfrio.schema._fields import Schema

_SHARED = ("schema", "storageOptions")


class SparkOptions:
    """Refuses names other than `known`, since a typing slip would otherwise go unnoticed."""

    def __init__(self, given: Mapping[str, str], *known: str) -> None:
        self._given = dict(given)
        names = (*known, *_SHARED)
        unknown = self._given.keys() - {"path", "paths", *map(str.lower, names)}
        if unknown:
            raise UsageError(f"{min(unknown)!r} is not among the options {', '.join(names)}")

    def text(self, name: str) -> str | None:
        return self._given.get(name.lower())

    def number(self, name: str) -> int | None:
        text = self.text(name)
        if text is not None and not (text.isdecimal() and int(text)):
            raise UsageError(f"{name} is a whole number above 0, not {text!r}")
        return None if text is None else int(text)

    def choice(self, name: str, *choices: str) -> str | None:
        text = self.text(name)
        if text is not None and text.lower() not in choices:
            raise UsageError(f"{name} is one of {', '.join(choices)}; not {text!r}")
        return text and text.lower()

    @property
    def source(self) -> str | list[str]:
        source: str | list[str] = self.text("path") or json.loads(self.text("paths") or "[]")
        if not source:
            raise UsageError("give a path to load() or save()")
        return source

    @property
    def storage_options(self) -> dict[str, Any]:
        try:
            return {**json.loads(self.text("storageOptions") or "{}")}
        except (ValueError, TypeError):  # not quoted, since it may hold a secret
            raise UsageError("storageOptions is a JSON object: pass json.dumps(...)") from None

    @property
    def schema(self) -> Schema | None:
        text = self.text("schema")
        if text and text.lstrip().startswith("{"):
            return from_json(text)
        return given_schema(text, self.storage_options)
