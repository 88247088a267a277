"""Examples to batches, and columns to what PyTorch expects.

PyTorch's default collate function cannot join lists of differing length, nor missing values. It
looks types up in a table, so examples are given types of their own, which are entered there.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils.collate import default_collate_fn_map

import tfrio
from tfrio._columns import Batch, Column, is_masked, join
from tfrio._example.decode.missing import with_gaps
from tfrio._example.feature_lists import ragged_of_counts
from tfrio.torch._sending import LightDict, LightList, send_lightly

_ANY_RAGGED = tfrio.Ragged(np.zeros(0, np.int64), [0])


class Example(dict[str, Any]):
    """One example.

    Attributes:
        models: For each feature that is as it was decoded, a column of no rows. A batch takes its
            type from that, so the type never depends on which examples happen to meet.
    """

    __slots__ = ("models",)
    models: Batch


class Parts(tuple[Any, ...]):
    """An example that a transform has made a tuple, such as `(image, label)`."""

    __slots__ = ()


class ExampleMaker:
    """Turns a view's examples into ones that PyTorch can batch."""

    def __init__(self, view: tfrio.Dataset, transform: Callable[[Any], Any] | None) -> None:
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be a function of one example, not {transform!r:.40}")
        self.transform = transform
        self._models = None if view.schema is None else view._no_rows(view._decoder())

    def __call__(self, decoded: dict[str, Any]) -> Any:
        example = Example(decoded)
        example.models = models = self._models or dict.fromkeys(decoded, _ANY_RAGGED)
        if self.transform is None:
            return example
        result = self.transform(example)
        if type(result) is tuple:
            return Parts(result)
        if type(result) not in (dict, Example):
            return result
        example = Example(result)
        example.models = {k: models[k] for k, v in decoded.items() if result.get(k) is v}
        return example


def batch_of(columns: Mapping[str, Column]) -> dict[str, Any]:
    """A view's batch, for PyTorch."""
    batch = {name: _converted(column) for name, column in columns.items()}
    return LightDict(batch) if torch.utils.data.get_worker_info() else batch


def collate(examples: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    """The batch of one or more examples, or of one feature's values."""
    if isinstance(examples[0], Example):
        return _collate_features(examples)
    if isinstance(examples[0], Parts):
        parts = [collate(values) for values in zip(*examples, strict=True)]
        return LightList(parts) if torch.utils.data.get_worker_info() else parts
    return _converted(_column_by_values(examples))


def _collate_features(examples: Sequence[Any]) -> dict[str, Any]:
    names: Any = examples[0].keys()
    if any(example.keys() != names for example in examples):
        names = dict.fromkeys(chain.from_iterable(examples))
    models = examples[0].models
    is_uniform = all(getattr(example, "models", None) is models for example in examples)
    columns = {}
    for name in names:
        values = [example.get(name) for example in examples]
        model = models.get(name) if is_uniform else _common_model(name, examples)
        columns[name] = _column_by_values(values) if model is None else _column_like(model, values)
    return batch_of(columns)


def _common_model(name: str, examples: Sequence[Any]) -> Column | None:
    model = None
    for example in examples:
        if name in example and (model := getattr(example, "models", {}).get(name)) is None:
            return None
    return model


def _column_like(model: Column, values: Sequence[Any]) -> Column:
    """The column that the view itself would give. Values edited since then go by what they are."""
    is_ragged = isinstance(model, tfrio.Ragged)
    if not is_ragged and model.dtype == object:
        return [_converted(value) for value in values]
    first = next((value for value in values if value is not None), None)
    if not isinstance(first, np.ndarray | np.generic | tfrio.Ragged | None):
        return _column_by_values(values)
    if is_ragged and not isinstance(first, np.generic):
        return _with_missing(values, lambda rows: _ragged(rows) if rows else model)
    if is_masked(model):
        return _with_missing(values, lambda rows: np.array(rows) if rows else model.data)
    try:
        column = np.array(values)
    except ValueError:
        return _column_by_values(values)
    return _column_by_values(values) if column.dtype == object else column


def _column_by_values(values: Sequence[Any]) -> Column:
    """The column of values that a transform made: stacked if their shapes agree."""
    present = [value for value in values if value is not None]
    is_whole = len(present) == len(values)
    if not present or isinstance(present[0], str | bytes):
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
    return with_gaps(column, np.array([value is None for value in values]))


def _ragged(rows: list[Any]) -> tfrio.Ragged:
    return ragged_of_counts(join(rows), np.fromiter(map(len, rows), np.int64, len(rows)))


def _converted(column: Column) -> Any:
    """A plain array as a tensor, or as a list if it holds objects. Times become their counts."""
    if type(column) is not np.ndarray:
        return column
    if column.dtype.kind in "OSU":
        items = column.tolist()
        return items if items and isinstance(items[0], str | bytes) else [*map(_converted, items)]
    return torch.from_numpy(column.view(np.int64) if column.dtype.kind in "Mm" else column)


default_collate_fn_map[Example] = default_collate_fn_map[Parts] = collate
send_lightly(Example)
