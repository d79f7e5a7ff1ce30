"""Files as cameras and editors save them, each with the image that a viewer displays."""

from io import BytesIO

import numpy as np
from PIL import Image, PngImagePlugin

RAMP = np.linspace(0, 255, 48).astype(np.uint8)
GRADIENT_IMAGE = Image.fromarray(np.dstack(np.broadcast_arrays(RAMP, RAMP[:32, None], np.uint8(90))))
GRAY_IMAGE = GRADIENT_IMAGE.convert("L")
BLACK_IMAGE, WHITE_IMAGE = (Image.new("RGB", GRADIENT_IMAGE.size, color) for color in ("black", "white"))


def compute_pixel_distance(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


def create_writer(image, image_format=None, **options):
    return lambda path: image.save(path, image_format, **options)


def create_rotated_writer(image_format):
    exif = Image.Exif()
    exif[0x0112] = 6
    return create_writer(
        GRADIENT_IMAGE.transpose(Image.Transpose.ROTATE_90), image_format, exif=exif.tobytes()
    )


def encode_image(image, image_format, **options):
    image.save(buffer := BytesIO(), image_format, **options)
    return buffer.getvalue()


def create_xmp_writer(byte_count):
    def write_png(path):
        metadata = PngImagePlugin.PngInfo()
        metadata.add_itxt("XML:com.adobe.xmp", " " * byte_count, zip=True)
        GRADIENT_IMAGE.save(path, pnginfo=metadata)

    return write_png


IMAGE_CASES = {
    "12 bits.tif": (
        create_writer(Image.fromarray(np.asarray(GRAY_IMAGE, np.uint16) << 4)),
        GRAY_IMAGE.convert("RGB"),
    ),
    "no end marker.jpg": (
        lambda path: path.write_bytes(encode_image(GRADIENT_IMAGE, "JPEG")[:-2]),
        GRADIENT_IMAGE,
    ),
    "long xmp.png": (create_xmp_writer(2 * 2**20), GRADIENT_IMAGE),
    "PHONE.HEIC": (create_rotated_writer("HEIF"), GRADIENT_IMAGE),
    "früh 写真.png": (create_rotated_writer("JPEG"), GRADIENT_IMAGE),
    "broken exif.jpg": (create_writer(GRADIENT_IMAGE, exif=b"Exif\0\0MM\0*\xff\xff"), GRADIENT_IMAGE),
    "broken profile.jpg": (create_writer(GRADIENT_IMAGE, icc_profile=b"no profile"), GRADIENT_IMAGE),
    "print.jpg": (create_writer(GRADIENT_IMAGE.convert("CMYK")), GRADIENT_IMAGE),
    "microscope.tif": (
        create_writer(Image.fromarray(np.asarray(GRAY_IMAGE, np.uint16) * 257)),
        GRAY_IMAGE.convert("RGB"),
    ),
    "animation.gif": (
        create_writer(GRADIENT_IMAGE, save_all=True, append_images=[BLACK_IMAGE]),
        GRADIENT_IMAGE,
    ),
    "clear.avif": (create_writer(Image.new("RGBA", GRADIENT_IMAGE.size, (255, 0, 0, 0))), WHITE_IMAGE),
    "clear palette.png": (create_writer(BLACK_IMAGE.quantize(), transparency=0), WHITE_IMAGE),
    "dot.bmp": (create_writer(WHITE_IMAGE.resize((1, 1))), WHITE_IMAGE.resize((1, 1))),
    "line.webp": (create_writer(WHITE_IMAGE.resize((499, 1))), WHITE_IMAGE.resize((499, 1))),
}
