"""`--where`, `--drop-duplicates`, `--limit`, `--group`, `--stratify` and `--max-records`."""

import json
import tarfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import tfrio
from tfrio.cli import main
from tfrio.convert import convert

ROWS = [
    {"id": n, "label": "cat" if n % 4 else "dog", "owner": n % 10, "copy": n // 2}
    for n in range(40)
]
SHARES = {"train": 0.8, "val": 0.2}


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, **options):
    return CliRunner().invoke(main, ["convert", *line.split()], **options)


def read_ids(path):
    return np.ravel(tfrio.read(path, "auto")["id"]).tolist()


@pytest.fixture(params=["gzip", "records", "csv", "jsonl", "npz"])
def source(request):
    if request.param == "gzip":
        tfrio.write("raw/a.gz", ROWS[:25], manifest=False)
        tfrio.write("raw/b.gz", ROWS[25:], manifest=False)
        return "raw/*"
    tfrio.write("a.tfrecord", ROWS)
    if request.param == "records":
        return "a.tfrecord"
    convert("a.tfrecord", f"a.{request.param}")
    return f"a.{request.param}"


def test_conditions_come_before_duplicates_and_the_limit(source):
    options = "--where label=cat --where id>1 --drop-duplicates copy --limit 4 --columns id"
    result = run(f"{source} b.tfrecord {options}")
    assert result.exit_code == 0, result.stderr
    assert read_ids("b.tfrecord") == [2, 5, 6, 9]
    assert list(tfrio.open("b.tfrecord", manifest=False)[0]) == ["id"]
    assert "11 of 40 records for not having label=cat and id>1" in result.stderr
    assert "10 of 29 records as duplicates" in result.stderr
    assert "15 of 19 records past the limit" in result.stderr


def test_a_limit_after_a_shuffle_is_a_sample(source):
    convert(source, "b.tfrecord", where="label=cat", shuffle=0, limit=12)
    tfrio.write("cats.tfrecord", [row for row in ROWS if row["label"] == "cat"])
    expected = tfrio.open("cats.tfrecord").shuffle(0).take(12).read()["id"]
    assert read_ids("b.tfrecord") == expected.tolist()


def test_a_star_compares_the_features_that_are_written(source):
    convert(source, "b.jsonl", columns=["label"], where="id>0", drop_duplicates="*")
    lines = Path("b.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == [{"label": "cat"}, {"label": "dog"}]


def test_groups_stay_together_although_their_feature_is_dropped(source):
    convert(source, "{split}.tfrecord", columns=["id"], split={"x": 0.5, "b": 0.5}, group="owner")
    a, b = read_ids("x.tfrecord"), read_ids("b.tfrecord")
    assert sorted(a + b) == list(range(40))
    assert a and b and not {n % 10 for n in a} & {n % 10 for n in b}


@pytest.mark.parametrize(("dest", "format"), [("{split}.tfrecord", None), ("out", "tfds")])
def test_each_class_is_divided_by_the_shares(source, dest, format):
    convert(
        source, dest, to_format=format, columns=["id"], split=SHARES, stratify="label", shuffle=1
    )
    val = tfrio.open("out/*-val.*" if format else "val.tfrecord", manifest=False).read()
    assert list(val) == ["id"]
    assert Counter(ROWS[n]["label"] for n in np.ravel(val["id"])) == {"cat": 6, "dog": 2}


def test_a_pipe_is_chosen_from():
    tfrio.write("a.tfrecord", ROWS)
    content = Path("a.tfrecord").read_bytes()
    assert run("- b.tfrecord --where id>=30 --drop-duplicates copy", input=content).exit_code == 0
    assert read_ids("b.tfrecord") == [30, 32, 34, 36, 38]
    assert "uncounted" in run("- c.tfrecord --limit 2", input=content).stderr
    assert read_ids("c.tfrecord") == [0, 1]


def test_max_records(source):
    convert(source, "b.tfrecord", max_records=15)
    assert [
        tfrio.open(file, manifest=False).count() for file in tfrio.open("b.tfrecord").files
    ] == [15, 15, 10]
    convert(source, "b.tar", columns=["id"], max_records=30)
    with tarfile.open("b-000001.tar") as last:
        assert len(last.getnames()) == 10
    convert(source, "tfds", to_format="tfds", max_records=30)
    info = json.loads(Path("tfds/dataset_info.json").read_text())
    assert info["splits"][0]["shardLengths"] == ["30", "10"]


@pytest.mark.parametrize(
    "options",
    [
        {"where": "id=99"},
        {"where": "nothing=1"},
        {"drop_duplicates": ["nothing"]},
        {"split": SHARES, "group": "nothing"},
    ],
)
def test_nothing_is_written_if_nothing_can_be_chosen(source, options):
    with pytest.raises(tfrio.SchemaError, match="nothing"):
        convert(source, "out/b.tfrecord", **options)
    assert not list(Path().glob("out/*"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--where id", "not a condition"),
        ("--limit 0", "--limit"),
        ("--drop-duplicates a,*", "--drop-duplicates takes"),
        ("--group a", "--group goes with --split"),
        ("--split a=1 --group a --stratify b", "not both"),
        ("--shards 2 --max-records 3", "--shards or --max-records"),
    ],
)
def test_bad_values_are_refused_before_the_source_is_opened(line, words):
    result = run(f"absent.csv b.tfrecord {line}")
    assert (result.exit_code, words in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "npz", "tfrecord"])
def test_a_split_column_counts_although_it_is_dropped(suffix):
    tfrio.write("all.tfr", [{"id": n, "split": "test" if n < 5 else "train"} for n in range(15)])
    convert("all.tfr", f"a.{suffix}")
    convert(f"a.{suffix}", "{split}.tfrecord", columns=["id"], split=SHARES)
    assert read_ids("test.tfrecord") == [0, 1, 2, 3, 4]
    assert read_ids("train.tfrecord") == list(range(5, 13))
    assert list(tfrio.open("train.tfrecord", manifest=False)[0]) == ["id"]


def test_the_help_is_grouped_and_fits_two_screens():
    lines = run("--help", terminal_width=80).stdout.splitlines()
    assert len(lines) <= 90
    assert max(map(len, lines)) <= 80
    under = lines[lines.index("Splitting:") + 1 : lines.index("Writing:")]
    flags = [line.split()[0] for line in under if line.startswith("  --")]
    assert flags == ["--split", "--group", "--stratify"]
    listed = {line.split()[0] for line in lines if line.startswith("  --")}
    assert listed >= {flag for p in main.commands["convert"].params for flag in p.opts} - {
        "src",
        "dest",
    }
