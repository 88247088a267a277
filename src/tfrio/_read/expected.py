"""Holding records to the schema that "auto" inferred.

"auto" may have seen only a sample, so a later record may not fit, or may have a new key. Either is
an error: reading on would hide that feature.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tfrio._example.decode.decoder import DecodedColumns, with_feature_name
from tfrio._example.feature_lists import (
    NO_KIND,
    FeatureKey,
    Lists,
    StepLists,
    Stored,
    Wanted,
    features_of,
)
from tfrio._example.parse import parse
from tfrio._hints import Hinted, hinted
from tfrio._read.columns import may_select
from tfrio._row_errors import BadRows, reject
from tfrio._wire.ranges import Spans
from tfrio.errors import Error, SchemaError


@dataclass(frozen=True)
class ExpectedKeys:
    """The stored keys that "auto" saw.

    Attributes:
        keys: Those that `columns` selects.
        columns: What `open` was given.
        is_complete: Whether every record was seen.
    """

    keys: frozenset[FeatureKey]
    columns: tuple[str, ...] | None
    is_complete: bool

    @cached_property
    def _prefixes(self) -> list[str] | None:
        """The names in `columns` that could select a new key, as "steps" does "steps/x"."""
        if self.columns is None:
            return None
        seen = {feature.key for feature in self.keys}
        return [name for name in self.columns if name not in seen]

    def decode(
        self, wanted: Wanted, load: Callable[[Stored], DecodedColumns], payloads: Spans
    ) -> DecodedColumns:
        """Parse the `wanted` keys and any that could be new, and `load` them if none is."""
        stored = parse(payloads, wanted if self._prefixes == [] else Wanted())
        try:
            for feature, found in features_of(stored):
                if feature not in self.keys and may_select(self._prefixes, feature.key):
                    _reject_new_feature(feature, found, stored.count)
            return load(stored)
        except BadRows as bad:
            if self.is_complete:
                raise
            raise _advise(bad) from None


def _reject_new_feature(feature: FeatureKey, found: Lists | StepLists, count: int) -> None:
    is_present = found.row_kinds() != NO_KIND if isinstance(found, Lists) else found.valid
    if is_present is None:
        is_present = np.ones(count, np.bool_)
    try:
        reject(is_present, lambda _: SchemaError("the schema does not have this feature"))
    except BadRows as bad:
        raise with_feature_name(bad, feature.key) from None


def _advise(bad: BadRows) -> BadRows:
    """Return the same rows, with errors that say how to infer from everything."""

    def explain(i: int) -> Error:
        error = bad.explain(i)
        if isinstance(error, SchemaError):
            error.args = (add_sample_advice(error.args[0]),)
        return error

    return BadRows(bad.rows, explain)


def add_sample_advice(message: str) -> Hinted:
    """Return the message, with how to infer from every record in place of its own advice."""
    cause = message.cause if isinstance(message, Hinted) else message
    return hinted(
        f'{cause}; "auto" inferred the schema from a sample',
        "to infer from every record, pass {}",
        "schema=tfrio.infer_schema(source, content=True)",
        command="to infer from every record, run `tfrio schema SOURCE --schema auto --limit all "
        "> schema.json`, and pass --schema schema.json",
    )
