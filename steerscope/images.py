"""Image decoding for every interface: a file becomes the RGB image that a viewer would display."""

import hashlib
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageCms, ImageFile, ImageOps, PngImagePlugin, UnidentifiedImageError
from pillow_heif import register_heif_opener

from steerscope.bit_depth import convert_grayscale_to_8bit, decode_16bit_color, is_16bit_color
from steerscope.encoding import decode_path
from steerscope.errors import ImageError, InputError, format_cause
from steerscope.image_arrays import convert_array
from steerscope.jpeg import decode_unterminated_jpeg

MAX_MEGAPIXELS = 256
MAX_PNG_METADATA_MEGABYTES = 64  # decompressed
MAX_DECODED_PIXELS = 2**25  # a larger image is downscaled, since every later step copies it
SRGB_PROFILE = ImageCms.createProfile("sRGB")

register_heif_opener()
# Pillow's own limit would reject a phone's 200 megapixels.
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_MEGAPIXELS * 10**6)
# Pillow's own limit is 1 MB a chunk, which an editor's XMP history exceeds.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY = MAX_PNG_METADATA_MEGABYTES * 2**20

ImageLike = str | PathLike[str] | Image.Image | np.ndarray | bytes

# Pillow supports more, some through external programs (EPS runs Ghostscript).
FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "GIF", "BMP")


class NamedImage(NamedTuple):
    name: str
    decode: Callable[[], Image.Image]  # `read_image`, which any thread may call


def read_image(source: ImageLike | BytesIO) -> Image.Image:
    """`source` as an upright 8-bit RGB image, composited over white."""
    file = BytesIO(source) if isinstance(source, bytes) else source
    with _translate_errors(file):
        if isinstance(file, Image.Image | np.ndarray):
            return _normalize_image(convert_array(file) if isinstance(file, np.ndarray) else file)
        with Image.open(file, formats=FORMATS) as image:
            return _normalize_image(image)


def read_preview(source: ImageLike, max_side: int) -> Image.Image:
    """`read_image` for display, at most `max_side` pixels a side. A JPEG is decoded at a reduced scale."""
    if isinstance(source, str | PathLike):
        with _translate_errors(source), Image.open(source, formats=FORMATS) as image:
            _check_size(image)
            image.draft(None, (max_side, max_side))
            preview = _normalize_image(image)
    else:
        preview = read_image(source)
    preview.thumbnail((max_side, max_side))
    return preview


def name_images(images: Iterable[ImageLike]) -> Iterator[NamedImage]:
    """Each image under its path, or else its index."""
    for index, image in enumerate(images):
        name = decode_path(Path(image)) if isinstance(image, str | PathLike) else str(index)
        if isinstance(image, Image.Image | np.ndarray):
            # Copied now, since the caller may close or overwrite it when `images` advances.
            with suppress(ImageError):  # `decode` raises it again
                image = read_image(image)
        yield NamedImage(name, partial(read_image, image))


def check_image_list(images: object) -> None:
    """One image as an array or as bytes is iterable too, and its rows would pass for images."""
    is_array_image = isinstance(images, np.ndarray) and images.dtype.kind in "buif" and images.ndim < 4
    if is_array_image or isinstance(images, str | bytes) or not isinstance(images, Iterable):
        raise InputError(
            f"images must be a list of images, got one {type(images).__name__}: put it in a list."
        )


def read_size(path: Path) -> tuple[int, int]:
    """The stored width and height, from the file's header alone."""
    with _translate_errors(path), Image.open(path, formats=FORMATS) as image:
        return image.size


def hash_pixels(image: Image.Image) -> str:
    """A key that depends on an RGB image's pixels alone."""
    return hashlib.sha256(repr(image.size).encode() + image.tobytes()).hexdigest()[:32]


