"""A `Dataset` as the random-access source of the real grain."""

import subprocess
import sys

import grain
import numpy as np
import pytest

import tfrio

IDS = list(range(50))


@pytest.fixture(params=["plain", "cached"])
def opened(request, tmp_path):
    name, cache = ("a.tfrecord", None) if request.param == "plain" else ("a.gz", tmp_path / "cache")
    tfrio.write(tmp_path / name, {"id": IDS, "x": np.outer(IDS, [1, 2])}, shards=3)
    return lambda: tfrio.open(tmp_path / name, cache=cache)


def test_a_shuffled_pipeline_gives_each_record_once(opened):
    batches = list(grain.MapDataset.source(opened()).shuffle(seed=0).batch(8).to_iter_dataset())
    ids = np.concatenate([batch["id"] for batch in batches]).tolist()
    assert sorted(ids) == IDS != ids
    assert all((batch["x"][:, 1] == 2 * batch["id"]).all() for batch in batches)


def test_a_checkpoint_resumes_on_the_same_view_only(opened):
    def iterator(source):
        sampler = grain.samplers.IndexSampler(50, shuffle=True, num_epochs=1, seed=0)
        return iter(grain.DataLoader(data_source=source, sampler=sampler, worker_count=0))

    first, resumed = iterator(opened()), iterator(opened())
    next(first)
    state = first.get_state()
    resumed.set_state(state)
    assert [row["id"] for row in resumed] == [row["id"] for row in first]
    with pytest.raises(ValueError, match="DataSource in checkpoint"):
        iterator(opened().shuffle(1)).set_state(state)


def test_worker_processes(path):
    tfrio.write(path, {"id": IDS}, shards=3)
    (script := path.parent / "load.py").write_text(f"""if __name__ == "__main__":
        import absl.flags, grain, tfrio
        absl.flags.FLAGS.mark_as_parsed()
        rows = grain.MapDataset.source(tfrio.open({str(path)!r})).to_iter_dataset()
        print(sorted(int(row["id"]) for row in rows.mp_prefetch(grain.MultiprocessingOptions(2))))
    """)
    assert subprocess.check_output([sys.executable, script], text=True).strip() == str(IDS)
