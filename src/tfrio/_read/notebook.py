"""What a notebook shows for a `Dataset`: its fields and its first few rows, as HTML.

Text from the records, their keys and the files' names reaches the page only through `_escape`.
A view such as `filter` may have to read far for its first rows, so rows are shown only where they
are cheap to find.
"""

from __future__ import annotations

import base64
import html
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from tfrio._read.auto import survey_records
from tfrio._read.decoding import Decoding
from tfrio._read.files import Root
from tfrio._read.plan import Effort, Plan
from tfrio._read.reader import Reader
from tfrio._read.views import Range, Repeat, fetched_blocks
from tfrio._survey.content import Look, look_of
from tfrio._survey.nested import look_of_payload
from tfrio._survey.pictures import Example, class_name, flat_values, picture_of, thumbnail
from tfrio._warnings import printable
from tfrio._wire.block import Block
from tfrio.errors import Error, FormatError
from tfrio.schema._fields import Schema, Steps

T = TypeVar("T")

_ROWS = 5
_MOST_BYTES = 32 << 20  # of files that may be read whole to find those rows
_MOST_FEATURES = 60
_MOST_VALUES = 4  # of one list
_MOST_CHARACTERS = 60  # of one string
_THUMBNAIL_SIDE = 96  # pixels

_CELL_STYLE = "text-align: left; vertical-align: top; padding: 2px 8px"
_VALUE_STYLE = "max-width: 13em; overflow-wrap: break-word"
_NOTE_STYLE = "opacity: 0.65"


def render_html(reader: Reader, heading: str) -> str:
    """Return the view. A problem with the records is shown in it, and not raised."""
    try:
        body = _render_body(reader)
    except (Error, OSError) as error:
        body = _render_note(f"The first records cannot be read: {error}")
    # The classes stop a notebook from typesetting text between dollar signs as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x: auto">'
        f"<p><code>{_escape(heading)}</code></p>{body}</div>"
    )


def _render_body(reader: Reader) -> str:
    schema = reader.decoding.schema
    if any(data.file.info.kind == "stream" for data in reader.plan.data_files().values()):
        return _render_table(schema or {}, [], {}) + _render_note(
            "No rows are shown: a pipe is read only once."
        )
    if not _has_cheap_start(reader.plan):
        return _render_table(schema or {}, [], {}) + _render_note(
            f"Finding the first {_ROWS} rows would read over {_MOST_BYTES >> 20} MB. "
            f"take({_ROWS}).to_pandas() reads as far as it must."
        )
    head = reader.with_plan(Range(reader.plan, 0, _ROWS))
    remarks: list[str] = []
    blocks = _collect_until_failure(_read_head(head), remarks)
    if not blocks:
        return _render_table(schema or {}, [], {}) + _render_note(
            " ".join(remarks) or "There are no records."
        )
    if reader.decoding.is_message:
        return (
            _render_table(schema or {}, [], {})
            + _render_payloads(blocks)
            + _render_note(" ".join(remarks))
        )
    if schema is None:
        try:
            survey = survey_records(head, content=True, blocks=blocks)
        except FormatError:
            remarks.insert(0, "These records are not Examples. tfrio.Message reads them.")
            return _render_payloads(blocks) + _render_note(" ".join(remarks))
        schema = survey.schema(optional_scalars=True, is_complete=False)
        head = head.with_decoding(Decoding(schema))
        remarks.append('There is no schema: these fields fit the rows shown. "auto" infers one.')
    head = head.with_decoding(head.decoding.with_encoded_images())
    rows = (row for examples, _ in head.example_pieces(blocks=blocks) for row in examples)
    table = _render_table(
        schema, _collect_until_failure(rows, remarks), reader.description.class_names
    )
    return table + "".join(map(_render_note, remarks))


def _has_cheap_start(plan: Plan) -> bool:
    """Return whether the files are small, or the first rows can be found without reading others."""
    sizes = {data.path: data.file.info.size or 0 for data in plan.data_files().values()}
    if sum(sizes.values()) <= _MOST_BYTES:
        return True
    if _can_fetch(plan):
        return True
    while isinstance(plan, Repeat) or (isinstance(plan, Range) and not plan.first):
        plan = plan.parent
    return isinstance(plan, Root)


def _can_fetch(plan: Plan) -> bool:
    return not plan.why_not_indexable() and plan.length(Effort.KNOWN) is not None


def _read_head(head: Reader) -> Iterator[Block]:
    if _can_fetch(head.plan):
        return fetched_blocks(head.plan, head.start(), 0)
    return head.blocks()


def _collect_until_failure(items: Iterable[T], remarks: list[str]) -> list[T]:
    """Return the items that come before any error, and describe the error in `remarks`."""
    found = []
    try:
        for item in items:
            found.append(item)
    except (Error, OSError) as error:
        remarks.append(f"Reading stopped: {error}")
    return found


