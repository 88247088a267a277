"""Joining examples into batches, and turning columns into what PyTorch expects.

PyTorch's default collate function cannot join lists that differ in length, or missing values. It
chooses what to do by looking up an example's type in a table. So our examples have types of their
own, `Example` and `Parts`, and this module adds those to the table.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.utils.data._utils.collate import default_collate_fn_map

import tfrio
from tfrio._columns import Batch, Column, insert_missing, is_masked, join, ragged_of_counts
from tfrio.errors import UsageError
from tfrio.schema._message_classes import is_message
from tfrio.torch._padding import Padding
from tfrio.torch._sending import LightDict, LightList, send_lightly

# A column on its way to PyTorch. A transform's values may already be a tensor, or stay a list.
Gathered: TypeAlias = Column | torch.Tensor | list[Any]

_ANY_RAGGED = tfrio.Ragged(np.zeros(0, np.int64), [0])


class Example(dict[str, Any]):
    """One example.

    Attributes:
        models: An empty column for each feature that no transform has changed. A batch takes the
            column's type from it, so the type does not depend on which examples are in the batch.
    """

    __slots__ = ("models", "padding")
    models: Batch
    padding: Padding | None


class Parts(tuple[Any, ...]):
    """An example that a transform has made a tuple, such as `(image, label)`."""

    padding: Padding | None = None


class ExampleMaker:
    """Turns a view's examples into ones that PyTorch can batch."""

    def __init__(
        self,
        view: tfrio.Dataset,
        transform: Callable[[Any], Any] | None,
        pad: Mapping[Any, Any] | None,
    ) -> None:
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be a function of one example, not {transform!r:.40}")
        self.transform = transform
        self.padding = None if pad is None or pad == {} else Padding(pad, view.schema)
        self._models = None if view.schema is None else view._reader.empty_batch()
        if self.padding and self._models is not None and transform is None:
            self.padding.check_names(self._models)

    def __call__(self, decoded: dict[str, Any]) -> Any:
        example = Example(decoded)
        example.models = models = self._models or dict.fromkeys(decoded, _ANY_RAGGED)
        example.padding = self.padding
        if self.transform is None:
            return example
        result = self.transform(example)
        if result is None:
            raise UsageError(
                "transform returned None, but it must return an example; to leave records out, "
                "use the view's filter()"
            )
        if type(result) is tuple:
            parts = Parts(result)
            parts.padding = self.padding
            return parts
        if self.padding and not isinstance(result, Mapping):
            kind = type(result).__name__
            raise UsageError(f"pad= needs transform to return a dict or a tuple, not {kind}")
        if type(result) not in (dict, Example) and not self.padding:
            return result
        example = Example(result)
        example.models = {k: models[k] for k, v in decoded.items() if result.get(k) is v}
        example.padding = self.padding
        return example


def batch_of(columns: Mapping[str, Gathered], padding: Padding | None) -> dict[str, Any]:
    """A view's batch, for PyTorch."""
    if padding:
        columns = padding.applied(columns)
    batch = {name: _converted(column) for name, column in columns.items()}
    return LightDict(batch) if torch.utils.data.get_worker_info() else batch


