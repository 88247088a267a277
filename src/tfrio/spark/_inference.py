"""Fields for records that have no manifest."""

from __future__ import annotations

from tfrio import Dataset
from tfrio._example.decode.decoder import DecodedColumns
from tfrio._example.decode.schemaless import Label, SchemalessDecoder
from tfrio._example.inference import Survey
from tfrio.schema._fields import Field, Schema, Steps


class _TableSurvey(Survey):
    """As `infer_schema`, but a lone value is a scalar even if optional, and a step is a list."""

    def __init__(self) -> None:
        super().__init__()
        self._lists: set[Label] = set()

    def add(self, decoded: DecodedColumns, count: int) -> None:
        super().add(decoded, count)
        self._lists |= {label for label, c in decoded.items() if (c.lengths[c.valid] != 1).any()}

    def _field(self, label: Label, name: str) -> Field:
        field = super()._field(label, name)
        if isinstance(field, Steps):
            return field._replace(field=field.field._replace(shape=field.field.shape or (1,)))
        return field if label in self._lists else field._replace(shape=())


def inferred_schema(dataset: Dataset) -> Schema:
    survey = _TableSurvey()
    for piece in dataset._pieces(SchemalessDecoder(dataset._settings.columns), dataset._run()):
        survey.add(piece.columns, len(piece.positions))
    return survey.schema()
