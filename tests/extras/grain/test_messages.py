import grain

import tfrio
from tests.frames import Frame, frame_file


def test_messages_are_a_source(path):
    dataset = tfrio.open(frame_file(path, range(4)), {"frame": tfrio.Message(Frame)})
    source = grain.MapDataset.source(dataset)
    assert source.map(lambda example: example["frame"].time).batch(4)[0].tolist() == [0, 1, 2, 3]
    assert [frame.time for frame in source.batch(2)[1]["frame"]] == [2, 3]
