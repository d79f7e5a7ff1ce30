"""Decoding gives the image that a viewer would display."""

import os
import re
import struct
import zlib
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageCms

from steerscope.errors import InputError
from steerscope.images import hash_content, read_image, read_preview
from tests.support.image_cases import (
    GRADIENT_IMAGE,
    GRAY_IMAGE,
    IMAGE_CASES,
    RAMP,
    compute_pixel_distance,
    create_rotated_writer,
    create_xmp_writer,
    encode_image,
)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("name", IMAGE_CASES)
def test_read_image_matches_viewer(name, tmp_path):
    save, expected = IMAGE_CASES[name]
    save(tmp_path / name)
    assert compute_pixel_distance(read_image(tmp_path / name), expected) < 4


def test_read_image_applies_icc_profile_once(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    replacements = {
        b"rXYZ": b"gXYZ",
        b"gXYZ": b"rXYZ",
        "sRGB".encode("utf-16-be"): "GRB ".encode("utf-16-be"),
    }
    swapped_profile = re.sub(b"|".join(replacements), lambda match: replacements[match[0]], srgb)
    Image.new("RGB", (2, 2), "red").save(tmp_path / "a.png", icc_profile=swapped_profile)
    assert read_image(read_image(tmp_path / "a.png")).getpixel((0, 0)) == pytest.approx((0, 255, 0), abs=2)
    Image.new("RGB", (2, 2), "red").save(
        tmp_path / "b.png", icc_profile=swapped_profile, transparency=(255, 0, 0)
    )
    assert read_image(tmp_path / "b.png").getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "GIF", "BMP"])
def test_read_image_detects_format_from_content(image_format, tmp_path):
    GRADIENT_IMAGE.save(tmp_path / "früh 写真.JPG", image_format)
    assert compute_pixel_distance(read_image(tmp_path / "früh 写真.JPG"), GRADIENT_IMAGE) < 4


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF"])
def test_read_image_applies_exif_rotation_once(image_format, tmp_path):
    create_rotated_writer(image_format)(path := tmp_path / "a")
    assert compute_pixel_distance(read_image(read_image(path)), GRADIENT_IMAGE) < 4
    assert compute_pixel_distance(read_image(Image.open(path)), read_image(path)) == 0


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_read_image_enforces_megapixel_limit(tmp_path):
    Image.new("L", (16320, 12240), 90).save(tmp_path / "phone.jpg")
    image = read_image(tmp_path / "phone.jpg")
    assert image.width / image.height == pytest.approx(4 / 3, abs=1e-3)
    assert image.getextrema()[0] == (90, 90)
    (tmp_path / "huge.bmp").write_bytes(b"BM" + struct.pack("<IIIIHHHH", 0, 0, 26, 12, 20000, 15000, 1, 24))
    with pytest.raises(InputError, match="over the limit of 256 megapixels"):
        read_image(tmp_path / "huge.bmp")


def test_read_image_ignores_transparent_colors():
    assert read_image(Image.new("RGBA", (1, 1), (255, 0, 0, 0))).getpixel((0, 0)) == (255, 255, 255)


def test_read_image_scales_16_bit_values(tmp_path):
    Image.fromarray(RAMP[None].astype(np.uint16) * 257).save(tmp_path / "a.png")
    assert np.asarray(read_image(tmp_path / "a.png"))[0, :, 0].tolist() == RAMP.tolist()


def test_read_image_names_unreadable_file(tmp_path):
    (tmp_path / "text.png").write_text("not an image")
    (tmp_path / "directory.png").mkdir()
    GRADIENT_IMAGE.save(tmp_path / "truncated.png")
    (tmp_path / "truncated.png").write_bytes((tmp_path / "truncated.png").read_bytes()[:60])
    for name in ("text.png", "directory.png", "truncated.png", "missing.png"):
        with pytest.raises(InputError, match=name):
            read_image(tmp_path / name)


def test_hash_content_changes_with_file(tmp_path):
    keys = set()
    for color in ("red", "blue"):
        Image.new("RGB", (4, 4), color).save(tmp_path / "a.bmp")
        keys.add(hash_content(tmp_path / "a.bmp"))
    assert len(keys) == 2


