"""The passes that choose records show a bar, and count what they read."""

import pytest

import tfrio
from tfrio.convert import convert


@pytest.mark.parametrize("options", [{"where": "x<2"}, {"drop_duplicates": "x"}])
def test_the_pass_that_chooses_has_a_bar_of_its_own(options, tmp_path, capsys):
    source, dest = tmp_path / "a.tfrecord", tmp_path / "b.tfrecord"
    tfrio.write(source, {"x": [0, 1, 2, 2]})
    convert(source, dest, **options)
    assert capsys.readouterr().err == ""
    convert(source, dest, progress=True, overwrite=True, **options)
    assert "B/s" in capsys.readouterr().err  # the source is measured in bytes, the rest in records


def test_a_condition_applies_to_every_pass_of_a_view(tmp_path):
    source, dest = tmp_path / "a.tfrecord", tmp_path / "b.tfrecord"
    tfrio.write(source, {"x": range(5)})
    view = tfrio.open(source).filter(lambda batch: batch["x"] > 0).repeat(2)
    convert(view, dest, where="x<3")
    assert tfrio.read(dest)["x"].tolist() == [1, 2, 1, 2]
