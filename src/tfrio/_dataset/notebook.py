"""What a notebook shows for a `Dataset`: its fields and its first few rows, as HTML.

Text from the records, their keys and the files' names reaches the page only through `_text`.
A view such as `filter` may have to read far for its first rows, so reading stops at `_MOST_BYTES`.
"""

from __future__ import annotations

import base64
import html
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from tfrio._dataset.auto import survey_of
from tfrio._dataset.dataset import Dataset
from tfrio._dataset.files import Root
from tfrio._dataset.mix import Mix
from tfrio._dataset.open import with_encoded_images
from tfrio._dataset.plan import Effort, Plan, Run, dropping
from tfrio._dataset.views import View
from tfrio._example.content import Look, look_of, look_of_payload
from tfrio._example.pictures import Example, class_name, flat_values, picture_of, thumbnail
from tfrio._warnings import printable
from tfrio._wire.block import Block
from tfrio._wire.framing import FRAME_BYTES
from tfrio._wire.ranges import Ints
from tfrio.errors import Error, FormatError
from tfrio.schema._fields import Schema, Steps

T = TypeVar("T")

_ROWS = 5
_MOST_BYTES = 32 << 20  # read to find those rows, unless they alone are larger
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
    heading = repr(dataset).partition(", with {")[0].removesuffix(">") + ">"  # without the fields
    # The classes stop a notebook from typesetting text between dollar signs as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x: auto">'
        f"<p><code>{_text(heading)}</code></p>{body}</div>"
    )


def _body(dataset: Dataset) -> str:
    schema = dataset.schema
    if any(data.file.info.kind == "stream" for data in dataset._plan.data_files().values()):
        return _table(schema or {}, [], {}) + _note("No rows are shown: a pipe is read only once.")
    head = Dataset(_limited(dataset._plan, _Budget()), dataset._settings).take(_ROWS)
    remarks: list[str] = []
    blocks = _until_failure(head._blocks(head._run()), remarks)
    if not blocks:
        return _table(schema or {}, [], {}) + _note(" ".join(remarks) or "There are no records.")
    if schema is None:
        try:
            survey = survey_of(head, content=True, blocks=blocks)
        except FormatError:
            return _other_messages(blocks) + _note(" ".join(remarks))
        schema = survey.schema(optional_scalars=True, is_complete=False)
        head = Dataset(head._plan, replace(head._settings, schema=schema))
        remarks.append('There is no schema: these fields fit the rows shown. "auto" infers one.')
    examples = _until_failure(_examples(with_encoded_images(head), blocks), remarks)
    return _table(schema, examples, dataset.class_names) + "".join(map(_note, remarks))


def _until_failure(items: Iterable[T], remarks: list[str]) -> list[T]:
    """The items that come before any error. The error is described in `remarks`."""
    found = []
    try:
        for item in items:
            found.append(item)
    except _TooFar:
        remarks.append(
            f"Finding the first {_ROWS} rows would read over {_MOST_BYTES >> 20} MB. "
            f"take({_ROWS}).to_pandas() reads as far as it must."
        )
    except (Error, OSError) as error:
        remarks.append(f"Reading stopped: {error}")
    return found


def _examples(dataset: Dataset, blocks: list[Block]) -> Iterator[Example]:
    decoder, run = dataset._decoder(by_example=True), dataset._run()
    with closing(run.losses):
        for piece in dataset._decoding(decoder, run).pieces(blocks):
            yield from decoder.examples(piece.columns, len(piece.positions))


# Reading only a little


class _TooFar(Exception):
    """The view's first rows cannot be found within the budget."""


@dataclass
class _Budget:
    """What all the files of one view have given so far."""

    records: int = 0
    bytes: int = 0

    def check(self) -> None:
        if self.bytes > _MOST_BYTES and self.records >= _ROWS:
            raise _TooFar

    def add(self, block: Block) -> None:
        self.records += len(block)
        self.bytes += int(block.payloads.sizes.sum()) + FRAME_BYTES * len(block)


def _limited(plan: Plan, budget: _Budget) -> Plan:
    """The same views, over files that raise `_TooFar` once the budget is spent."""
    if isinstance(plan, View):
        return replace(plan, parent=_limited(plan.parent, budget))
    if isinstance(plan, Mix):
        return replace(plan, sources=tuple(_limited(source, budget) for source in plan.sources))
    return _LimitedFiles(plan, budget) if isinstance(plan, Root) else plan


@dataclass(frozen=True, eq=False)
class _LimitedFiles(View, Root):
    """The records of `parent`, unchanged. It is a `Root` so that shuffles keep their order."""

    parent: Root
    budget: _Budget

    def _tag(self) -> list[Any]:
        return []

    def _call(self) -> str:
        return ""

    def each_file(self) -> list[Plan]:
        return [_limited(file, self.budget) for file in self.parent.each_file()]

    def some_files(self, places: slice) -> Plan:
        return _limited(self.parent.some_files(places), self.budget)

    def length(self, effort: Effort) -> int | None:
        """Counting reads every file that no manifest lists, so only small ones are counted."""
        if (known := self.parent.length(min(effort, Effort.KNOWN))) is not None:
            return known
        sizes = (data.file.info.size or 0 for data in self.data_files().values())
        if effort > Effort.KNOWN and sum(sizes) > _MOST_BYTES:
            raise _TooFar
        return self.parent.length(effort)

    def fetch(self, run: Run, positions: Ints, most_bytes: int | None) -> Block | None:
        self.budget.check()
        if (block := self.parent.fetch(run, positions, most_bytes)) is not None:
            self.budget.add(block)
        return block

    def _streamed(self, run: Run, start: int) -> Iterator[Block]:
        can_jump = all(data.listed and data.can_seek for data in self.data_files().values())
        first = start if can_jump else 0  # otherwise the skipped records are read, and so count
        return dropping(self._counted(self.parent.blocks(run, first)), start - first)

    def _counted(self, blocks: Iterable[Block]) -> Iterator[Block]:
        for block in blocks:
            self.budget.add(block)
            yield block
            self.budget.check()


# The HTML


def _table(
    schema: Schema, examples: list[Example], class_names: Mapping[str, Sequence[str]]
) -> str:
    """One line for each feature and one column for each record, since features are often many."""
    names = list(dict.fromkeys([*(name for example in examples for name in example), *schema]))
    if not names:
        return ""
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
    size = f' <small style="{_NOTE_STYLE}; white-space: nowrap">{shape}</small>'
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
    return f"{f'{look.name} {look.detail}'.strip()}, {len(value):,} byte{'s' * (len(value) != 1)}"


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
