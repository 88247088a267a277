"""Resizing images, with TensorFlow's sampling.

Pillow samples differently, and works in 8 bits. Here each axis is resized in turn, in float32: an
output pixel is a weighted sum of a few input pixels, its *taps*. Every method differs only in how
it finds their places and weights, each an array of (output pixels, taps).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tfrio._wire.ranges import Ints, Values
from tfrio.compat._conversion import array, integers
from tfrio.compat._tensor import operation

Taps = tuple[Ints, Values]


class ResizeMethod:
    """The names that `resize` takes as `method`."""

    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


def _keys_cubic(x: Values, a: float = -0.5) -> Values:
    near, far = ((a + 2) * x - a - 3) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return np.where(x < 1, near, far)


def _mitchell_cubic(x: Values) -> Values:
    far = ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9
    return np.where(x < 1, (7 / 6 * x - 2) * x * x + 8 / 9, far)


# Each kernel's radius, and its weight at a distance within that radius.
_KERNELS: dict[str, tuple[float, Callable[[Values], Values]]] = {
    "bilinear": (1, lambda x: 1 - x),
    "bicubic": (2, _keys_cubic),
    "mitchellcubic": (2, _mitchell_cubic),
    "gaussian": (1.5, lambda x: np.exp(-2 * x * x)),
    "lanczos3": (3, lambda x: np.sinc(x) * np.sinc(x / 3)),
    "lanczos5": (5, lambda x: np.sinc(x) * np.sinc(x / 5)),
}


def _around(centres: Values, radius: float) -> Ints:
    """Every whole position within `radius` of each centre."""
    first = np.ceil(centres - radius).astype(np.int64)
    return first[:, None] + np.arange(int(2 * radius) + 1, dtype=np.int64)


def _taps(old: int, new: int, method: str, antialias: bool) -> Taps:
    """TensorFlow 2's sampling, in which a pixel's value lies at its centre."""
    scale = np.float32(old) / np.float32(new)
    centres = (np.arange(new, dtype=np.float32) + np.float32(0.5)) * scale
    if method == "nearest":
        return np.minimum(centres.astype(np.int64), old - 1)[:, None], np.ones((new, 1))
    if method == "area":
        return _area_taps(old, new, scale)
    if method not in _KERNELS:
        raise ValueError(f"there is no resize method {method!r}")
    if method == "bicubic" and not antialias:  # its weights come from a table of 1,024 steps
        centres = np.round(centres * 1024) / np.float32(1024)
    elif method != "bilinear" or antialias:
        # Rounded as in TensorFlow, because the Gaussian jumps to 0 at its radius.
        scale = np.reciprocal(np.float32(new) / np.float32(old))
        centres = (np.arange(new, dtype=np.float32) + np.float32(0.5)) * scale
    radius, kernel = _KERNELS[method]
    width = np.float32(max(float(scale), 1) if antialias else 1)
    places = _around(centres - 0.5, radius * float(width))
    distances = abs(places.astype(np.float32) + np.float32(0.5) - centres[:, None])
    distances = (distances * np.reciprocal(width)).astype(np.float64)
    weights = np.where((distances < radius) & (places >= 0) & (places < old), kernel(distances), 0)
    return places.clip(0, old - 1), weights / weights.sum(axis=1, keepdims=True)


def _area_taps(old: int, new: int, scale: Any) -> Taps:
    """Each input pixel counts by how much of it the output pixel covers."""
    starts = np.arange(new)[:, None] * float(scale)
    places = starts.astype(np.int64) + np.arange(int(scale) + 2, dtype=np.int64)
    covered = np.minimum(places + 1, starts + scale) - np.maximum(places, starts)
    return places.clip(0, old - 1), covered.clip(0) / scale


def _v1_taps(old: int, new: int, method: str, align_corners: bool) -> Taps:
    """TensorFlow 1's sampling, in which a pixel's value lies at its corner."""
    is_aligned = align_corners and new > 1
    scale = np.float32(old - is_aligned) / np.float32(new - is_aligned)
    corners = (np.arange(new, dtype=np.float32) * scale).astype(np.float64)
    if method == "nearest":
        places = (corners + 0.5 * align_corners).astype(np.int64)
        return places.clip(0, old - 1)[:, None], np.ones((new, 1))
    if method == "area":
        return _area_taps(old, new, scale)
    if method not in ("bilinear", "bicubic"):
        raise ValueError(f"TensorFlow 1 has no resize method {method!r}")
    radius = _KERNELS[method][0]
    corners = corners if method == "bilinear" else np.round(corners * 1024) / 1024
    places = _around(corners, radius)
    distances = abs(places - corners[:, None])
    weights = 1 - distances if method == "bilinear" else _keys_cubic(distances, -0.75)
    return places.clip(0, old - 1), np.where(distances < radius, weights, 0)


def images_of(images: Any) -> Values:
    """One image as (height, width, channels), or a batch of them."""
    pixels = array(images)
    if pixels.ndim not in (3, 4):
        raise ValueError(f"an image has 3 dimensions and a batch 4, not the shape {pixels.shape}")
    return pixels


def _new_size(pixels: Values, size: Any, preserve_aspect_ratio: bool) -> tuple[int, int]:
    sizes = np.array(integers(size), np.float32)
    if preserve_aspect_ratio:
        old = np.array(pixels.shape[-3:-1], np.float32)
        sizes = np.round((sizes / old).min() * old)
    if sizes.shape != (2,) or sizes.min() < 1:
        raise ValueError(f"size is a height and a width of 1 or more, not {size}")
    return int(sizes[0]), int(sizes[1])


def _resized(pixels: Values, size: tuple[int, int], taps_of: Callable[[int, int], Taps]) -> Values:
    for axis, new in zip((-3, -2), size, strict=True):
        places, weights = taps_of(pixels.shape[axis], new)
        if places.shape[1] == 1:  # the nearest pixel, which keeps its dtype
            pixels = pixels.take(places[:, 0], axis)
            continue
        total: Any = np.float32(0)
        for tap in np.flatnonzero(weights.any(axis=0)):
            weight = weights[:, tap].astype(np.float32).reshape(-1, *[1] * (-1 - axis))
            total += pixels.take(places[:, tap], axis).astype(np.float32, copy=False) * weight
        pixels = total
    return pixels


@operation
def resize(
    images: Any,
    size: Any,
    method: str = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Any:
    """The images at another height and width, as float32 unless the method is "nearest"."""
    pixels = images_of(images)
    new_size = _new_size(pixels, size, preserve_aspect_ratio)
    return _resized(pixels, new_size, lambda old, new: _taps(old, new, method, antialias))


@operation
def resize_images(
    images: Any,
    size: Any,
    method: Any = "bilinear",
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Any:
    """TensorFlow 1's `resize`, which shifts the picture by up to half a pixel."""
    pixels = images_of(images)
    method = dict(enumerate(["bilinear", "nearest", "bicubic", "area"])).get(method, method)
    new_size = _new_size(pixels, size, preserve_aspect_ratio)
    if new_size == pixels.shape[-3:-1]:
        return pixels
    return _resized(pixels, new_size, lambda old, new: _v1_taps(old, new, method, align_corners))
