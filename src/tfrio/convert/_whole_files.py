"""Reading a folder of any files, such as sounds or volumes, with a record for each."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from tfrio import Array, Bytes, FormatError, LimitError, Text
from tfrio._limits import MAX_RECORD_BYTES
from tfrio.convert._class_folders import ClassFolders, valid_text
from tfrio.convert._files import Input
from tfrio.convert._splits import SPLIT_FEATURE
from tfrio.convert._table import ConvertOptions, Table, batches_of
from tfrio.schema._fields import Schema

CONTENT, FILENAME, LABEL = "content", "filename", "label"


def read(inputs: list[Input], options: ConvertOptions) -> Table:
    """Give each file's bytes and name, and the number of its class folder if it is in one."""
    folders = ClassFolders(inputs, lambda path: True, options)
    if not folders.count:
        raise FormatError("it holds no files", path=inputs[0].name)
    fields: Schema = {CONTENT: Bytes(), FILENAME: Text()}
    if folders.has_labels:
        fields[LABEL] = Array("int64", optional=folders.has_loose_files)
    if len(folders.parts) > 1:
        fields[SPLIT_FEATURE] = Text()
    schema = {name: fields[name] for name in options.chosen(fields, inputs[0].name)}

    def examples() -> Iterator[tuple[dict[str, Any], int]]:
        for entry in folders:
            content = _read_file(entry.path) if CONTENT in schema else b""
            example = {
                CONTENT: content,
                FILENAME: valid_text(entry.name),
                LABEL: None if entry.label is None else folders.ids[entry.label],
                SPLIT_FEATURE: entry.split,
            }
            yield example, len(content) + 4096

    names = {LABEL: folders.class_names} if LABEL in schema else {}
    batches = batches_of(examples(), schema)
    return Table(schema, folders.count, batches, folders.parts, class_names=names)


def _read_file(path: str) -> bytes:
    if not os.path.isfile(path):
        raise FormatError("it is not a regular file, or a link to one", path=path)
    if os.path.getsize(path) >= MAX_RECORD_BYTES:
        raise LimitError(f"a record holds a file of under {MAX_RECORD_BYTES} bytes", path=path)
    with open(path, "rb") as file:
        return file.read()
