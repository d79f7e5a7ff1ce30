"""A JPEG without its end marker. Pillow rejects it, or else also accepts files that lack pixels."""

import re
from io import BytesIO

from PIL import Image

END_MARKER = b"\xff\xd9"
PROGRESSIVE_FRAME_MARKER = b"\xff\xc2"
SCAN_HEADER_PATTERN = re.compile(rb"\xff\xda\0[\x08\x0a\x0c\x0e]([\x01-\x04])")
COEFFICIENT_COUNT = 64
PADDINGS = (b"\0" * 8, b"\xaa" * 8)  # libjpeg reads up to 8 bytes ahead


def decode_unterminated_jpeg(content: bytes) -> Image.Image:
    """Raise `OSError` unless `content` is complete, which it is if no pixel depends on what follows it."""
    content = content.removesuffix(END_MARKER[:1])
    first, second = (_decode_padded(content, padding) for padding in PADDINGS)
    if first.tobytes() != second.tobytes():
        raise OSError("image file is truncated")
    return first


def _decode_padded(content: bytes, padding: bytes) -> Image.Image:
    with Image.open(BytesIO(content), formats=["JPEG"]) as header:
        # A progressive file needs the marker, at which libjpeg would fill in any missing scans.
        if header.info.get("progressive") and _has_every_scan(content, len(header.getbands())):
            padding += END_MARKER
    image = Image.open(BytesIO(content + padding), formats=["JPEG"])
    image.load()
    return image


def _has_every_scan(content: bytes, component_count: int) -> bool:
    """Whether the scans reach the lowest bit of every coefficient of every component."""
    coefficient_count = 0
    for match in SCAN_HEADER_PATTERN.finditer(content, content.rfind(PROGRESSIVE_FRAME_MARKER)):
        scan_component_count = match[1][0]
        offset = match.end() + 2 * scan_component_count
        first, last, bit_positions = content[offset : offset + 3].ljust(3, b"\xff")
        if not bit_positions & 0x0F:
            coefficient_count += scan_component_count * (last - first + 1)
    return coefficient_count == COEFFICIENT_COUNT * component_count
