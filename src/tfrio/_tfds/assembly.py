"""TFDS's features, as the `Assembly` that a `Decoding` takes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from tfrio._example.decode.decoder import Decoder
from tfrio._tfds.decoder import TfdsDecoder, needs_decoder
from tfrio._tfds.features import Feature, Unknown, schema_of
from tfrio._warnings import warn
from tfrio.schema._fields import Schema


@dataclass(frozen=True)
class TfdsFeatures:
    """Some leaves of a features.json, by name."""

    features: dict[str, Feature | Unknown]

    @property
    def names(self) -> Collection[str]:
        return self.features.keys()

    @property
    def schema(self) -> Schema:
        return dict(self._schema)

    @cached_property
    def _schema(self) -> Schema:
        return schema_of(self.features.values())

    @cached_property
    def is_plain(self) -> bool:
        return not any(map(needs_decoder, self.features.values()))

    @cached_property
    def _unknown(self) -> list[Unknown]:
        return [feature for feature in self.features.values() if isinstance(feature, Unknown)]

    @property
    def gives_undescribed(self) -> bool:
        return bool(self._unknown)

    def select(self, names: Sequence[str]) -> TfdsFeatures:
        return TfdsFeatures({name: self.features[name] for name in names})

    def has_undescribed(self, key: str) -> bool:
        prefixes = tuple(f"{feature.name}/" if feature.name else "" for feature in self._unknown)
        return f"{key}/".startswith(prefixes) and key not in self._schema

    def warn_of_undescribed(self) -> None:
        for feature in self._unknown:
            warn(
                f"the TFDS feature {feature.name!r} ({feature.class_name:.100}) cannot be "
                "decoded, so it is given as it is stored"
            )

    def with_encoded_images(self) -> TfdsFeatures:
        return TfdsFeatures({name: _leave_encoded(f) for name, f in self.features.items()})

    def new_decoder(self) -> Decoder:
        known = [feature for feature in self.features.values() if isinstance(feature, Feature)]
        return TfdsDecoder(known, self.schema, self.has_undescribed if self._unknown else None)


def _leave_encoded(feature: Feature | Unknown) -> Feature | Unknown:
    """Return a feature of strings in place of one that holds ordinary image files."""
    if isinstance(feature, Feature) and feature.encoding == "image" and feature.dtype != "float32":
        return feature._replace(dtype="string", shape=(), encoding="none")
    return feature
