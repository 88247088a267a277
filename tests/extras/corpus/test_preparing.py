"""Preparing the census file, against pandas. The protobuf library reads pandas' copy."""

import numpy as np
import pandas as pd
import pytest

import tfrio
from tests.cli.running import run
from tfrio import proto

SHARES = {"train": 0.7, "val": 0.2, "test": 0.1}


@pytest.fixture
def source(corpus):
    return corpus / "ydf-adult-test.recordio.gz"


@pytest.fixture
def census(source, tmp_path):
    return tfrio.open(source, "auto", cache=tmp_path / "cache")


@pytest.fixture
def frame(source):
    return parse_rows(tfrio.open(source))


def parse_rows(dataset):
    rows = []
    for payload in dataset.records():
        row = {}
        for name, feature in proto.Example.FromString(payload).features.feature.items():
            for value in [*feature.int64_list.value, *feature.bytes_list.value]:
                row[name] = value.decode() if isinstance(value, bytes) else value
        rows.append(row)
    return pd.DataFrame(rows).sort_index(axis=1)


def assert_holds(view, expected):
    pd.testing.assert_frame_equal(parse_rows(view), expected.reset_index(drop=True))


def test_select(census, frame):
    order = np.argsort(census.read()["age"], kind="stable")
    assert_holds(census.select(order), frame.sort_values("age", kind="stable"))
    assert_holds(census.select(census.read()["age"] > 60), frame[frame.age > 60])


@pytest.mark.parametrize("columns", [None, ["fnlwgt"], ["workclass", "native_country", "sex"]])
def test_drop_duplicates(census, frame, columns):
    expected = frame.drop_duplicates(columns)
    assert len(expected) < len(frame)
    assert_holds(census.drop_duplicates(columns), expected)


def test_concat(census, frame):
    joined = tfrio.concat([census.skip(9000), census.take(500)])
    assert_holds(joined, pd.concat([frame[9000:], frame[:500]]))


@pytest.mark.parametrize("options", [{}, {"stratify": "race"}, {"group": "fnlwgt"}])
def test_random_split(census, frame, options):
    views = census.random_split(SHARES, seed=0, **options)
    parts = {name: parse_rows(view) for name, view in views.items()}
    together = pd.concat(parts.values()).sort_values(list(frame), ignore_index=True)
    pd.testing.assert_frame_equal(together, frame.sort_values(list(frame), ignore_index=True))
    for name, part in parts.items():
        if "group" in options:
            assert_holds(views[name], frame[frame.fnlwgt.isin(part.fnlwgt)])
        else:
            assert abs(len(part) - SHARES[name] * len(frame)) <= 1
        if "stratify" in options:
            errors = part.race.value_counts() - SHARES[name] * frame.race.value_counts()
            assert (errors.abs() <= 1).all()


def test_describe(census, frame):
    features = census.describe()["features"]
    assert list(features) == list(frame)
    for name, column in frame.items():
        found = features[name]
        assert found["missing"] == pytest.approx(column.isna().mean())
        counts = {str(value): count for value, count in column.value_counts().items()}
        assert found.get("counts") == (counts if len(counts) <= 1000 else None)
        if column.dtype == np.int64:
            assert found["range"] == [column.min(), column.max()]
            assert [found["mean"], found["std"]] == pytest.approx(
                [column.mean(), column.std(ddof=0)], rel=1e-12
            )


@pytest.mark.parametrize("flags", [[], ["--schema", "auto"]])
def test_where(source, frame, flags):
    cases = {
        ("age>=40", "income=>50K"): (frame.age >= 40) & (frame.income == ">50K"),
        ("workclass!=Private",): frame.workclass.notna() & (frame.workclass != "Private"),
        ("education<B", "fnlwgt<99999.5"): (frame.education < "B") & (frame.fnlwgt < 99999.5),
    }
    for conditions, mask in cases.items():
        where = [f"--where={condition}" for condition in conditions]
        assert int(run("count", source, *where, *flags).stdout) == mask.sum() > 0


def test_diff(source, census, frame, tmp_path):
    tfrio.write(tmp_path / "copy", list(census), census.schema, shards=3)
    run("diff", source, tmp_path / "copy")
    tfrio.write(tmp_path / "reversed", census.select(np.arange(len(frame))[::-1]))
    printed = run("diff", source, tmp_path / "reversed", code=1).stdout
    other = frame[::-1].reset_index(drop=True)
    changed = ((frame != other) & frame.notna() & other.notna()).sum()
    for name, count in changed.items():
        assert f"feature {name!r} differs in {count:,} records" in printed
    assert f"\n{len(frame.compare(other)):,} of {len(frame):,} records" in printed
