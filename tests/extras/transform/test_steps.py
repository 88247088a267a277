"""Functions built from common numpy and pandas steps never pair rows wrongly without a word."""

import io
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfrio


def order(x):
    return np.random.default_rng(len(x)).permutation(len(x))


def shuffled(x):
    np.random.default_rng(1).shuffle(x)
    return x


def sorted_in_place(x):
    x.sort()
    return x


def assigned(x):
    x[:] = x[order(x)]
    return x


def doubled_in_place(x):
    x *= 2
    return x


# Each step, and what it multiplies the values by. Every value starts as a distinct whole number.
KEEPING = {
    "halve": (lambda x: x / 2, 0.5),
    "double in place": (doubled_in_place, 2),
    "round": (lambda x: np.round(x, 6), 1),
    "copy": (lambda x: x.copy(), 1),
    "np.copy": (np.copy, 1),
    "where": (lambda x: np.where(x > 0, x, 0), 1),
    "clip": (lambda x: np.clip(x, 0, None), 1),
    "reshape": (lambda x: x.reshape(-1, 1)[:, 0], 1),
    "astype": (lambda x: x.astype("float64"), 1),
    "stack": (lambda x: np.stack([x, x], axis=1).mean(axis=1), 1),
    "concatenate": (lambda x: np.concatenate([x]), 1),
}
MOVING = {
    "index": lambda x: x[order(x)],
    "reverse": lambda x: x[::-1],
    "flip": np.flip,
    "roll": lambda x: np.roll(x, 1),
    "mask": lambda x: x[x >= np.median(x)],
    "take": lambda x: np.take(x, order(x) // 2),
    "argsort": lambda x: x[np.argsort(x)],
    "np.sort": np.sort,
    "sort in place": sorted_in_place,
    "shuffle": shuffled,
    "assign": assigned,
    "halves": lambda x: np.concatenate([x[len(x) // 2 :], x[: len(x) // 2]]),
    "loop": lambda x: np.array([x[i] for i in order(x)]),
}
# The last step. Those that leave numpy may reorder, as long as the result can show it.
ENDINGS = {
    "dict": lambda x: {"x": x},
    "new name": lambda x: {"y": x},
    "array": lambda x: {"x": np.asarray(x)},
    "list": lambda x: {"x": x.tolist()},
    "frame": lambda x: pd.DataFrame({"x": x}),
    "sort_values": lambda x: pd.DataFrame({"x": x}).sort_values("x", ascending=False),
    "sample": lambda x: pd.DataFrame({"x": x}).sample(frac=1, random_state=0),
    "query": lambda x: pd.DataFrame({"x": x}).query("x >= x.median()"),
    "series": lambda x: {"x": pd.Series(x).sort_values()},
}
ORDER_KEEPING_ENDINGS = ["dict", "new name", "array", "list", "frame"]


def run(fn, count, size):
    """The input's `x`, the output, and whether there was a warning."""
    values = np.random.default_rng(count).permutation(count) * 2.0 + 1
    schema = {"x": tfrio.Array("float64"), "id": tfrio.Array("int64")}
    tfrio.write(source := io.BytesIO(), {"x": values, "id": np.arange(count)}, schema)
    source.seek(0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dataset, out = tfrio.open(source, schema), io.BytesIO()
        fields = dict.fromkeys("xy", schema["x"])
        tfrio.transform(dataset, out, fn, columns=["x"], batch_size=size, workers=1, schema=fields)
    out.seek(0)
    optional = tfrio.Array("float64", optional=True)
    found = tfrio.read(out, schema | {"x": optional, "y": optional})
    result = found["y"] if found["x"].mask.all() else found["x"]
    return values[found["id"]], result, any("by position" in str(w.message) for w in caught)


def composed(steps, ending):
    def fn(batch):
        x = batch["x"]
        for step in steps:
            x = MOVING[step](x) if step in MOVING else KEEPING[step][0](x)
        return ENDINGS[ending](x)

    return fn, np.prod([KEEPING[step][1] for step in steps if step in KEEPING])


@settings(max_examples=600)
@given(
    st.lists(st.sampled_from([*KEEPING, *MOVING]), max_size=4),
    st.sampled_from(list(ENDINGS)),
    st.integers(1, 30),
    st.integers(1, 30),
)
def test_rows_are_right_or_the_user_is_told(steps, ending, count, size):
    fn, factor = composed(steps, ending)
    try:
        before, after, is_warned = run(fn, count, size)
    except tfrio.Error as error:
        assert "not clear which is which" in str(error)
    else:
        assert is_warned or np.allclose(before * factor, after)


@given(
    st.lists(st.sampled_from(list(KEEPING)), max_size=4),
    st.sampled_from(ORDER_KEEPING_ENDINGS),
    st.integers(1, 30),
)
def test_steps_that_move_no_row_give_no_warning(steps, ending, size):
    fn, factor = composed(steps, ending)
    before, after, is_warned = run(fn, 30, size)
    assert np.allclose(before * factor, after)
    assert not is_warned


def test_a_frame_with_a_fresh_index_is_noticed_by_its_values():
    def fn(batch):
        return pd.DataFrame(batch).sort_values("x").reset_index(drop=True)

    assert run(fn, 20, 20)[2]


@pytest.mark.posix
def test_workers_can_use_torch_after_the_parent_has(tmp_path):
    script = """
import numpy as np, tfrio, torch
torch.set_num_threads(2)
def squared(batch):
    x = torch.from_numpy(batch["x"])
    return {"y": torch.relu(x @ torch.ones(300, 300)).numpy()}
tfrio.write("in", {"x": np.ones((2048, 300), "float32")})
squared(tfrio.read("in"))
tfrio.transform("in", "out", squared, workers=2)
assert (tfrio.read("out")["y"] == 300).all()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=120)
