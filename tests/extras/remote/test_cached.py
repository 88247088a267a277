"""`cache=` on remote files."""

import pickle

import pytest

import tfrio
from tests.damage.files import ids_in

IDS = list(range(3000))


@pytest.fixture
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize("manifest", [True, False])
@pytest.mark.parametrize("name", ["a.rec", "a.rec.gz"])
def test_the_second_epoch_makes_no_request(s3, path, cache, name, manifest):
    url, options = f"{s3.url}/{name}", {"storage_options": s3.options}
    tfrio.write(url, {"id": IDS}, shards=3, manifest=manifest, **options)
    tfrio.write(path, {"id": IDS}, shards=3, manifest=manifest)
    dataset = tfrio.open(url, cache=cache, **options)
    in_a_worker = pickle.loads(pickle.dumps(dataset))
    assert dataset.read()["id"].tolist() == IDS
    s3.requests.clear()
    expected = tfrio.open(path).shuffle(5).read()["id"].tolist()
    for epoch in (dataset, in_a_worker):
        assert epoch.shuffle(5).read()["id"].tolist() == expected
        assert epoch.read()["id"].tolist() == IDS
    assert not s3.requests


@pytest.mark.parametrize("manifest", [True, False])
def test_a_changed_object_is_downloaded_again(s3, cache, manifest):
    url, options = f"{s3.url}/a.rec", {"storage_options": s3.options}
    ids = [0] * 3000
    for middle in (1, 2):
        ids[1500] = middle
        tfrio.write(url, {"id": ids}, manifest=manifest, **options)
        assert ids_in(url, cache=cache, **options) == ids
    assert len(list(cache.glob("*/*"))) == 1


def test_an_object_that_changes_before_it_is_copied_is_an_error(s3, cache):
    url, options = f"{s3.url}/a.rec", {"storage_options": s3.options}
    tfrio.write(url, {"id": [1]}, **options)
    dataset = tfrio.open(url, cache=cache, on_error="skip", **options)
    tfrio.write(url, {"id": [2]}, **options)
    with pytest.raises(tfrio.Error, match="open it again"):
        dataset.read()
    assert not list(cache.glob("*/*"))


@pytest.mark.parametrize("has_length", [True, False])
@pytest.mark.parametrize("manifest", [True, False])
def test_a_server_without_ranges_gains_random_access(web, path, cache, manifest, has_length):
    web.has_ranges, web.has_length = False, has_length
    tfrio.write(path, {"id": IDS}, manifest=manifest)
    assert tfrio.open(f"{web.url}/{path.name}", cache=cache)[2500]["id"] == 2500


def test_a_copy_is_not_reused_if_nothing_can_show_a_change(web, path, cache):
    web.has_tags = False
    ids = [0] * 3000
    for middle in (1, 2):
        ids[1500] = middle
        tfrio.write(path, {"id": ids}, manifest=False)
        with pytest.warns(UserWarning, match="no ETag or date"):
            assert ids_in(f"{web.url}/{path.name}", cache=cache) == ids
