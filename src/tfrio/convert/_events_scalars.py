"""The scalars in TensorBoard's events.

A summary's value is a scalar if it is a `simple_value`, or a tensor of one real number whose plugin
is "scalars". A writer may name the plugin only on a tag's first value.
"""

from __future__ import annotations

import struct
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfrio import Error, FormatError
from tfrio._example.tensors import decode_tensor
from tfrio._wire.ranges import Values, object_array
from tfrio.convert._table import Tally

_FLOAT, _DOUBLE, _BFLOAT16, _HALF = 1, 2, 14, 19  # TensorFlow's numbers for these dtypes
_NOT_REAL = (7, 8, 18)  # string, complex64 and complex128
_unpack_float = struct.Struct("<f").unpack
_NOT_AN_EVENT = "the record is not a TensorBoard event"


def make_columns(
    run: str, steps: list[int], times: list[float], tags: list[str], values: list[float]
) -> dict[str, Values]:
    return {
        "run": object_array([run]).repeat(len(steps)),
        "step": np.array(steps, np.int64),
        "wall_time": np.array(times, np.float64),
        "tag": object_array(tags),
        "value": np.array(values, np.float64),
    }


@dataclass
class ScalarParser:
    """Parses the records of one event file, in order.

    Attributes:
        plugins: The plugin that each tag last named. The files of a run share it.
        tally: Counts the values that are left out or rounded.
    """

    run: str
    path: str
    plugins: dict[str, str]
    tally: Tally

    def parse(self, payloads: list[bytes]) -> tuple[dict[str, Values], dict[int, Error]]:
        """Return the columns of the scalars, and the error of each payload that is not valid."""
        from google.protobuf.message import DecodeError

        from tfrio.proto import Event

        steps: list[int] = []
        times: list[float] = []
        tags: list[str] = []
        numbers: list[float] = []
        failures: dict[int, Error] = {}
        parse_event = Event.FromString
        for row, payload in enumerate(payloads):
            count = len(steps)
            try:
                event = parse_event(payload)
                wall_time = event.wall_time
                # Other messages parse too, but as fields that are all unknown.
                if not wall_time and payload and not event.ListFields():
                    raise FormatError(_NOT_AN_EVENT)
                # A slice is a list, which is much quicker to loop over than protobuf's container.
                for value in event.summary.value[:]:
                    number = value.simple_value
                    if not number and not value.HasField("simple_value"):
                        number = self._read_tensor(value)
                        if number is None:
                            self.tally.add("left out {} summaries that are not scalars", self.path)
                            continue
                    steps.append(event.step)
                    times.append(wall_time)
                    tags.append(sys.intern(value.tag))
                    numbers.append(number)
            except (DecodeError, UnicodeDecodeError):
                failures[row] = FormatError(_NOT_AN_EVENT)
            except Error as error:
                failures[row] = FormatError(error.args[0])
                del steps[count:], times[count:], tags[count:], numbers[count:]
        return make_columns(self.run, steps, times, tags, numbers), failures

    def _read_tensor(self, value: Any) -> float | None:
        """Return the number in a summary's tensor, or None if the summary is not a scalar."""
        plugin = value.metadata.plugin_data.plugin_name
        if plugin:
            self.plugins[value.tag] = plugin
        else:
            plugin = self.plugins.get(value.tag)
        if plugin != "scalars" or not value.HasField("tensor"):
            return None
        tensor = value.tensor
        dtype = tensor.dtype
        dimensions = tensor.tensor_shape.dim
        if dtype in _NOT_REAL or (dimensions and any(dim.size != 1 for dim in dimensions)):
            return None

        # The forms that TensorFlow and PyTorch write are read directly, for speed.
        number: float
        content = tensor.tensor_content
        if dtype == _FLOAT and len(content) == 4:
            number = _unpack_float(content)[0]
        elif dtype == _FLOAT and not content and tensor.float_val:
            number = tensor.float_val[0]
        elif dtype == _DOUBLE and not content and tensor.double_val:
            number = tensor.double_val[0]
        else:
            number = _decode_number(tensor)
            if isinstance(number, int) and float(number) != number:
                self.tally.add("rounded {} integers that float64 cannot hold", self.path)
        return number


def _decode_number(tensor: Any) -> float:
    """Return the one value of a tensor of any real dtype."""
    is_bfloat16 = tensor.dtype == _BFLOAT16
    if is_bfloat16:  # numpy lacks it, but its 16 bits are stored as those of a float16 are
        tensor.dtype = _HALF
    array = decode_tensor(tensor.SerializeToString()).reshape(1)
    if is_bfloat16:
        array = (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    number: float = array.item()
    return number
