"""`write`: shards, lengths and repeatable bytes."""

import os
import subprocess
import sys

import numpy as np
import pytest

import tfrio
from tests.dataset.sources import ids


def examples(count):
    return ({"id": number} for number in range(count))


def ids_by_file(path):
    return [ids(tfrio.open(file)) for file in tfrio.open(path).files]


def test_a_generator_fills_shards_in_order(path):
    tfrio.write(path, examples(10), max_records=4)
    assert ids_by_file(path) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(("count", "shards"), [(10, 4), (2, 3), (0, 2), (5, 1)])
def test_shards_differ_by_one_record_at_most(path, count, shards, compression):
    expected = [part.tolist() for part in np.array_split(np.arange(count), shards)]
    for data in ({"id": np.arange(count)}, examples(count)):
        tfrio.write(path, data, shards=shards, length=count, compression=compression)
        assert ids_by_file(path) == expected


@pytest.mark.parametrize(
    ("data", "options", "complaint"),
    [
        (examples(3), {"shards": 2}, "length="),
        (examples(3), {"shards": 2, "length": 4}, "ended after 3"),
        (examples(3), {"shards": 2, "length": 2}, "has more"),
        (examples(3), {"length": -1}, "at least 0"),
        ({"id": [1]}, {"length": 2}, "has 1 records"),
        ({"id": [1]}, {"shards": 2, "max_records": 1}, "not both"),
        ({"a": [1], "b": [1, 2]}, {}, "number of rows"),
    ],
)
def test_lengths_that_disagree_write_nothing(path, data, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        tfrio.write(path, data, **options)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("data", [np.zeros((2, 2)), "text", 3])
def test_data_without_names_is_refused(path, data):
    with pytest.raises(TypeError, match="mapping of columns"):
        tfrio.write(path, data)


def test_another_process_dict_order_and_backend_give_the_same_files(tmp_path):
    example = {"image": [1, 2], "image/encoded": b"x", "B": 0.5, "": "é"}
    reordered = dict(reversed(example.items()))
    code = f"import tfrio\nfor n in 'a', 'a.gz': tfrio.write('other/' + n, [{reordered!r}] * 50)"
    environment = {"PYTHONHASHSEED": "1", "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}
    subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | environment, check=True
    )
    for name in ("a", "a.gz"):
        tfrio.write(tmp_path / name, [example] * 50)
        assert (tmp_path / name).read_bytes() == (tmp_path / "other" / name).read_bytes()
