import base64
import io
import re
from html.parser import HTMLParser

import numpy as np
import PIL.Image
import pytest

import tfrio
from tests.inference.test_auto import Pipe
from tests.pages import ROOT
from tests.support import example, framed
from tfrio._example.images import encode_image
from tfrio._read import notebook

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


def test_the_rows_before_damage_are_shown():
    content = framed(example(x=[701]), example(x=[702]), example(x=[703]))[:-1]
    text = Page(tfrio.open(io.BytesIO(content))).text
    assert " 702 " in text and "cut short" in text


def test_fields_that_do_not_fit_are_shown_with_the_error():
    text = Page(tfrio.open(io.BytesIO(framed(example(x=[1]))), {"x": tfrio.Text()})).text
    assert "Text()" in text and "record 0" in text


def test_an_empty_file_says_so():
    assert "no records" in Page(tfrio.open(io.BytesIO())).text


def is_last(batch):
    return batch["n"] == 109_999


VIEWS = {
    "filter": lambda dataset: dataset.filter(is_last),
    "skip": lambda dataset: dataset.skip(9000),
    "shard": lambda dataset: dataset.shard(0, 3000),
    "buffer": lambda dataset: dataset.shuffle(0, buffer=10_000),
    "shuffle": lambda dataset: dataset.shuffle(0),
    "mix": lambda dataset: tfrio.mix(
        [dataset.filter(is_last), dataset], [9, 1], seed=0, until="first"
    ),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_shows_its_own_rows_or_stops_reading(view, path, monkeypatch):
    columns = {"n": np.arange(100_000, 110_000), "pad": np.zeros((10_000, 2000), np.uint8)}
    tfrio.write(path, columns, shards=2, manifest=False)
    schema = {"n": tfrio.Array("int64")}
    numbers = view(tfrio.open(path, schema)).take(5).read()["n"]
    assert " ".join(map(str, numbers)) in Page(view(tfrio.open(path, schema))).text
    monkeypatch.setattr(notebook, "_MOST_BYTES", 1 << 20)
    text = Page(view(tfrio.open(path, schema))).text
    assert "would read over 1 MB" in text and 'Array("int64")' in text


def test_large_records_and_listed_files_need_no_budget(path, monkeypatch):
    tfrio.write(path, {"n": np.arange(700, 720), "pad": np.zeros((20, 1000), np.uint8)})
    monkeypatch.setattr(notebook, "_MOST_BYTES", 1)
    dataset = tfrio.open(path)
    for view in (dataset, dataset.skip(10), dataset.shuffle(0)):
        assert " ".join(map(str, view.take(5).read()["n"])) in Page(view).text


def test_tfds_frames_stay_encoded_beside_assembled_features():
    dataset = tfrio.open(ROOT / "tests" / "tfds" / "data", split="train")
    reader = dataset._reader
    undecoded = tfrio.Dataset(reader.with_decoding(reader.decoding.with_encoded_images()))
    encoded, decoded = undecoded[1], dataset[1]
    assert encoded.keys() == decoded.keys()
    frames = [np.array(PIL.Image.open(io.BytesIO(f))) for f in encoded["steps/observation/image"]]
    assert np.array_equal(frames, decoded["steps/observation/image"])
    assert re.search(r"first of \d+: PNG", Page(dataset).text)
