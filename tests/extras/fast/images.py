"""Decoding one file with and without the decoders of `fast`."""

from unittest import mock

import numpy as np

import tfrio
from tfrio._example import images
from tfrio._example.fast_images import fast_pixels


def both_ways(file, channels):
    """The outcome with them, the outcome without, and whether they took the file."""
    results = []

    def noting(*arguments):
        results.append(fast_pixels(*arguments))
        return results[-1]

    outcomes = []
    for decoder in (noting, lambda *_: None):
        with mock.patch.object(images, "fast_pixels", decoder):
            try:
                pixels = images.decode_image(file, (None, None), channels, np.dtype(np.uint8))
                outcomes.append((pixels.shape, pixels.tobytes()))
            except tfrio.Error as error:
                outcomes.append((type(error).__name__, str(error)))
    return *outcomes, any(result is not None for result in results)
