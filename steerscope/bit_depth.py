"""Images of more than 8 bits a sample. Pillow's own conversion clips them, or keeps the high byte."""

import re
import sys

import numpy as np
from PIL import Image, ImageFile

MAX_SENSOR_BITS = 14  # a file with larger values is taken to use all 16 bits
COLOR_RAW_MODE_PATTERN = re.compile(r"(RGB[AX]?;16)([LBN])")
OPPOSITE_BYTE_ORDERS = {"L": "B", "B": "L", "N": "B" if sys.byteorder == "little" else "L"}


def convert_grayscale_to_8bit(image: Image.Image) -> Image.Image:
    """`image` has integer samples, or floats from 0 to 1."""
    values = np.asarray(image, dtype=np.float32)
    limit = 1 if image.mode == "F" else 2**16 - 1
    if not 0 <= values.min() <= values.max() <= limit:
        raise ValueError(f"its values are not between 0 and {limit}, so save it with 8 or 16 bits")
    result = _scale_samples(values, limit if image.mode == "F" else _find_white_level(values))
    if "transparency" in image.info:
        result[values == image.info["transparency"]] = 255
    return Image.fromarray(result)


def is_16bit_color(image: ImageFile.ImageFile) -> bool:
    """Only an image that is not loaded yet has the tiles that tell."""
    return bool(image.tile and COLOR_RAW_MODE_PATTERN.search(str(image.tile[0].args)))


def decode_16bit_color(image: ImageFile.ImageFile) -> Image.Image:
    """Pillow decodes one byte of each sample, so a second pass in the opposite byte order gets the other."""
    result = _reopen_image(image)
    pixels = np.array(result)
    if int(pixels[..., :3].max()) >> (MAX_SENSOR_BITS - 8):
        return result
    low_bytes = _reopen_image(image)
    low_bytes.tile = [tile._replace(args=_swap_byte_order(tile.args)) for tile in low_bytes.tile]
    values = pixels[..., :3] * np.float32(256) + np.asarray(low_bytes)[..., :3]
    pixels[..., :3] = _scale_samples(values, _find_white_level(values))
    result.paste(Image.fromarray(pixels))
    return result


def _reopen_image(image: ImageFile.ImageFile) -> ImageFile.ImageFile:
    assert image.fp and image.format
    copy = Image.open(image.fp, formats=[image.format])
    copy.seek(image.tell())
    return copy


def _swap_byte_order[T](arguments: T) -> T | str | tuple[object, ...]:
    """A decoder's `arguments` are its raw mode, or a tuple that includes it."""
    if isinstance(arguments, tuple):
        return tuple(map(_swap_byte_order, arguments))
    if isinstance(arguments, str):
        return COLOR_RAW_MODE_PATTERN.sub(lambda match: match[1] + OPPOSITE_BYTE_ORDERS[match[2]], arguments)
    return arguments


def _find_white_level(values: np.ndarray) -> int:
    """Cameras store 10 to 14 bits in a 16-bit file, and seldom record how many."""
    bit_count = max(8, int(values.max()).bit_length())
    return 2 ** (bit_count if bit_count <= MAX_SENSOR_BITS else 16) - 1


def _scale_samples(values: np.ndarray, white_level: int) -> np.ndarray:
    return np.rint(values * (255 / white_level)).astype(np.uint8)
