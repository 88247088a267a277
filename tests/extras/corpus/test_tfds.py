"""A real TFDS folder, held against a decoding by protobuf and Pillow alone."""

import io

import numpy as np
import PIL.Image

import tfrio
from tfrio import proto


def test_a_robot_episode(corpus):
    dataset = tfrio.open(corpus / "tfds-rlds-bridge" / "1.0.0")
    [episode], [record] = dataset, dataset.records()
    stored = proto.Example.FromString(record).features.feature
    assert episode.keys() == set(stored)

    files = stored["steps/observation/image"].bytes_list.value
    images = [np.array(PIL.Image.open(io.BytesIO(file))) for file in files]
    assert np.array_equal(episode["steps/observation/image"], images)
    state = np.reshape(stored["steps/observation/state"].float_list.value, (len(images), 7))
    assert np.array_equal(episode["steps/observation/state"], state)
    assert episode["steps/is_last"].dtype == bool
