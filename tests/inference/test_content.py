"""infer_schema(content=True)."""

import io

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrio
from tests.support import example, framed
from tfrio import Array, Bytes, Image, Steps, Text, proto
from tfrio._example.tensors import encode_tensor
from tfrio._survey.content import are_text
from tfrio._wire.ranges import Spans


def picture(format="PNG", size=(3, 2), mode="RGB", **options):
    PIL.Image.new(mode, size).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def tensor(shape, dtype="float32"):
    return encode_tensor(np.ones(shape, dtype))


def source(*rows):
    """One feature, "x". None is a record without it."""
    return io.BytesIO(framed(*(example() if row is None else example(x=row) for row in rows)))


PNG, JPEG, DEEP = picture(), picture("JPEG"), picture(mode="I;16")
ANIMATED = picture("GIF", save_all=True, append_images=[PIL.Image.new("RGB", (3, 2), "red")])
PALETTE, CLEAR = picture(mode="P"), picture(mode="P", transparency=0)
FIELDS = {
    "scalar": ([[1], [2]], Array("int64")),
    "optional scalar": ([[1.5], None], Array("float32", optional=True)),
    "pair": ([[1, 2], [3, 4]], Array("int64", (2,))),
    "an empty list is not missing": ([[1], []], Array("int64", (None,))),
    "text": ([[b"a\tb\r\n"], ["é".encode()], [b""]], Text()),
    "optional text": ([None, [b"a"]], Text(optional=True)),
    "words": ([[b"a", b"b"], [b"c"]], Text((None,))),
    "one value is not UTF-8": ([[b"a"]] * 60 + [[b"caf\xe9"]], Bytes()),
    "a character in two values": ([[b"a"], [b"\xc3"], [b"\xa9"]], Bytes()),
    "small pixels": ([[bytes([0, 5, 13])]], Bytes()),
    "png": ([[PNG]] * 3, Image((2, 3, 3))),
    "jpeg": ([[JPEG], None], Image((2, 3, 3), "jpeg", optional=True)),
    "both formats": ([[JPEG], [PNG]], Image((2, 3, 3))),
    "two sizes": ([[PNG]] * 5 + [[picture(size=(4, 2))]], Image((None, None, 3))),
    "grey and colour": ([[PNG], [picture(mode="L")]], Image((2, 3, None))),
    "a palette with a clear colour": ([[PALETTE], [CLEAR]], Image((2, 3, None))),
    "16 bits": ([[DEEP]], Image((2, 3, 1), dtype="uint16")),
    "8 and 16 bits": ([[DEEP], [PNG]], Bytes()),
    "frames": ([[PNG, PNG], [PNG]], Image((None, 2, 3, 3))),
    "animated": ([[ANIMATED]], Bytes()),
    "one value is no image": ([[PNG], [b""], [PNG]], Bytes()),
    "text, then an image": ([[b"a"], [PNG]], Bytes()),
    "tensor": ([[tensor((2, 3))]] * 2, Array("float32", (2, 3), "tensor")),
    "longer tensor": ([[tensor((2, 3))], [tensor((4, 3))]], Array("float32", (None, 3), "tensor")),
    "tensor of text": ([[encode_tensor(np.array([b"a"], object))]], Text((1,), "tensor")),
    "two dtypes": ([[tensor(2)], [tensor(2, "int32")]], Bytes()),
    "two ranks": ([[tensor(2)], [tensor((2, 1))]], Bytes()),
    "list of tensors": ([[tensor(2), tensor(2)]], Bytes((2,))),
}


@pytest.mark.parametrize(("rows", "field"), FIELDS.values(), ids=FIELDS)
def test_the_field_is_natural_and_reads_every_record(rows, field):
    assert tfrio.infer_schema(source(*rows), content=True) == {"x": field}
    dataset = tfrio.open(source(*rows), "auto")
    assert dataset.schema == {"x": field}
    assert [record["x"] is None for record in dataset] == [row is None for row in rows]


def test_without_content_the_fields_stay_plain():
    assert tfrio.infer_schema(source([PNG], None)) == {"x": Bytes((None,), optional=True)}


def test_a_limit_leaves_the_size_of_images_open():
    def field(limit):
        return tfrio.infer_schema(source([PNG], [PNG]), limit=limit, content=True)["x"]

    assert (field(1), field(3)) == (Image(), Image((2, 3, 3)))


def test_steps_have_content_too():
    message = proto.SequenceExample()
    for key, value in [("frames", PNG), ("frames", PNG), ("words", b"a")]:
        message.feature_lists.feature_list[key].feature.add().bytes_list.value.append(value)
    schema = tfrio.infer_schema(io.BytesIO(framed(message.SerializeToString())), content=True)
    assert schema == {"frames": Steps(Image((2, 3, 3))), "words": Steps(Text())}


@given(st.lists(st.binary(max_size=3) | st.text(max_size=3).map(str.encode), max_size=4))
def test_text_is_judged_value_by_value(values):
    def is_text(value):
        try:
            return all(c in "\t\n\v\f\r" or (c >= " " and c != "\x7f") for c in value.decode())
        except UnicodeDecodeError:
            return False

    assert are_text(Spans.of(values)) == all(map(is_text, values))
