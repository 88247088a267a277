"""`gfile` on S3, on Google Cloud Storage and on a file system that has real folders."""

import fsspec
import pytest

import tfrio.compat as tf
from tests.extras.remote.conftest import gcs, only_loopback, s3, s3_server  # noqa: F401

gfile = tf.io.gfile


@pytest.fixture(params=["s3", "gs", "memory"])
def top(request, monkeypatch, tmp_path):
    """The URL of an empty folder or bucket."""
    if request.param == "s3":
        bucket = request.getfixturevalue("s3")
        monkeypatch.setitem(fsspec.config.conf, "s3", bucket.options)
        yield bucket.url
    elif request.param == "gs":
        options = request.getfixturevalue("gcs").options["storage_options"]
        monkeypatch.setitem(fsspec.config.conf, "gs", options)
        yield "gs://bucket"
    else:
        yield f"memory://{tmp_path.name}"
        fsspec.filesystem("memory").rm(tmp_path.name, recursive=True)


def write(top, *names):
    for name in names:
        tf.io.write_file(f"{top}/{name}", name)


def files_in(top):
    found = [f"{folder}/{name}" for folder, _, names in gfile.walk(top) for name in names]
    return {path.removeprefix(f"{top}/"): bytes(tf.io.read_file(path)).decode() for path in found}


def test_a_path_is_not_a_pattern(top):
    write(top, "run[1]/old", "run[1]/sub/old", "run1/keep", "a[1]", "a1")
    gfile.rmtree(f"{top}/run[1]")
    gfile.rename(f"{top}/a[1]", f"{top}/b[1]")
    assert files_in(top) == {"run1/keep": "run1/keep", "a1": "a1", "b[1]": "a[1]"}
    assert not gfile.exists(f"{top}/run[1]")
    with pytest.raises(tf.errors.NotFoundError):
        gfile.rmtree(f"{top}/run*")


def test_a_folder_is_renamed_with_its_folders(top):
    write(top, "tmp/a", "tmp/sub/b", "tmp2/c")
    with pytest.raises(tf.errors.OpError, match="inside the source"):
        gfile.rename(f"{top}/tmp", f"{top}/tmp/sub/in")
    gfile.rename(f"{top}/tmp2/c", f"{top}/tmp2/c", overwrite=True)
    gfile.rename(f"{top}/tmp", f"{top}/out")
    assert files_in(top) == {"out/a": "tmp/a", "out/sub/b": "tmp/sub/b", "tmp2/c": "tmp2/c"}
    assert not gfile.exists(f"{top}/tmp")


def test_a_new_folder_exists_and_does_not_list_itself(top):
    write(top, "other")
    gfile.makedirs(f"{top}/a/b")
    assert gfile.isdir(f"{top}/a/b") and gfile.exists(f"{top}/a/b")
    assert (gfile.listdir(f"{top}/a/b"), gfile.glob(f"{top}/a/b/*")) == ([], [])
    write(top, "a/b/c")
    assert (gfile.listdir(f"{top}/a/b"), gfile.glob(f"{top}/a/b/*")) == (["c"], [f"{top}/a/b/c"])
    gfile.rmtree(f"{top}/a")
    assert gfile.listdir(top) == ["other"]


@pytest.mark.parametrize("top", ["s3"], indirect=True)
def test_what_another_machine_writes_is_seen(top, request):
    client, bucket = request.getfixturevalue("s3").client, top.removeprefix("s3://")
    write(top, "in/a")
    assert gfile.listdir(f"{top}/in") == ["a"]
    for name in ("in/a", "in/sub/b"):
        client.put_object(Bucket=bucket, Key=name, Body=b"longer text")
    assert gfile.stat(f"{top}/in/a").length == 11
    assert files_in(top) == {"in/a": "longer text", "in/sub/b": "longer text"}


@pytest.mark.parametrize("top", ["s3"], indirect=True)
@pytest.mark.parametrize("path", ["s3://misspelt", "s3://misspelt/a"])
@pytest.mark.parametrize("make", [gfile.makedirs, gfile.mkdir])
def test_no_bucket_is_made(top, make, path):
    with pytest.raises(tf.errors.NotFoundError):
        make(path)
    assert not gfile.exists("s3://misspelt")
