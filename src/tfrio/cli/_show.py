"""`tfrio show`."""

from __future__ import annotations

import io
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import click

import tfrio
from tfrio._records.publish import Destination
from tfrio._row_errors import with_nearest_keys
from tfrio._storage import locate
from tfrio._survey.pictures import (
    image_feature,
    label_feature,
    other_formats_in,
    picture_of,
    thumbnail,
)
from tfrio.cli._options import (
    open_where,
    overwrite_option,
    reading_options,
    refuse_existing,
    source_argument,
    where_option,
)
from tfrio.cli._terminal import counted, remark, standard_output

if TYPE_CHECKING:
    from tfrio.cli._sheet import Tile

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_MOST_RECORDS = 400  # the largest sheet stays under Pillow's limit on pixels


@click.command()
@source_argument
@click.option(
    "-o",
    "--output",
    default="sheet.png",
    metavar="FILE",
    help="A .png or .jpg file, or - for PNG on stdout. sheet.png by default.",
)
@click.option(
    "-n",
    "--records",
    type=click.IntRange(1, _MOST_RECORDS),
    default=36,
    metavar="N",
    help="How many records, from the start. 36 by default.",
)
@click.option("--image", metavar="FEATURE", help="The feature to draw.")
@click.option("--label", metavar="FEATURE", help="The feature to write under each picture.")
@where_option
@overwrite_option
@reading_options
def show(
    output: str, records: int, image: str | None, label: str | None, overwrite: bool, **options: Any
) -> None:
    """Draw the first images on a sheet, with labels and boxes.

    Finds encoded images, arrays that a schema gives a shape, and bare pixels beside a shape or
    height and width features. Boxes come from the Object Detection API's image/object/bbox keys.

    Floats, deep integers and very dark pictures are brightened. Of several frames, the first is
    drawn.

    \b
    Examples:
      tfrio show train.tfrecord -o sheet.png
      tfrio show train.tfrecord -n 100 --image depth --label scene
    """
    from tfrio.cli._sheet import draw_sheet  # Pillow is slow to load, and --help needs none

    format = "PNG" if output == "-" else _FORMATS.get(PurePath(output).suffix.lower())
    if format is None:
        raise click.BadParameter("the name must end in .png or .jpg", param_hint="--output")
    refuse_existing(output, overwrite)
    reader = open_where(**options)._reader
    undecoded = tfrio.Dataset(reader.with_decoding(reader.decoding.with_encoded_images()))
    tiles, told = _tiles(undecoded.take(records), image, label)
    draw_sheet(tiles).save(picture := io.BytesIO(), format, quality=90)
    if output == "-":
        with standard_output(is_text=False) as out:
            out.write(picture.getvalue())
    else:
        destination = Destination(*locate(output))
        name = destination.set_name.name
        destination.write_beside(name, lambda sink: sink.write(picture.getvalue()))
    remark(f"{output}: {told}")


def _tiles(dataset: tfrio.Dataset, image: str | None, label: str | None) -> tuple[list[Tile], str]:
    """A tile for each example, and a sentence on what they show."""
    from tfrio.cli._sheet import CELL_WITH_BOXES, Tile, boxes_of, caption_of

    path, class_names = dataset.files[0], dataset.class_names
    is_chosen = image is not None
    tiles, seen = [], set[str]()
    for number, example in enumerate(dataset):
        seen.update(example)
        image = image_feature(example) if image is None else image
        label = label_feature(example, class_names) if label is None else label
        picture = None if image is None else picture_of(example, image, is_chosen)
        small = None if picture is None else thumbnail(picture, CELL_WITH_BOXES)
        caption = f"#{number}"
        if label is not None:
            caption = caption_of(example.get(label), class_names.get(label, ()))
        tiles.append(Tile(small, caption, boxes_of(example, class_names) if small else []))

    among = f"the first {counted(len(tiles), 'record')}"
    if not tiles:
        raise click.ClickException(f"{path}: there are no records to show")
    for name in (image, label):
        if name is not None and name not in seen:
            message = f"{path}: no feature {name!r} in {among}"
            raise click.ClickException(with_nearest_keys(message, name, seen))
    drawn = sum(tile.image is not None for tile in tiles)
    if not drawn:
        raise click.ClickException(
            f"{path}: no images found in {among}{other_formats_in(example)}; "
            "name their feature with --image, and give their shape with --schema"
        )
    parts = [f"{counted(drawn, 'image')} from {image!r}"]
    parts += [f"labels from {label!r}"] * (label is not None)
    parts += [f"{counted(len(tiles) - drawn, 'record')} with no readable image"] * (
        drawn < len(tiles)
    )
    return tiles, ", ".join(parts)
