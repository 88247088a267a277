import fsspec
import numpy as np
import pytest

import tfrio
from tfrio.convert import convert


@pytest.mark.parametrize("name", ["b.npz", "b.csv.gz", "b.tfrecord"])
def test_urls_on_both_sides(tmp_path, path, name):
    url = f"memory://{tmp_path.name}/{name}"
    tfrio.write(path, {"x": np.arange(5)})
    convert(path, url)
    with pytest.raises(FileExistsError):
        convert(path, url)
    convert(url, tmp_path / "back", shuffle=0)
    assert sorted(tfrio.read(tmp_path / "back")["x"]) == [0, 1, 2, 3, 4]
    fsspec.filesystem("memory").rm(f"/{tmp_path.name}", recursive=True)
