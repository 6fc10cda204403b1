"""What an image, a document or a recording costs, read from as little of it as possible.

Providers differ severalfold, so each figure is at the dear end of the usual range; reported usage corrects it.
"""

import re
from math import ceil
from typing import Literal

from ctxmw.engine.message import Media
from ctxmw.engine.tokens import estimate
from ctxmw.formats.file_headers import Blob, image_size, pdf_pages, playing_seconds

MediaKind = Literal["image", "document", "audio", "video"]

_PATCH_PIXELS = 28
_IMAGE_TOKENS_LEAST = 85
_IMAGE_TOKENS_MOST = 4_784
_TOKENS_A_PAGE = 2_500  # its text and its picture
_BYTES_A_PAGE = 60_000
_TOKENS_A_SECOND = {"audio": 32, "video": 300}
_USUAL_BYTES_A_SECOND = {"audio": 16_000, "video": 250_000}
_TEXT_SAMPLE_BYTES = 6_000
# For a URL or a file id: a screenshot, four pages, and a minute of sound or film.
_UNSEEN_TOKENS = {"image": 1_600, "document": 10_000, "audio": 1_920, "video": 18_000}

_DATA_URL = re.compile(r"data:[^,]{0,256},", re.IGNORECASE)
_BASE64 = re.compile(r"[A-Za-z0-9+/_=\r\n-]+")
_FILE_ID = re.compile(r"files?[-_/][\w-]{1,100}")


def measure(kind: MediaKind, data: str | bytes | None) -> Media:
    """Size one attachment, given as base64, a data: URL, raw bytes, a URL, or None if its content is elsewhere."""
    if not data:
        return Media(kind, _UNSEEN_TOKENS[kind], 0)
    if not isinstance(data, str):
        return Media(kind, _tokens(kind, Blob(data)), 4 * ceil(len(data) / 3))  # it is sent as base64
    prefix = _DATA_URL.match(data)
    start = prefix.end() if prefix else 0
    if _BASE64.fullmatch(data, start, start + 256) and not _FILE_ID.fullmatch(data):
        return Media(kind, _tokens(kind, Blob(data, start)), len(data))
    if kind == "document" and (prefix or " " in data[:256]):
        return Media(kind, estimate(data), len(data))
    return Media(kind, _UNSEEN_TOKENS[kind], len(data) if prefix else 0)  # the file behind an address may be any size


def recognise(text: str) -> Media | None:
    """The image or PDF that a string holds as base64 or as a data: URL, if it does."""
    prefix = _DATA_URL.match(text)
    blob = Blob(text, prefix.end() if prefix else 0)
    kind: MediaKind | None = "image" if all(image_size(blob)) else "document" if blob.read(0, 5) == b"%PDF-" else None
    return kind and Media(kind, _tokens(kind, blob), len(text))


def _tokens(kind: MediaKind, blob: Blob) -> int:
    if kind == "image":
        return _image_tokens(blob)
    if kind == "document":
        return _document_tokens(blob)
    seconds = playing_seconds(blob) or blob.size / _USUAL_BYTES_A_SECOND[kind]
    return ceil(max(seconds, 1) * _TOKENS_A_SECOND[kind])


def _image_tokens(blob: Blob) -> int:
    width, height = image_size(blob)
    if not width or not height:
        return _UNSEEN_TOKENS["image"]
    patches = ceil(width / _PATCH_PIXELS) * ceil(height / _PATCH_PIXELS)
    return max(_IMAGE_TOKENS_LEAST, min(patches, _IMAGE_TOKENS_MOST))


def _document_tokens(blob: Blob) -> int:
    sample = blob.read(0, _TEXT_SAMPLE_BYTES)
    if b"%PDF-" in sample[:1024]:
        pages = pdf_pages(blob)
    elif sample and b"\0" not in sample:
        return ceil(estimate(sample.decode("utf-8", "replace")) * blob.size / len(sample))
    else:
        pages = 0
    return (pages or max(1, ceil(blob.size / _BYTES_A_PAGE))) * _TOKENS_A_PAGE
