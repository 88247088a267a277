"""Cropping, flipping and recolouring images, by fixed or random amounts.

Each function takes one image as (height, width, channels), or a batch of them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tfrio._wire.ranges import Values
from tfrio.compat._conversion import Dense, array, check_kind, integers, sizes_of
from tfrio.compat._image_files import convert_image_dtype, decode_jpeg, encode_jpeg
from tfrio.compat._resizing import images_of, resize
from tfrio.compat._seeds import generator
from tfrio.compat._tensor import operation, tensor

# Geometry


@operation
def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Any:
    """The part of the image within a box."""
    top, left, height, width = map(int, (offset_height, offset_width, target_height, target_width))
    part = images_of(image)[..., top : top + height, left : left + width, :]
    if min(top, left, height - 1, width - 1) < 0 or part.shape[-3:-1] != (height, width):
        raise ValueError(f"a box of {height}×{width} at ({top}, {left}) is not within the image")
    return part


@operation
def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Any:
    """The image at an offset within a larger one of zeros."""
    pixels, before = images_of(image), np.array([int(offset_height), int(offset_width)])
    after = np.array([int(target_height), int(target_width)]) - before - pixels.shape[-3:-1]
    widths = np.zeros((pixels.ndim, 2), np.int64)
    widths[-3:-1] = np.column_stack([before, after])
    return np.pad(pixels, widths)


@operation
def resize_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Any:
    """The centre of the image at the target size, with zeros around it if it is smaller."""
    target = np.array([int(target_height), int(target_width)])
    spare = np.array(images_of(image).shape[-3:-1]) - target
    part = crop_to_bounding_box(image, *spare.clip(0) // 2, *target + spare.clip(max=0))
    return pad_to_bounding_box(part, *(-spare).clip(0) // 2, *target)


@operation
def resize_with_pad(
    image: Any,
    target_height: Any,
    target_width: Any,
    method: str = "bilinear",
    antialias: bool = False,
) -> Any:
    """The image scaled to fit within the target size, and centred there among zeros."""
    old = np.array(images_of(image).shape[-3:-1], np.float32)
    target = np.array([target_height, target_width], np.float32)
    fitted = old / (old / target).max()
    scaled = resize(image, fitted.astype(np.int64), method, antialias=antialias)
    return pad_to_bounding_box(scaled, *((target - fitted) // 2).clip(0), *target)


@operation
def central_crop(image: Any, central_fraction: Any) -> Any:
    """The middle of the image: this fraction of its height and of its width."""
    fraction = float(central_fraction)
    if fraction == 1:
        return array(image)
    if not 0 < fraction < 1:
        raise ValueError(f"central_fraction must be above 0 and at most 1, not {fraction}")
    size = np.array(images_of(image).shape[-3:-1])
    margins = ((size - size * fraction) / 2).astype(np.int64)
    return crop_to_bounding_box(image, *margins, *size - 2 * margins)


@operation
def random_crop(value: Any, size: Any, seed: Any = None, name: str | None = None) -> Any:
    """A part of the shape `size`, from a random place."""
    values, sizes = array(value), np.array(sizes_of(size))
    if len(sizes) != values.ndim or (sizes > values.shape).any():
        raise ValueError(f"a crop of {sizes} does not fit in the shape {values.shape}")
    # One draw for each axis, so that a mask with fewer channels gets its image's place.
    starts = generator(seed).integers(0, 2**62, len(sizes)) % (values.shape - sizes + 1)
    return values[tuple(map(slice, starts, starts + sizes))]


@operation
def sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: Any = None,
    min_object_covered: float = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 1.0),
    max_attempts: int = 100,
    use_image_if_no_bounding_boxes: bool = False,
    name: str | None = None,
) -> Any:
    """A random crop that covers enough of one of the boxes, or the whole image if none is found.

    It returns `begin` and `size` for `slice`, and the crop as a box of the shape (1, 1, 4).
    """
    size, stream = np.array(integers(image_size)[:2]), generator(seed or None)
    boxes = array(bounding_boxes).reshape(-1, 2, 2)
    if not len(boxes) and not use_image_if_no_bounding_boxes:
        raise ValueError("there are no boxes, and use_image_if_no_bounding_boxes is not set")
    low, high = np.moveaxis((boxes if len(boxes) else np.array([[[0, 0], [1, 1]]])) * size, 1, 0)
    corner, extent = np.zeros(2, np.int64), size
    for _ in range(max_attempts):
        ratio = stream.uniform(*aspect_ratio_range)
        least, most = np.sqrt(np.multiply(area_range, size.prod()) / ratio)
        most = min(most, size[0], size[1] / ratio)
        tried = np.round(stream.uniform(min(least, most), most) * np.array([1, ratio])).astype(int)
        start = stream.integers(0, size - tried + 1)
        covered = (np.minimum(high, start + tried) - np.maximum(low, start)).clip(0).prod(axis=1)
        is_enough = (covered >= min_object_covered * (high - low).prod(axis=1)).any()
        if is_enough and area_range[0] <= tried.prod() / size.prod() <= area_range[1]:
            corner, extent = start, tried
            break
    box = np.concatenate([corner / size, (corner + extent) / size]).astype(np.float32)
    dtype = array(image_size).dtype
    return [np.array([*corner, 0], dtype), np.array([*extent, -1], dtype), box.reshape(1, 1, 4)]


@operation
def flip_left_right(image: Any) -> Any:
    """Mirrored along its width."""
    return np.flip(images_of(image), -2)


@operation
def flip_up_down(image: Any) -> Any:
    """Mirrored along its height."""
    return np.flip(images_of(image), -3)


def _flipped_at_random(image: Any, axis: int, seed: Any) -> Values:
    pixels = images_of(image)
    is_flipped = generator(seed).random((*pixels.shape[:-3], 1, 1, 1)) < 0.5
    return np.where(is_flipped, np.flip(pixels, axis), pixels)


@operation
def random_flip_left_right(image: Any, seed: Any = None) -> Any:
    """Each image mirrored along its width, with a chance of one in two."""
    return _flipped_at_random(image, -2, seed)


@operation
def random_flip_up_down(image: Any, seed: Any = None) -> Any:
    """Each image mirrored along its height, with a chance of one in two."""
    return _flipped_at_random(image, -3, seed)


@operation
def rot90(image: Any, k: Any = 1, name: str | None = None) -> Any:
    """Turned anticlockwise by `k` right angles."""
    return np.rot90(images_of(image), int(k), (-3, -2))


@operation
def transpose(image: Any, name: str | None = None) -> Any:
    """With height and width exchanged."""
    return images_of(image).swapaxes(-3, -2)


# Colour


def _as_floats(image: Any, change: Callable[[Values], Values], saturate: bool = True) -> Any:
    """Change the pixels as floats from 0 to 1, and give them back in the image's own dtype."""
    pixels = array(image)
    floats = pixels if pixels.dtype.kind == "f" else convert_image_dtype(pixels, np.float32)
    changed = np.asarray(change(np.asarray(floats)), floats.dtype)
    return convert_image_dtype(changed, pixels.dtype, saturate)


