"""Generated sets through each pair of formats. Writing YOLO is in tests/extras/yolo."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.convert.detection_sets import WRITERS, check_conversion, photo_sets


@pytest.mark.parametrize("target", ["coco", "voc", "boxes", "tfrecord"])
@pytest.mark.parametrize("source", WRITERS)
@settings(max_examples=8)
@given(photos=photo_sets(), upright=st.booleans())
@pytest.mark.slow
def test_every_box_stays_on_its_object_with_its_class(source, target, photos, upright):
    check_conversion(photos, source, target, upright)
