"""What a notebook shows for a `Dataset`: its fields and its first few rows, as HTML.

Text from the records, their keys and the files' names reaches the page only through `_text`.
"""

from __future__ import annotations

import base64
import html
import io
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from tfrio._dataset.auto import survey_of
from tfrio._dataset.dataset import Dataset
from tfrio._dataset.open import with_encoded_images
from tfrio._example.content import Look, look_of, look_of_payload
from tfrio._example.pictures import Example, class_name, flat_values, picture_of, thumbnail
from tfrio._warnings import printable
from tfrio._wire.block import Block
from tfrio.errors import Error, FormatError
from tfrio.schema._fields import Schema, Steps

_ROWS = 5
_MOST_FEATURES = 60
_MOST_VALUES = 4  # of one list
_MOST_CHARACTERS = 60  # of one string
_THUMBNAIL_SIDE = 96  # pixels

_CELL_STYLE = "text-align: left; vertical-align: top; padding: 2px 8px"
_VALUE_STYLE = "max-width: 13em; overflow-wrap: break-word"
_NOTE_STYLE = "opacity: 0.65"


def html_of(dataset: Dataset) -> str:
    """The view. A problem with the records is shown in it, and not raised."""
    try:
        body = _body(dataset)
    except (Error, OSError) as error:
        body = _note(f"The first records cannot be read: {error}")
    heading = repr(dataset).partition(", with {")[0].removesuffix(">") + ">"  # less the fields
    # The classes stop a notebook from typesetting text between dollar signs as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x: auto">'
        f"<p><code>{_text(heading)}</code></p>{body}</div>"
    )


def _body(dataset: Dataset) -> str:
    schema = dataset.schema
    if any(data.file.info.kind == "stream" for data in dataset._plan.data_files().values()):
        return _table(schema or {}, [], {}) + _note("No rows are shown: a pipe is read only once.")
    head = dataset.take(_ROWS)
    blocks = list(head._blocks(head._run()))
    remark = ""
    if schema is None:
        try:
            survey = survey_of(head, content=True, blocks=blocks)
        except FormatError:
            return _other_messages(blocks)
        schema = survey.schema(optional_scalars=True, is_complete=False)
        head = Dataset(head._plan, replace(head._settings, schema=schema))
        remark = 'There is no schema: these fields fit the rows shown. "auto" infers one.'
    examples = _examples(with_encoded_images(head), blocks)
    return _table(schema, examples, dataset.class_names) + _note(remark)


def _examples(dataset: Dataset, blocks: list[Block]) -> list[Example]:
    decoder, run = dataset._decoder(by_example=True), dataset._run()
    with closing(run.losses):
        pieces = dataset._decoding(decoder, run).pieces(blocks)
        return [row for p in pieces for row in decoder.examples(p.columns, len(p.positions))]


def _table(
    schema: Schema, examples: list[Example], class_names: Mapping[str, Sequence[str]]
) -> str:
    """One line for each feature and one column for each record, since features are often many."""
    names = list(dict.fromkeys([*(name for example in examples for name in example), *schema]))
    lines = [_line("th", ["feature", "field", *map(str, range(len(examples)))])]
    for name in names[:_MOST_FEATURES]:
        field = schema.get(name)
        described = f"<code>{_text(repr(field), 2 * _MOST_CHARACTERS)}</code>" if field else ""
        cells = [
            _cell(example, name, isinstance(field, Steps), class_names.get(name, ()))
            for example in examples
        ]
        cells = [f'<div style="{_VALUE_STYLE}">{cell}</div>' for cell in cells]
        lines.append(_line("td", [f"<b>{_text(name, _MOST_CHARACTERS)}</b>", described, *cells]))
    more = len(names) - _MOST_FEATURES
    return f"<table>{''.join(lines)}</table>" + _note(f"And {more:,} more features." * (more > 0))


def _other_messages(blocks: list[Block]) -> str:
    payloads = [payload for block in blocks for payload in block.payloads.tolist()]
    lines = [
        _line("td", [str(number), _text(_described(payload, look_of_payload(payload)))])
        for number, payload in enumerate(payloads)
    ]
    remark = "These records are not Examples. records() gives their bytes."
    return f"<table>{''.join(lines)}</table>{_note(remark)}"


def _cell(example: Example, name: str, is_steps: bool, classes: Sequence[str]) -> str:
    value = example.get(name)
    if value is None:
        return f'<i style="{_NOTE_STYLE}">missing</i>'
    values = flat_values(value)
    picture = picture_of(example, name)
    is_time_series = is_steps and values.dtype != object and getattr(value, "ndim", 0) == 2
    if picture is not None and not is_time_series and (tag := _image_tag(picture)):
        about = _word(picture, ()) if isinstance(picture, bytes) else str(_shape(value, picture))
        more = f"first of {len(values)}: " * (isinstance(picture, bytes) and len(values) > 1)
        return f'{tag}<br><small style="{_NOTE_STYLE}">{_text(more + about)}</small>'
    most = 1 if len(values) and isinstance(values[0], bytes) else _MOST_VALUES
    words = ", ".join(_word(item, classes) for item in values[:most])
    if isinstance(value, bytes | str | np.generic):
        return _text(words)
    is_cut = len(values) > most
    shape = value.shape if isinstance(value, np.ndarray) else f"{len(value)} lists"
    size = f' <small style="{_NOTE_STYLE}">{shape}</small>'
    return _text(f"[{words}{', …' * is_cut}]") + size * (is_cut or shape != values.shape)


def _shape(value: Any, pixels: Any) -> tuple[int, ...]:
    shape: tuple[int, ...] = (value if getattr(value, "ndim", 0) > 1 else pixels).shape
    return shape


def _word(value: Any, classes: Sequence[str]) -> str:
    if isinstance(value, bytes):
        return _described(value, look_of(value))
    if isinstance(value, np.ndarray):
        return f"array {value.shape}"
    name = class_name(value, classes)
    return _cut(str(value) if name is value else f"{value} ({name})", _MOST_CHARACTERS)


def _described(value: bytes, look: Look) -> str:
    return f"{f'{look.name} {look.detail}'.strip()}, {len(value):,} bytes"


def _image_tag(picture: Any) -> str:
    """The thumbnail is encoded afresh, so none of the record's own bytes reach the browser."""
    if (image := thumbnail(picture, _THUMBNAIL_SIDE)) is None:
        return ""
    image.save(png := io.BytesIO(), "PNG")
    scale = max(_THUMBNAIL_SIDE // 2 // max(image.size), 1)  # tiny pictures are enlarged
    return (
        f'<img src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}" alt="" '
        f'width="{image.width * scale}" style="image-rendering: pixelated; max-width: none">'
    )


def _line(tag: str, cells: Iterable[str]) -> str:
    content = "".join(f'<{tag} style="{_CELL_STYLE}">{cell}</{tag}>' for cell in cells)
    return f"<tr>{content}</tr>"


def _note(text: str) -> str:
    return text and f'<p style="{_NOTE_STYLE}">{_text(text)}</p>'


def _text(text: str, longest: int = 500) -> str:
    return html.escape(printable(_cut(text, longest)))


def _cut(text: str, longest: int) -> str:
    return text[:longest] + "…" * (len(text) > longest)
