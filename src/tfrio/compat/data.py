"""`tf.data`."""

from __future__ import annotations

from operator import methodcaller
from typing import Any

from tfrio.compat._csv import CsvDataset
from tfrio.compat._dataset import AUTOTUNE, INFINITE, UNKNOWN, Dataset
from tfrio.compat._names import namespace, refusing
from tfrio.compat._reading import TextLineDataset, TFRecordDataset
from tfrio.compat._writer import DatasetWriter
from tfrio.compat.errors import InvalidArgumentError

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "Dataset",
    "Options",
    "TFRecordDataset",
    "TextLineDataset",
    "experimental",
]

INFINITE_CARDINALITY, UNKNOWN_CARDINALITY = INFINITE, UNKNOWN


class Options:
    """Takes any setting, at any depth, as in `options.threading.private_threadpool_size = 8`."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return vars(self).setdefault(name, Options())


def _ignore_errors(log_warning: bool = False) -> Any:
    """`Dataset.ignore_errors`, for `apply`."""
    return methodcaller("ignore_errors")


def _unbatch() -> Any:
    """`Dataset.unbatch`, for `apply`."""
    return methodcaller("unbatch")


def _assert_cardinality(expected_cardinality: int) -> Any:
    """For `apply`: gives the dataset a length, which each whole pass checks."""
    expected = int(expected_cardinality)

    def checked(elements: Any) -> Any:
        found = 0
        for found, element in enumerate(elements, 1):
            if found > expected != INFINITE:
                break
            yield element
        if found != expected:
            raise InvalidArgumentError(f"the dataset does not have {expected} elements")

    return lambda dataset: Dataset(lambda run: checked(dataset._elements(run)), expected)


def _map_and_batch(
    map_func: Any,
    batch_size: Any,
    num_parallel_batches: Any = None,
    drop_remainder: bool = False,
    num_parallel_calls: Any = None,
) -> Any:
    """`map` and then `batch`, for `apply`."""
    return lambda dataset: dataset.map(map_func).batch(batch_size, drop_remainder)


def _parallel_interleave(
    map_func: Any, cycle_length: Any, block_length: Any = 1, *_tuning: Any, **_more_tuning: Any
) -> Any:
    """`Dataset.interleave`, for `apply`."""
    return methodcaller("interleave", map_func, cycle_length, block_length)


def _prefetch_to_device(device: Any, buffer_size: Any = None) -> Any:
    """For `apply`: the same dataset, since there is only one device."""
    return methodcaller("prefetch", buffer_size)


experimental = namespace(
    "data.experimental",
    AUTOTUNE=AUTOTUNE,
    INFINITE_CARDINALITY=INFINITE,
    UNKNOWN_CARDINALITY=UNKNOWN,
    AutoShardPolicy=namespace("data.experimental.AutoShardPolicy", OFF=-1, AUTO=0, FILE=1, DATA=2),
    CsvDataset=CsvDataset,
    TFRecordWriter=DatasetWriter,
    assert_cardinality=_assert_cardinality,
    cardinality=Dataset.cardinality,
    get_single_element=Dataset.get_single_element,
    ignore_errors=_ignore_errors,
    map_and_batch=_map_and_batch,
    parallel_interleave=_parallel_interleave,
    prefetch_to_device=_prefetch_to_device,
    unbatch=_unbatch,
)

__getattr__ = refusing(__name__)
