"""The checks of `convert`'s arguments, which run before any work is done."""

from __future__ import annotations

from tfrio._hints import hinted
from tfrio._limits import MAX_IMAGE_PIXELS
from tfrio._row_errors import whole_number
from tfrio._storage import locate
from tfrio.convert._files import Dest, is_path
from tfrio.convert._formats import FORMATS, TFRECORD, Format, Writes, is_table, load
from tfrio.convert._table import ConvertOptions, Misuse

_MAX_JPEG_SIDE = 65500


def check_arguments(dest: Dest, source: Format, target: Format, options: ConvertOptions) -> None:
    _check_options_apply(options, source, target)
    _check_values(options)
    _check_destination(dest, target, options)


def _check_options_apply(options: ConvertOptions, source: Format, target: Format) -> None:
    """Refuse an option that would do nothing."""
    for name, value in vars(options).items():
        readers = [f.name for f in FORMATS.values() if name in f.read_options]
        writers = [f.name for f in FORMATS.values() if name in f.write_options]
        is_unset = value is None or value is False or value in ([], "auto")
        if is_unset or not (readers or writers) or source.name in readers or target.name in writers:
            continue
        if name == "image" and source is TFRECORD and options.resize:
            continue
        if name == "compression":
            raise Misuse(f"{target.name} does not take {value} compression")
        uses = []
        if readers:
            uses.append(f"reading {', '.join(readers)}")
        if writers:
            uses.append(f"writing {', '.join(writers)}")
        advice = "{} does not apply" if readers else "{} is for another destination"
        cause = f"this converts {source.name} to {target.name}"
        raise Misuse(hinted(cause, f"{advice} (use it for {' or '.join(uses)})", f"{name}="))
    if options.images is not None and "embed" in source.read_options and not options.embed:
        advice = "{} goes with {}, which names the column of paths"
        raise Misuse(hinted(f"the source is {source.name}", advice, "images=", "embed="))


def _check_values(options: ConvertOptions) -> None:
    if options.decimal not in (None, ".", ","):
        cause = f"{options.decimal!r} is not a decimal mark"
        raise Misuse(hinted(cause, "{} is a point or a comma", "decimal="))
    mark = options.delimiter
    if mark is not None and (len(mark) != 1 or mark in '"\r\n'):
        advice = "{} is one character, and not a quote or a line ending"
        raise Misuse(hinted(f"{mark!r} cannot separate cells", advice, "delimiter="))
    if options.quoting not in (None, "none", "standard"):
        cause = f"{options.quoting!r} is not a way of quoting"
        raise Misuse(hinted(cause, "{} is standard or none", "quoting="))
    if options.exif not in (None, "apply", "ignore"):
        cause = f"{options.exif!r} does not say what to do with EXIF rotations"
        raise Misuse(hinted(cause, "{} is apply or ignore", "exif="))
    if options.header_line is not None:
        whole_number("header_line", options.header_line)
    if options.resize is not None:
        width, height = (whole_number("resize", side, 1) for side in options.resize)
        if width * height > MAX_IMAGE_PIXELS or max(width, height) > _MAX_JPEG_SIDE:
            advice = f"{{}} takes at most {MAX_IMAGE_PIXELS} pixels, and {_MAX_JPEG_SIDE} to a side"
            raise Misuse(hinted(f"{width}x{height} is too large", advice, "resize="))


def _check_destination(dest: Dest, target: Format, options: ConvertOptions) -> None:
    limits = [
        name
        for name in ("shards", "max_records", "max_bytes")
        if getattr(options, name) is not None
    ]
    for name in limits:
        whole_number(name, getattr(options, name), 1)
        if not is_path(dest):
            raise Misuse(hinted("a stream is one file", "{} is for writing to a path", f"{name}="))
    if len(limits) > 1 and "shards" in limits:
        advice = "give {} or {} but not both"
        cause = "two options set the shards' sizes"
        raise Misuse(hinted(cause, advice, "shards=", f"{limits[1]}="))
    if target is not TFRECORD and options.compression not in ("auto", "gzip", None):
        raise Misuse(f"{target.name} does not take {options.compression} compression")
    is_local = is_path(dest) and locate(dest, options.storage_options)[0].is_local
    if target.writes_folder and not is_local:
        raise Misuse(f"the format {target.name} is written to a local folder")
    is_other_table = is_table(dest, None) and target.writes is not Writes.FILES_AMONG_IMAGES
    if target.name == "boxes" and is_other_table:
        raise Misuse("the format boxes is written to a .csv file or to a folder")
    load(target.writer)  # its extra may be missing