# The HTML


def _render_table(
    schema: Schema, examples: list[Example], class_names: Mapping[str, Sequence[str]]
) -> str:
    """Return a line for each feature and a column for each record, as features are often many."""
    names = list(dict.fromkeys([*(name for example in examples for name in example), *schema]))
    if not names:
        return ""
    lines = [_render_line("th", ["feature", "field", *map(str, range(len(examples)))])]
    for name in names[:_MOST_FEATURES]:
        field = schema.get(name)
        described = f"<code>{_escape(repr(field), 2 * _MOST_CHARACTERS)}</code>" if field else ""
        cells = [
            _render_cell(example, name, isinstance(field, Steps), class_names.get(name, ()))
            for example in examples
        ]
        cells = [f'<div style="{_VALUE_STYLE}">{cell}</div>' for cell in cells]
        lines.append(
            _render_line("td", [f"<b>{_escape(name, _MOST_CHARACTERS)}</b>", described, *cells])
        )
    more = len(names) - _MOST_FEATURES
    table = f"<table>{''.join(lines)}</table>"
    return table + _render_note(f"And {more:,} more features.") if more > 0 else table


def _render_payloads(blocks: list[Block]) -> str:
    payloads = [payload for block in blocks for payload in block.payloads.tolist()]
    words = [_describe_bytes(payload, look_of_payload(payload)) for payload in payloads]
    lines = [_render_line("td", [str(row), _escape(text)]) for row, text in enumerate(words)]
    return f"<table>{''.join(lines)}</table>"


def _render_cell(example: Example, name: str, is_steps: bool, classes: Sequence[str]) -> str:
    value = example.get(name)
    if value is None:
        return f'<i style="{_NOTE_STYLE}">missing</i>'
    values = flat_values(value)
    picture = picture_of(example, name)
    is_time_series = is_steps and values.dtype != object and getattr(value, "ndim", 0) == 2
    tag = "" if picture is None or is_time_series else _render_image(picture)
    if tag:
        about = (
            _describe_value(picture, ())
            if isinstance(picture, bytes)
            else str(_find_shape(value, picture))
        )
        if isinstance(picture, bytes) and len(values) > 1:
            about = f"first of {len(values)}: {about}"
        return f'{tag}<br><small style="{_NOTE_STYLE}">{_escape(about)}</small>'
    most = 1 if len(values) and isinstance(values[0], bytes) else _MOST_VALUES
    words = ", ".join(_describe_value(item, classes) for item in values[:most])
    if isinstance(value, bytes | str | np.generic):
        return _escape(words)
    is_cut = len(values) > most
    shape = value.shape if isinstance(value, np.ndarray) else f"{len(value)} lists"
    size = f' <small style="{_NOTE_STYLE}; white-space: nowrap">{shape}</small>'
    if is_cut:
        return _escape(f"[{words}, …]") + size
    return _escape(f"[{words}]") + ("" if shape == values.shape else size)


def _find_shape(value: Any, pixels: Any) -> tuple[int, ...]:
    shape: tuple[int, ...] = (value if getattr(value, "ndim", 0) > 1 else pixels).shape
    return shape


def _describe_value(value: Any, classes: Sequence[str]) -> str:
    if isinstance(value, bytes):
        return _describe_bytes(value, look_of(value))
    if isinstance(value, np.ndarray):
        return f"array {value.shape}"
    name = class_name(value, classes)
    return _cut(str(value) if name is value else f"{value} ({name})", _MOST_CHARACTERS)


def _describe_bytes(value: bytes, look: Look) -> str:
    kind = f"{look.name} {look.detail}".strip()
    return f"{kind}, 1 byte" if len(value) == 1 else f"{kind}, {len(value):,} bytes"


def _render_image(picture: Any) -> str:
    """Encode a thumbnail afresh, so that none of the record's own bytes reach the browser."""
    image = thumbnail(picture, _THUMBNAIL_SIDE)
    if image is None:
        return ""
    png = io.BytesIO()
    image.save(png, "PNG")
    scale = max(_THUMBNAIL_SIDE // 2 // max(image.size), 1)  # tiny pictures are enlarged
    return (
        f'<img src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}" alt="" '
        f'width="{image.width * scale}" style="image-rendering: pixelated; max-width: none">'
    )


def _render_line(tag: str, cells: Iterable[str]) -> str:
    content = "".join(f'<{tag} style="{_CELL_STYLE}">{cell}</{tag}>' for cell in cells)
    return f"<tr>{content}</tr>"


def _render_note(text: str) -> str:
    return text and f'<p style="{_NOTE_STYLE}">{_escape(text)}</p>'


def _escape(text: str, longest: int = 500) -> str:
    return html.escape(printable(_cut(text, longest)))


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"
