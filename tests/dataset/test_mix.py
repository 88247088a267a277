"""`mix`. test_model.py composes it with the other views."""

import numpy as np
import pytest

import tfrio
from tests.dataset.sources import ids, ids_in
from tfrio import Array
from tfrio._read.draws import Draws


@pytest.fixture
def numbers(tmp_path):
    """Makes a dataset of `count` ids from `first` on."""

    def make(first, count, **options):
        path = tmp_path / f"{first}.tfrecord"
        tfrio.write(path, {"id": np.arange(first, first + count, dtype=np.int64)}, **options)
        return tfrio.open(path, "auto" if count else {"id": Array("int64")})

    return make


@pytest.mark.parametrize("weights", [(1, 1), (3, 1), (1, 5000, 7), (2**60, 1, 3**30)])
def test_draws_are_in_proportion_and_count_up_in_each_source(weights):
    draws = Draws(weights, 0)
    sources, positions = draws.at(np.arange(20_480))
    for source, weight in enumerate(weights):
        own = positions[sources == source].tolist()
        assert own == list(range(len(own)))
        assert abs(len(own) - 20_480 * weight / sum(weights)) <= 1
    for at in (0, 1, 1024, 5000):
        assert draws.counts_at(at) == np.bincount(sources[:at], minlength=len(weights)).tolist()


def test_draws_follow_no_pattern():
    sources, _ = Draws((1, 1), 0).at(np.arange(10_000))
    for lag in (1, 2, 1024):
        assert abs(np.corrcoef(sources[:-lag], sources[lag:])[0, 1]) < 0.04


def test_the_order_is_pinned(numbers):
    """Saved states rest on it. It must never change."""
    views = [numbers(0, 50), numbers(100, 50)]
    pinned = [0, 100, 1, 101, 2, 3, 4, 102, 5, 6, 7, 8]
    assert ids(tfrio.mix(views, [3, 1], seed=0, until="first").take(12)) == pinned
    assert ids(tfrio.mix(views, np.array([0.75, 0.25]), seed=0, until="first").take(12)) == pinned
    assert ids(tfrio.mix(views, [3, 1], seed=1, until="first").take(12)) != pinned


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_it_ends_when_it_draws_from_a_view_that_has_run_out(numbers, compression):
    short, long = numbers(0, 900, compression=compression), numbers(1000, 4000)
    mixed = tfrio.mix([short, long], [1, 2], seed=3, until="first")
    found = mixed.read()["id"].tolist()
    assert [n for n in found if n < 1000] == list(range(900))
    endless = tfrio.mix([short.repeat(), long], [1, 2], seed=3)
    assert endless.take(len(found) + 1).read()["id"].tolist() == [*found, 0]
    assert len(mixed) == len(found)
    assert ids(mixed.skip(len(found) + 2)) == []


def test_a_far_position_is_reached_at_once(numbers):
    views = [numbers(0, 9, compression="gzip").repeat(), numbers(100, 7).shuffle(0).repeat()]
    batches = tfrio.mix(views, seed=0).batches(4)
    state = batches.state() | {"position": 10**15}
    resumed = tfrio.mix(views, seed=0).batches(4, state=state)
    first, later = next(resumed), tfrio.mix(views, seed=0).skip(10**15 + 4).take(4)
    assert len(first["id"]) == 4
    assert ids_in([next(resumed)]) == ids(later)
    with pytest.raises(ValueError, match="another view"):
        tfrio.mix(views, [2, 1], seed=0).batches(4, state=state)


def test_a_weight_of_zero_is_never_drawn(numbers):
    assert ids(tfrio.mix([numbers(0, 0), numbers(10, 3)], [0, 2], seed=0)) == [10, 11, 12]


def test_it_is_saved_with_its_payloads_and_schema(numbers, tmp_path):
    mixed = tfrio.mix([numbers(0, 20), numbers(100, 20, compression="gzip")], seed=0, until="first")
    tfrio.write(tmp_path / "saved", mixed, shards=2)
    tfrio.transform(mixed, tmp_path / "mapped", dict, workers=1)
    for saved in map(tfrio.open, [tmp_path / "saved", tmp_path / "mapped"]):
        assert (list(saved.records()), saved.schema) == (list(mixed.records()), mixed.schema)


