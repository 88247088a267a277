import pytest
from torch.utils.data import DataLoader

import tfrio
import tfrio.torch
from tests.frames import Frame, frame_file, make_frames


@pytest.fixture
def view(path):
    return tfrio.open(frame_file(path, range(4)), {"frame": tfrio.Message(Frame)})


@pytest.mark.parametrize("workers", [0, 1])
def test_a_batch_is_a_list_of_messages(view, workers):
    options = {"num_workers": workers, "timeout": 30 * workers}
    for loader in (
        DataLoader(tfrio.torch.IterableDataset(view, 4), batch_size=None, **options),
        DataLoader(tfrio.torch.IterableDataset(view), batch_size=4, **options),
        DataLoader(tfrio.torch.Dataset(view), batch_size=4, **options),
    ):
        assert list(loader) == [{"frame": make_frames(range(4))}]


def as_pair(example):
    return example["frame"].camera, example["frame"].time


@pytest.mark.parametrize("workers", [0, 1])
def test_a_transform_takes_the_message_apart(view, workers):
    dataset = tfrio.torch.Dataset(view, as_pair)
    [(cameras, times)] = DataLoader(dataset, 4, num_workers=workers, timeout=30 * workers)
    assert times.tolist() == [0, 1, 2, 3]
    assert cameras == [frame.camera for frame in make_frames(range(4))]
