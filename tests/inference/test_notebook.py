import base64
import io
from html.parser import HTMLParser

import numpy as np
import PIL.Image
import pytest

import tfrio
from tests.inference.test_auto import Pipe
from tests.pages import ROOT
from tests.support import example, framed
from tfrio._example.images import encode_image

RED = np.full((200, 100, 3), [255, 0, 0], np.uint8)
TAGS = {"div", "p", "code", "table", "tr", "th", "td", "b", "i", "small", "br", "img"}


class Page(HTMLParser):
    def __init__(self, dataset):
        super().__init__()
        self.tags, self.images, self.text = set(), [], ""
        self.feed(dataset._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            encoded = dict(attributes)["src"].removeprefix("data:image/png;base64,")
            self.images.append(np.array(PIL.Image.open(io.BytesIO(base64.b64decode(encoded)))))

    def handle_data(self, data):
        self.text += data + " "


@pytest.mark.parametrize("field", [tfrio.Image(), tfrio.Array("uint8", RED.shape), None])
def test_the_first_rows_have_thumbnails(field, path):
    value = RED if field else encode_image(RED, "png")
    rows = [{"x": value, "n": 700 + n} for n in range(8)]
    tfrio.write(path, rows, field and {"x": field}, manifest=bool(field))
    page = Page(tfrio.open(path))
    assert [image.shape for image in page.images] == [(96, 48, 3)] * 5
    assert (page.images[0] == RED[0, 0]).all()
    assert " 704 " in page.text and " 705 " not in page.text and 'Array("int64"' in page.text


@pytest.mark.parametrize("schema", [None, "auto"])
def test_text_stays_text(schema, tmp_path):
    markup = "\"'><script>alert(1)</script>&amp;"
    path = tmp_path / "a&lt;b"
    path.write_bytes(framed(example(**{markup: [markup.encode()], "list": [markup.encode()] * 2})))
    page = Page(tfrio.open(path, schema))
    assert page.tags <= TAGS
    assert page.text.count(markup) >= 4 and "a&lt;b" in page.text


def test_long_values_and_wide_records_are_cut():
    wide = {f"z{n}": [n] for n in range(500)}
    content = framed(example(text=[b"a" * 99_999], list=[1] * 99_999, raw=[bytes(99_999)], **wide))
    page = Page(tfrio.open(io.BytesIO(content)))
    assert len(page.text) < 3000 and "443 more features" in page.text


def test_only_the_start_is_read():
    class Counting(io.BytesIO):
        total = 0

        def read(self, size):
            self.total += len(content := super().read(size))
            return content

    file = Counting(framed(example(x=[bytes(10_000)])) * 3000)
    assert "10,000 bytes" in Page(tfrio.open(file)).text
    assert file.total < 10_000_000


def test_a_pipe_is_left_unread():
    dataset = tfrio.open(Pipe(framed(example(x=[1]))))
    assert "pipe" in Page(dataset).text
    assert dataset.count() == 1


def test_other_messages_and_damage_are_described():
    assert "protobuf fields 5" in Page(tfrio.open(io.BytesIO(framed(b"\x28\x01")))).text
    assert "cut short" in Page(tfrio.open(io.BytesIO(framed(example(x=[1]))[:-1]))).text


def test_a_tfds_dataset_shows_its_class_names():
    dataset = tfrio.open(ROOT / "tests" / "tfds" / "data", split="train")
    name, classes = next(iter(dataset.class_names.items()))
    assert f"({classes[np.ravel(dataset[0][name])[0]]})" in Page(dataset).text