def collate(examples: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    """The batch of one or more examples, or of one feature's values."""
    if isinstance(examples[0], Example):
        return _collate_features(examples)
    if isinstance(examples[0], Parts):
        return _collate_parts(examples)
    return _converted(_column_by_values(examples))


def _collate_parts(examples: Sequence[Parts]) -> list[Any]:
    padding = examples[0].padding
    columns = {
        place: list(values) if padding and place in padding.fills else collate(values)
        for place, values in enumerate(zip(*examples, strict=True))
    }
    parts = [*map(_converted, (padding.applied(columns) if padding else columns).values())]
    return LightList(parts) if torch.utils.data.get_worker_info() else parts


def _collate_features(examples: Sequence[Any]) -> dict[str, Any]:
    names: Any = examples[0].keys()
    if any(example.keys() != names for example in examples):
        names = dict.fromkeys(chain.from_iterable(examples))
    models, padding = examples[0].models, examples[0].padding
    is_uniform = all(getattr(example, "models", None) is models for example in examples)
    columns: dict[str, Gathered] = {}
    for name in names:
        values = [example.get(name) for example in examples]
        model = models.get(name) if is_uniform else _common_model(name, examples)
        if model is not None:
            columns[name] = _column_like(model, values)
        else:
            is_padded = padding and name in padding.fills
            columns[name] = values if is_padded else _column_by_values(values)
    return batch_of(columns, padding)


def _common_model(name: str, examples: Sequence[Any]) -> Column | None:
    """A feature's model, unless a transform has changed the feature in any of the examples."""
    model = None
    for example in examples:
        if name in example and (model := getattr(example, "models", {}).get(name)) is None:
            return None
    return model


def _column_like(model: Column, values: Sequence[Any]) -> Gathered:
    """The column that the view itself would give, as long as the values still fit it."""
    is_ragged = isinstance(model, tfrio.Ragged)
    if isinstance(model, np.ndarray) and model.dtype == object:
        return [_converted(value) for value in values]
    first = next((value for value in values if value is not None), None)
    if not isinstance(first, np.ndarray | np.generic | tfrio.Ragged | None):
        return _column_by_values(values)
    if is_ragged and not isinstance(first, np.generic):
        return _with_missing(values, lambda rows: _ragged(rows) if rows else model)
    if is_masked(model):
        return _with_missing(values, lambda rows: np.array(rows) if rows else np.asarray(model))
    try:
        column = np.array(values)
    except ValueError:
        return _column_by_values(values)
    return _column_by_values(values) if column.dtype == object else column


def _column_by_values(values: Sequence[Any]) -> Gathered:
    """The column of values that a transform made: stacked if their shapes agree."""
    present = [value for value in values if value is not None]
    is_whole = len(present) == len(values)
    if not present or isinstance(present[0], str | bytes) or is_message(present[0]):
        return list(values)
    if isinstance(present[0], tfrio.Ragged):
        return _with_missing(values, _ragged)
    if isinstance(present[0], torch.Tensor):
        is_even = is_whole and len({value.shape for value in present}) == 1
        return torch.stack(present) if is_even else list(values)
    if not isinstance(present[0], np.ndarray | np.generic | int | float):
        is_uneven = isinstance(present[0], list) and len(set(map(len, present))) > 1
        usual: Any = torch.utils.data.default_collate
        return usual(present) if is_whole and not is_uneven else list(values)
    shapes = {getattr(value, "shape", ()) for value in present}
    if len(shapes) == 1:
        return np.array(present) if is_whole else _with_missing(values, np.array)
    if () not in shapes and len({shape[1:] for shape in shapes}) == 1:
        return _with_missing(values, _ragged)
    return [_converted(value) for value in values]


def _with_missing(values: Sequence[Any], gather: Callable[[list[Any]], Column]) -> Column:
    column = gather([value for value in values if value is not None])
    if len(column) == len(values) and isinstance(column, tfrio.Ragged):
        return column
    return insert_missing(column, np.array([value is None for value in values]))


def _ragged(rows: list[Any]) -> tfrio.Ragged:
    return ragged_of_counts(join(rows), np.fromiter(map(len, rows), np.int64, len(rows)))


def _converted(column: object) -> Any:
    """A plain array as a tensor, or as a list if it holds objects. Times become their counts."""
    if type(column) is not np.ndarray:
        return column
    if column.dtype.kind in "OSU":
        items = column.tolist()
        return items if items and isinstance(items[0], str | bytes) else [*map(_converted, items)]
    return torch.from_numpy(column.view(np.int64) if column.dtype.kind in "Mm" else column)


default_collate_fn_map[Example] = default_collate_fn_map[Parts] = collate
send_lightly(Example)