def test_read_preview_matches_full_image(get_gallery_path, tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    read_image(get_gallery_path("cat")).resize((3000, 2000)).save(path := tmp_path / "exif.jpg", exif=exif)
    (expected := read_image(path)).thumbnail((300, 300))
    preview = read_preview(path, 300)
    assert preview.size == (200, 300) and np.abs(np.subtract(preview, expected, dtype=float)).mean() < 2


@pytest.mark.parametrize("suffix", ["tif", "png"])
@pytest.mark.parametrize("bit_count", [8, 10, 11, 12, 13, 14, 16])
def test_read_image_scales_sensor_bit_depth(bit_count, suffix, tmp_path):
    samples = np.rint(RAMP[None] / 255 * (2**bit_count - 1)).astype(np.uint16)
    Image.fromarray(samples).save(path := tmp_path / f"a.{suffix}")
    assert np.asarray(read_image(path))[0, :, 0].tolist() == RAMP.tolist()


def test_read_image_keeps_dim_16_bit_image_dim():
    assert read_image(Image.fromarray(np.full((1, 1), 70 * 257, np.uint16))).getpixel((0, 0)) == (70, 70, 70)


def test_read_image_reads_32_bit_integers(tmp_path):
    GRAY_IMAGE.convert("I").save(tmp_path / "a.tif")
    for source in (tmp_path / "a.tif", GRAY_IMAGE.convert("I")):
        assert compute_pixel_distance(read_image(source), GRAY_IMAGE.convert("RGB")) == 0


def encode_48bit_png(samples):
    header = struct.pack(">IIBBBBB", samples.shape[1], len(samples), 16, 2, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (b"IHDR" + header, b"IDAT" + pixels, b"IEND")
    )


def encode_48bit_tiff(samples, order, is_compressed):
    pixels = samples.astype(f"{order}u2").tobytes()
    pixels = zlib.compress(pixels) if is_compressed else pixels
    tags = {256: samples.shape[1], 257: len(samples), 258: 16, 259: 8 if is_compressed else 1, 262: 2}
    tags |= {273: 110, 277: 3, 279: len(pixels)}
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(tags))
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return header + entries + bytes(4) + pixels


@pytest.mark.parametrize("bit_count", [10, 12, 14, 16])
def test_read_image_scales_16_bit_color(bit_count, tmp_path):
    samples = np.rint(np.asarray(GRADIENT_IMAGE) / 255 * (2**bit_count - 1))
    tiffs = [encode_48bit_tiff(samples, order, flag) for order in "<>" for flag in (False, True)]
    for content in (encode_48bit_png(samples), *tiffs):
        (path := tmp_path / "a").write_bytes(content)
        with Image.open(path) as image:
            for source in (path, image, image):
                assert compute_pixel_distance(read_image(source), GRADIENT_IMAGE) == 0


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_read_image_accepts_jpeg_only_with_every_pixel(options):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8))
    content = encode_image(noise, "JPEG", **options)
    for length in (-1, -2):
        assert read_image(BytesIO(content[:length])) == read_image(BytesIO(content))
    marker_offsets = [match.start() for match in re.finditer(rb"\xff[\xc4\xd0-\xd7\xda]", content)]
    for length in (*marker_offsets, *range(20, len(content) - 4, 7)):
        with pytest.raises(InputError):
            read_image(BytesIO(content[:length]))


def test_read_image_states_metadata_limit(tmp_path):
    create_xmp_writer(65 * 2**20)(tmp_path / "a.png")
    with pytest.raises(InputError, match="over the limit of 64 MB of metadata"):
        read_image(tmp_path / "a.png")


def test_read_image_reports_decoder_error(tmp_path):
    content = encode_image(GRADIENT_IMAGE, "AVIF").replace(b"ipco", b"junk")
    (tmp_path / "a.avif").write_bytes(content)
    for source in (tmp_path / "a.avif", BytesIO(content)):
        with pytest.raises(InputError, match=r"variant of AVIF .*BMFF parsing failed"):
            read_image(source)


def test_read_image_error_decodes_file_name(tmp_path):
    with pytest.raises(InputError, match="café"):
        read_image(tmp_path / os.fsdecode(b"caf\xe9.jpg"))