def _three_channels(images: Any) -> Values:
    pixels = array(images)
    if pixels.shape[-1:] != (3,):
        raise ValueError(f"expected three channels, not the shape {pixels.shape}")
    return pixels


def _float_colours(images: Any) -> Values:
    pixels = array(images, None if isinstance(images, Dense) else np.float32)
    return _three_channels(check_kind(pixels, "f"))


@operation
def rgb_to_grayscale(images: Any, name: str | None = None) -> Any:
    """One channel of luminance."""
    weights = np.array([[0.2989], [0.5870], [0.1140]], np.float32)
    return _as_floats(_three_channels(images), lambda rgb: rgb @ weights, saturate=False)


@operation
def grayscale_to_rgb(images: Any, name: str | None = None) -> Any:
    """The one channel, three times."""
    return _three_channels(array(images).repeat(3, -1))


@operation
def rgb_to_hsv(images: Any, name: str | None = None) -> Any:
    """Hue, saturation and value, each from 0 to 1."""
    rgb = _float_colours(images)
    red, green, blue = np.moveaxis(rgb, -1, 0)
    value = rgb.max(axis=-1)
    spread = value - rgb.min(axis=-1)
    sixths = np.select(
        [spread == 0, red == value, green == value],
        [0, (green - blue) / spread, (blue - red) / spread + 2],
        (red - green) / spread + 4,
    )
    channels = [sixths / 6 % 1, np.where(value > 0, spread / value, 0), value]
    return np.stack(channels, -1).astype(rgb.dtype)


@operation
def hsv_to_rgb(images: Any, name: str | None = None) -> Any:
    """The inverse of `rgb_to_hsv`."""
    hue, saturation, value = np.split(_float_colours(images), 3, -1)
    red, green, blue = abs(hue * 6 - 3) - 1, 2 - abs(hue * 6 - 2), 2 - abs(hue * 6 - 4)
    pure = np.concatenate([red, green, blue], -1).clip(0, 1)
    return (1 - saturation + saturation * pure) * value


@operation
def adjust_brightness(image: Any, delta: Any) -> Any:
    """With `delta` added to each value, on a scale from 0 to 1."""
    return _as_floats(image, lambda pixels: pixels + float(delta))


