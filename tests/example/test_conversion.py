"""A declared dtype converts the values, where the stored dtype is known."""

import numpy as np
import pytest

import tfrio
from tfrio import Array, Bytes, Image, SchemaError, Steps
from tfrio._columns import examples_of
from tfrio._example.decode.conversion import describe_as_stored
from tfrio._example.decode.decoder import SchemaDecoder
from tfrio._example.decode.one_record import schema_decoder
from tfrio._example.encode.encoder import Encoder
from tfrio._row_errors import BadRows

NUMBERS = ["bool", "int8", "uint16", "int32", "int64", "uint64", "float16", "float32", "float64"]


def encode(field, values):
    encoder = Encoder({"x": field}, {}, 1)
    for value in values:
        encoder.add({"x": value})
    return encoder.drain().payloads, encoder.schema


def read_as(declared, field, values):
    payloads, stored = encode(field, values)
    columns = SchemaDecoder({"x": declared}, stored_fields=stored).decode(payloads)
    return [example["x"] for example in examples_of(columns, len(values))]


@pytest.mark.parametrize("encoding", ["list", "raw", "tensor"])
@pytest.mark.parametrize(("shape", "value"), [((), 1), ((None,), [1, 0, 1, 1]), ((1, 2), [[0, 1]])])
def test_every_pair_of_dtypes_keeps_the_values_in_both_decoders(encoding, shape, value):
    for written in NUMBERS:
        payloads, stored = encode(Array(written, shape, encoding), [value])
        for dtype in [*NUMBERS, "complex64"]:
            schema = {"renamed": Array(dtype, shape, key="x")}
            in_block = SchemaDecoder(schema, stored_fields=stored).decode(payloads)["renamed"][0]
            alone = schema_decoder(schema, True, stored)(payloads.tolist()[0])["renamed"]
            assert type(alone) is type(in_block)
            assert (alone.dtype, alone.tolist()) == (dtype, value)
            assert (in_block.dtype, in_block.tolist()) == (dtype, value)


@pytest.mark.parametrize("encoding", ["list", "raw", "tensor"])
@pytest.mark.parametrize(("written", "misfit"), [("int16", 300), ("int16", -1), ("float32", 0.5)])
def test_a_value_that_does_not_fit_is_blamed_on_its_row(encoding, written, misfit):
    payloads, stored = encode(Array(written, (None,), encoding), [[1, 2], [], [3, misfit], [4]])
    schema = {"x": Array("uint8", (None,))}
    with pytest.raises(BadRows) as caught:
        SchemaDecoder(schema, stored_fields=stored).decode(payloads)
    assert caught.value.rows.tolist() == [2]
    assert f"{misfit} does not fit uint8" in str(caught.value.explain(0))
    assert schema_decoder(schema, True, stored)(payloads.tolist()[2]) is None


def test_a_default_need_not_fit_the_stored_dtype():
    declared, field = Array("int32", 2, default=-1), Array("uint8", 2, optional=True)
    assert [row.tolist() for row in read_as(declared, field, [[1, 2], None])] == [[1, 2], [-1, -1]]
    described = describe_as_stored({"x": declared}, encode(field, [[1, 2]])[1])
    assert described == {"x": Array("uint8", 2, "raw", optional=True)}


def test_steps_convert():
    [steps] = read_as(Steps(Array("float32", 2)), Steps(Array("uint8", 2)), [[[1, 2], [3, 4]]])
    assert (steps.dtype, steps.tolist()) == ("float32", [[1, 2], [3, 4]])


def test_times_convert_between_units_and_to_counts():
    day = np.datetime64("1970-01-02")
    assert read_as(Array("datetime64[s]"), Array("datetime64[D]"), [day]) == [day]
    assert read_as(Array("int32"), Array("datetime64[s]"), [day]) == [86400]
    assert read_as(Array("datetime64[D]"), Array("uint8", (), "raw"), [1]) == [day]
    with pytest.raises(BadRows):
        read_as(Array("datetime64[Y]"), Array("datetime64[D]"), [day])


def test_bytes_are_still_given_and_taken_as_they_are():
    assert read_as(Bytes(), Array("uint16", 2), [[1, 2]]) == [b"\1\0\2\0"]
    assert read_as(Array("uint16"), Bytes(), [b"\1\1"]) == [257]


@pytest.mark.parametrize("written", [Array("complex64"), Array("datetime64[s]"), Image()])
def test_a_type_that_cannot_convert_is_refused_at_once(written):
    with pytest.raises(SchemaError, match=r"does not convert.*manifest=False"):
        SchemaDecoder({"x": tfrio.Array("float32", (None,))}, stored_fields={"x": written})