def hash_content(source: ImageLike) -> str:
    """A key that changes with the content. A file is hashed without decoding."""
    if isinstance(source, Image.Image | np.ndarray):
        return hash_pixels(read_image(source))
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    with _translate_errors(source), Path(source).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _translate_errors(source: ImageLike | BytesIO) -> Iterator[None]:
    if not isinstance(source, str | PathLike | Image.Image | np.ndarray | BytesIO):
        raise ImageError(
            f"image must be a path, a PIL image, a NumPy array or bytes, got {type(source).__name__}."
        )
    name = f"'{decode_path(Path(source).name)}'" if isinstance(source, str | PathLike) else "The image"
    try:
        yield
    except IsADirectoryError:
        raise ImageError(f"{name} is a directory, not an image.") from None
    except FileNotFoundError:
        raise ImageError(f"There is no file at '{decode_path(str(source))}'.") from None
    except UnidentifiedImageError:
        raise ImageError(f"{name} {_explain_open_failure(source)}.") from None
    except Image.DecompressionBombError:
        raise ImageError(f"{name} is over the limit of {MAX_MEGAPIXELS} megapixels.") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        if "MAX_TEXT" in str(error):
            raise ImageError(
                f"{name} is over the limit of {MAX_PNG_METADATA_MEGABYTES} MB of metadata."
            ) from None
        raise ImageError(f"{name} cannot be read: {format_cause(error)}.") from error


def _explain_open_failure(source: ImageLike | BytesIO) -> str:
    """`Image.open` discards the error of a decoder that recognizes the file's signature."""
    assert isinstance(source, str | PathLike | BytesIO)
    with BytesIO(source.getvalue()) if isinstance(source, BytesIO) else Path(source).open("rb") as file:
        signature = file.read(16)
        for image_format in sorted(FORMATS):  # AVIF before HEIF, whose signatures include it
            open_file, accepts = Image.OPEN[image_format]
            if accepts and accepts(signature):
                try:
                    file.seek(0)
                    open_file(file, "")
                except Exception as error:
                    return (
                        f"is damaged, or is a variant of {image_format} that the decoder does not support "
                        f"({format_cause(error)}): export it again, as PNG or JPEG"
                    )
    return "is not a JPEG, PNG, WebP, HEIC, AVIF, TIFF, GIF or BMP image"


def _check_size(image: Image.Image) -> None:
    if (pixel_count := image.width * image.height) > MAX_MEGAPIXELS * 10**6:
        raise Image.DecompressionBombError
    if not pixel_count:
        raise ValueError("it has no pixels")


def _load_pixels(image: Image.Image) -> Image.Image:
    if not isinstance(image, ImageFile.ImageFile):
        return image
    if image.fp and is_16bit_color(image):
        return decode_16bit_color(image)
    try:
        image.load()
    except OSError:
        if image.format != "JPEG" or not image.fp:
            raise
        image.fp.seek(0)
        return decode_unterminated_jpeg(image.fp.read())
    return image


def _normalize_image(image: Image.Image) -> Image.Image:
    _check_size(image)
    image = _load_pixels(image)
    result = convert_grayscale_to_8bit(image) if image.mode.startswith("I") or image.mode == "F" else image
    if result.has_transparency_data:
        result = result.convert("RGBA")  # first, since a profile would lose a transparent color
    result = _convert_to_srgb(result, image.info.get("icc_profile"))
    if result.mode == "RGBA":
        result = Image.alpha_composite(Image.new("RGBA", image.size, "white"), result)
    if result.mode != "RGB":
        result = result.convert("RGB")
    scale = min(1, (MAX_DECODED_PIXELS / (image.width * image.height)) ** 0.5)
    size = [max(1, int(side * scale)) for side in image.size]
    result = result.resize(size, Image.Resampling.BOX)
    result.info = dict(image.info)
    with suppress(SyntaxError, ValueError, TypeError, struct.error):  # viewers ignore broken EXIF
        ImageOps.exif_transpose(result, in_place=True)
    result.info.clear()  # or a second `read_image` could apply the same EXIF rotation again
    return result


def _convert_to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Phones save in Display P3, and printers in CMYK. Viewers ignore an invalid profile."""
    if profile and image.mode in ("RGB", "RGBA", "CMYK"):
        with suppress(OSError, ImageCms.PyCMSError):
            source_profile = ImageCms.ImageCmsProfile(BytesIO(profile))
            if "sRGB" not in ImageCms.getProfileDescription(source_profile):
                mode = image.mode.replace("CMYK", "RGB")
                return (
                    ImageCms.profileToProfile(image, source_profile, SRGB_PROFILE, outputMode=mode) or image
                )
    return image
