"""`tf.image`."""

# ruff: noqa: F401

from tfrio.compat._augmenting import (
    adjust_brightness,
    adjust_contrast,
    adjust_gamma,
    adjust_hue,
    adjust_jpeg_quality,
    adjust_saturation,
    central_crop,
    crop_to_bounding_box,
    flip_left_right,
    flip_up_down,
    grayscale_to_rgb,
    hsv_to_rgb,
    pad_to_bounding_box,
    per_image_standardization,
    random_brightness,
    random_contrast,
    random_crop,
    random_flip_left_right,
    random_flip_up_down,
    random_hue,
    random_jpeg_quality,
    random_saturation,
    resize_with_crop_or_pad,
    resize_with_pad,
    rgb_to_grayscale,
    rgb_to_hsv,
    rot90,
    sample_distorted_bounding_box,
    transpose,
)
from tfrio.compat._image_files import (
    convert_image_dtype,
    decode_and_crop_jpeg,
    decode_bmp,
    decode_gif,
    decode_image,
    decode_jpeg,
    decode_png,
    encode_jpeg,
    encode_png,
    extract_jpeg_shape,
    is_jpeg,
)
from tfrio.compat._names import public_names as _public_names
from tfrio.compat._names import refusing as _refusing
from tfrio.compat._resizing import ResizeMethod, resize, resize_images

resize_image_with_crop_or_pad = resize_with_crop_or_pad
stateless_random_brightness = random_brightness
stateless_random_contrast = random_contrast
stateless_random_crop = random_crop
stateless_random_flip_left_right = random_flip_left_right
stateless_random_flip_up_down = random_flip_up_down
stateless_random_hue = random_hue
stateless_random_saturation = random_saturation


__all__ = _public_names(globals())
__getattr__ = _refusing(__name__)
