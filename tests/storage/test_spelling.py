"""Spellings of paths: letter case, file: URLs and URLs that have lost a slash."""

import os
import unicodedata
from pathlib import Path

import numpy as np
import pytest

import tfrio
from tfrio._storage import locate
from tfrio._storage.local import LocalStore
from tfrio._storage.spelling import as_listed

DATA = {"x": np.arange(5)}


def folded(name):
    return unicodedata.normalize("NFD", name).upper()


class Listing(LocalStore):
    def __init__(self, names, fold):
        self.found = {fold(name) for name in names}
        self.fold = fold

    def info(self, path):
        return self.fold(path) in self.found


@pytest.mark.parametrize(
    ("typed", "listed", "expected"),
    [
        ("Train.rec", "train.rec", "train.rec"),
        ("Train.REC", "train-00000-of-00002.rec", "train.rec"),
        ("Train.rec", "train.rec-00001-of-00002", "train.rec"),
        ("A-00000-of-00002", "a-00000-of-00002", "a-00000-of-00002"),
        ("Fold1{shard:03d}.REC", "fold1007.rec", "fold1{shard:03d}.rec"),
        ("caf\xe9.rec", "cafe\u0301-00000-of-00001.rec", "cafe\u0301.rec"),
        ("caf\xe9{shard}", "cafe\u030112", "cafe\u0301{shard}"),
        ("Train.rec", "trains.rec", "Train.rec"),
    ],
)
def test_a_name_takes_the_listed_spelling_only_where_both_are_one_file(typed, listed, expected):
    names = {"other", listed}
    assert as_listed(Listing(names, folded), "", typed, names) == expected
    assert as_listed(Listing(names, str), "", typed, names) == typed


def test_file_urls(tmp_path):
    path = tmp_path / "my data é" / "a.rec"
    tfrio.write(path.as_uri(), DATA)
    assert path.exists()
    plain = path.as_posix().lstrip("/")
    for url in (f"file://{path}", f"file:/{plain}", f"FILE://localhost/{plain}", path.as_uri()):
        assert tfrio.read(url)["x"].tolist() == [0, 1, 2, 3, 4]
    assert tfrio.open(Path(f"file:///{plain}")).count() == 5


def test_a_file_url_with_one_slash_is_written_where_it_points(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tfrio.write(f"file:/{tmp_path.as_posix().lstrip('/')}/a.rec", DATA, manifest=False)
    assert os.listdir() == ["a.rec"]


def test_an_escape_is_decoded_even_if_a_folder_has_it_in_its_name(tmp_path):
    literal = tmp_path / "a%20b"
    tfrio.write((literal / "a.rec").as_uri(), {"x": [1]})
    tfrio.write(f"file://{literal.as_posix()}/a.rec", DATA)
    assert (tfrio.open(literal).count(), tfrio.open(tmp_path / "a b").count()) == (1, 5)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (Path("gs://b/x"), "gs://b/x"),
        ("dbfs:/mnt/x", "dbfs://mnt/x"),
        ("s3:\\b\\x", "s3://b/x"),
        (Path("simplecache::https://host/x"), "simplecache::https://host/x"),
    ],
)
def test_a_url_with_one_slash_is_refused(tmp_path, monkeypatch, typed, meant):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tfrio.Error, match=f"one slash.*{meant}"):
        tfrio.write(typed, DATA)
    with pytest.raises(tfrio.Error, match="one slash"):
        tfrio.open(typed)
    assert not os.listdir()


@pytest.mark.posix
def test_a_real_folder_that_is_named_like_a_scheme_needs_an_absolute_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tfrio.write(tmp_path / "run:" / "a", DATA)
    with pytest.raises(tfrio.Error, match="one slash.*absolute path"):
        tfrio.open("run:/a")
    assert tfrio.open(tmp_path / "run:" / "a").count() == 5


@pytest.mark.parametrize("path", ["C:/x", "C:\\x", "12:30/x", "a/gs:/x"])
def test_other_colons_are_local(path):
    store, found = locate(path)
    assert store.is_local
    assert found == path
