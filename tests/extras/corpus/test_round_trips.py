import pytest

import tfrio
from tests.convert.samples import payloads
from tfrio import proto
from tfrio.convert import convert


def meaning(payload):
    """A feature with no kind is a missing one."""
    message = proto.SequenceExample.FromString(payload)
    features = message.context.feature.items()
    return (
        {key: value.SerializeToString() for key, value in features if value.WhichOneof("kind")},
        {k: v.SerializeToString() for k, v in message.feature_lists.feature_list.items()},
    )


@pytest.mark.filterwarnings("ignore:npz has no nulls")
@pytest.mark.parametrize("suffix", ["jsonl", "npz", "parquet"])
def test_every_file_there_and_back(corpus, tmp_path, suffix):
    files = [file for file in corpus.iterdir() if file.is_file() and file.suffix != ".json"]
    compared = 0
    for file in files:
        try:
            tfrio.infer_schema(file)
        except tfrio.FormatError:
            continue
        convert(file, tmp_path / f"a.{suffix}", overwrite=True)
        convert(tmp_path / f"a.{suffix}", tmp_path / "back", overwrite=True)
        found, expected = (list(map(meaning, payloads(f))) for f in (tmp_path / "back", file))
        assert found == expected, file.name
        compared += 1
    assert compared > len(files) / 2