def test_an_error_names_its_own_file_after_the_records_before_it(numbers, tmp_path):
    paths = numbers(0, 90).files + numbers(100, 30, manifest=False).files

    def mixed(dtype):
        return tfrio.mix(
            [tfrio.open(path, {"id": Array(dtype)}) for path in paths], seed=0, until="first"
        )

    with pytest.raises(tfrio.SchemaError, match=r"100\.tfrecord.*record 28"):
        ids(mixed("int8"))
    whole, found = ids(mixed("int64")), []
    cut = tmp_path / "100.tfrecord"
    cut.write_bytes(cut.read_bytes()[:-3])
    with pytest.raises(tfrio.TruncatedError, match=r"100\.tfrecord"):
        found.extend(example["id"] for example in mixed("int64"))
    assert found == whole[: whole.index(129)]


def test_the_schemas_must_agree(numbers):
    [path] = numbers(0, 3).files
    listed = tfrio.open(path)
    given = tfrio.open(path, {"id": Array("int64")})
    assert tfrio.mix([listed, given], seed=0, until="first").schema == given.schema
    for other, cause in [
        (tfrio.open(path, {"id": Array("int32")}), "int32"),
        (tfrio.open(path, {"id": Array("int64"), "x": tfrio.Text(optional=True)}), "'x'"),
        (tfrio.open(path, manifest=False), "only one of them has a schema"),
    ]:
        with pytest.raises(tfrio.SchemaError, match=cause):
            tfrio.mix([listed, other], seed=0)
    bare = tfrio.open(path, manifest=False)
    with pytest.raises(tfrio.SchemaError, match="different columns"):
        tfrio.mix([bare, tfrio.open(path, manifest=False, columns=["id"])], seed=0)
    with pytest.raises(ValueError, match="on_error"):
        tfrio.mix([listed, tfrio.open(path, on_error="skip")], seed=0)


def test_bad_arguments_are_refused(source):
    view = source("plain")
    for weights in ([1], [1, -1], [0, 0], [1, np.nan], [1, np.inf], []):
        with pytest.raises(ValueError, match="weight"):
            tfrio.mix([view, view], weights, seed=0)
    for datasets, weights in [(view, None), (view.files, None), ([view], ["1"])]:
        with pytest.raises(TypeError):
            tfrio.mix(datasets, weights, seed=0)
    with pytest.raises(ValueError, match="at least one dataset"):
        tfrio.mix([], seed=0)


def test_two_datasets_that_end_need_until(numbers):
    views = [numbers(0, 50), numbers(100, 3)]
    with pytest.raises(ValueError, match='until="all"'):
        tfrio.mix(views, seed=0)
    with pytest.raises(ValueError, match="until is"):
        tfrio.mix(views, seed=0, until="last")


@pytest.mark.parametrize("options", [{}, {"compression": "gzip", "manifest": False}])
def test_until_all_goes_on_with_the_others(numbers, options):
    sizes = {0: 3000, 10_000: 7, 20_000: 0, 30_000: 900}
    views = [numbers(first, count, **options) for first, count in sizes.items()]
    mixed = tfrio.mix(views, [3, 2, 1e-3, 1], seed=5, until="all")
    found = ids(mixed)
    start = ids(tfrio.mix(views, [3, 2, 1e-3, 1], seed=5, until="first"))
    assert found[: len(start)] == start
    for first, count in sizes.items():
        assert [n for n in found if first <= n < first + 10_000] == [*range(first, first + count)]
    assert 200 < sum(n >= 30_000 for n in found[100:1100]) < 300  # still 3 to 1
    for position in (1, len(start), 2000, 3800, len(found)):
        assert ids(mixed.skip(position)) == found[position:]
    if not options:
        assert mixed[:]["id"].tolist() == found
        assert [mixed[n]["id"] for n in range(0, len(found), 97)] == found[::97]


def test_until_all_with_an_endless_dataset_is_endless(numbers):
    mixed = tfrio.mix([numbers(0, 2).repeat(), numbers(10, 3)], seed=0, until="all")
    assert [n for n in ids(mixed.take(50)) if n >= 10] == [10, 11, 12]
    assert mixed[10**12]["id"] in (0, 1)


def test_class_names_must_agree(tmp_path):
    def labelled(*names, **options):
        path = tmp_path / "-".join(names)
        tfrio.write(path, {"label": [0, 1], "id": [5, 6]}, class_names={"label": names})
        return tfrio.open(path, **options).repeat()

    with pytest.raises(tfrio.SchemaError, match="'label'.*number its classes differently"):
        tfrio.mix([labelled("cat", "dog"), labelled("dog", "fox")], seed=0)
    longer = tfrio.mix([labelled("cat", "dog"), labelled("cat", "dog", "fox")], seed=0)
    assert longer.class_names == {"label": ["cat", "dog", "fox"]}
    unlabelled = [labelled(*names, columns=["id"]) for names in ("ab", "ba")]
    assert set(ids(tfrio.mix(unlabelled, seed=0).take(9))) == {5, 6}
