"""Bytes and file names as text."""

import logging
import os
import unicodedata
from pathlib import Path

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns about every empty file


def decode_text(content: bytes) -> str:
    """UTF-16 if `content` has its byte order mark, else UTF-8 if it is valid, else Windows-1252."""
    from bs4 import UnicodeDammit  # takes 0.1 s, and opening a bundle does not need it

    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def decode_path(path: Path | str) -> str:
    """`path` with forward slashes, and without the surrogates that represent a name that is not UTF-8."""
    return "/".join(decode_text(os.fsencode(part)) for part in Path(path).as_posix().split("/"))


def normalize_text(text: str) -> str:
    """`text` stripped, and with composed accents, which macOS decomposes."""
    return unicodedata.normalize("NFC", replace_surrogates(text).strip())


def replace_surrogates(text: str) -> str:
    """JSON can escape half of a surrogate pair, which UTF-8 cannot encode."""
    return text.encode(errors="replace").decode()