@operation
def adjust_contrast(images: Any, contrast_factor: Any) -> Any:
    """With each channel's distance from its mean multiplied by the factor."""

    def change(pixels: Values) -> Any:
        mean = pixels.mean(axis=(-3, -2), keepdims=True, dtype=np.float64).astype(pixels.dtype)
        return (pixels - mean) * float(contrast_factor) + mean

    return _as_floats(images, change)


@operation
def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Any:
    """`gain * image**gamma`, on a scale from 0 to 1."""
    if gamma < 0:
        raise ValueError(f"gamma must not be negative, but is {gamma}")
    return _as_floats(
        image, lambda pixels: array(gain, pixels.dtype) * pixels ** array(gamma, pixels.dtype)
    )


def _in_hsv(image: Any, channel: int, change: Callable[[Values], Values]) -> Any:
    def change_rgb(rgb: Values) -> Any:
        hsv = np.asarray(rgb_to_hsv(tensor(rgb)))
        hsv[..., channel] = change(hsv[..., channel])
        return hsv_to_rgb(tensor(hsv))

    return _as_floats(image, change_rgb, saturate=False)


@operation
def adjust_saturation(image: Any, saturation_factor: Any, name: str | None = None) -> Any:
    """With its saturation multiplied by the factor."""
    return _in_hsv(image, 1, lambda saturation: (saturation * float(saturation_factor)).clip(0, 1))


@operation
def adjust_hue(image: Any, delta: Any, name: str | None = None) -> Any:
    """With its hue turned by `delta` of a full circle."""
    pixels = array(image)
    if abs(float(delta)) > 1:
        raise ValueError(f"delta must be from -1 to 1, not {delta}")
    lowest = pixels.min(initial=0)
    if pixels.dtype.kind == "f" and lowest < 0:  # HSV has no negatives
        return adjust_hue(pixels - lowest, delta) + lowest
    return _in_hsv(pixels, 0, lambda hue: (hue + float(delta)) % 1)


@operation
def adjust_jpeg_quality(
    image: Any, jpeg_quality: Any, dct_method: str = "", name: str | None = None
) -> Any:
    """After being saved as a JPEG of this quality, and read again."""
    file = encode_jpeg(convert_image_dtype(image, np.uint8, True), quality=int(jpeg_quality))
    return convert_image_dtype(decode_jpeg(file), array(image).dtype, True)


@operation
def per_image_standardization(image: Any) -> Any:
    """As float32, with a mean of 0 and a variance of 1 in each image."""
    pixels, axes = array(image).astype(np.float64), (-3, -2, -1)
    least = 1 / np.sqrt(np.prod(pixels.shape[-3:]))  # so that a flat image is not divided by 0
    deviation = np.maximum(pixels.std(axes, keepdims=True), least)
    return ((pixels - pixels.mean(axes, keepdims=True)) / deviation).astype(np.float32)


def _drawn(lower: float, upper: float, seed: Any) -> float:
    if upper < lower:
        raise ValueError(f"there is no number from {lower} to {upper}")
    return float(generator(seed).uniform(lower, upper))


def _drawn_between(lower: float, upper: float, seed: Any) -> float:
    if not 0 <= lower < upper:
        raise ValueError(f"the limits must rise from 0 or more, not {lower} and {upper}")
    return _drawn(lower, upper, seed)


def random_brightness(image: Any, max_delta: float, seed: Any = None) -> Any:
    """`adjust_brightness` by a random amount, of up to `max_delta` either way."""
    return adjust_brightness(image, _drawn(-max_delta, max_delta, seed))


def random_contrast(image: Any, lower: float, upper: float, seed: Any = None) -> Any:
    """`adjust_contrast` by a random factor."""
    return adjust_contrast(image, _drawn_between(lower, upper, seed))


def random_saturation(image: Any, lower: float, upper: float, seed: Any = None) -> Any:
    """`adjust_saturation` by a random factor."""
    return adjust_saturation(image, _drawn_between(lower, upper, seed))


def random_hue(image: Any, max_delta: float, seed: Any = None) -> Any:
    """`adjust_hue` by a random amount, of up to `max_delta` either way."""
    if max_delta > 0.5:
        raise ValueError(f"max_delta must be at most 0.5, not {max_delta}")
    return adjust_hue(image, _drawn(-max_delta, max_delta, seed))


def random_jpeg_quality(
    image: Any, min_jpeg_quality: int, max_jpeg_quality: int, seed: Any = None
) -> Any:
    """`adjust_jpeg_quality` at a random quality."""
    if max_jpeg_quality > 100:
        raise ValueError(f"a quality is at most 100, not {max_jpeg_quality}")
    return adjust_jpeg_quality(image, _drawn_between(min_jpeg_quality, max_jpeg_quality, seed))
