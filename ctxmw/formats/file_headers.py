"""Pixels, pages and seconds, read from a file's headers without decoding the rest. Zero means unknown."""

import binascii
import re
import zlib
from collections.abc import Iterator
from itertools import islice

_URL_SAFE = str.maketrans("-_", "+/")
_MAX_SEGMENTS = 256
_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MP3_KILOBITS = {
    True: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),  # MPEG-1
    False: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
}
_PDF_END_BYTES = 1 << 20
_PDF_COUNT = re.compile(rb"/Count\s{1,8}(\d{1,6})\b")
_PDF_OBJECT_STREAM = re.compile(rb"/ObjStm\b.{0,200}?stream\r?\n", re.DOTALL)
_PDF_OBJECT_STREAM_BYTES = 1 << 17


class Blob:
    """Random access to a file held as bytes, or as the base64 that begins at `start` of a string."""

    def __init__(self, data: str | bytes, start: int = 0) -> None:
        if isinstance(data, str) and "\n" in data[start : start + 128]:
            data, start = "".join(data[start:].split()), 0  # line breaks would shift every offset
        self._data, self._start = data, start
        self.size = (len(data) - start) * 3 // 4 if isinstance(data, str) else len(data)

    def read(self, offset: int, length: int) -> bytes:
        """Up to `length` bytes; none if the base64 is damaged there."""
        if not isinstance(self._data, str):
            return bytes(self._data[offset : offset + length])
        group, skip = divmod(offset, 3)
        first = self._start + 4 * group
        text = self._data[first : first + 4 * ((skip + length + 2) // 3)]
        try:
            return binascii.a2b_base64(text.translate(_URL_SAFE) + "==")[skip : skip + length]
        except ValueError:
            return b""

    def big(self, offset: int, length: int) -> int:
        return int.from_bytes(self.read(offset, length), "big")

    def little(self, offset: int, length: int) -> int:
        return int.from_bytes(self.read(offset, length), "little")


def image_size(blob: Blob) -> tuple[int, int]:
    """The width and height of a PNG, JPEG, GIF or WebP."""
    head = blob.read(0, 16)
    if head.startswith(b"\x89PNG"):
        return blob.big(16, 4), blob.big(20, 4)
    if head.startswith(b"\xff\xd8"):
        return _jpeg_size(blob)
    if head.startswith(b"GIF8"):
        return blob.little(6, 2), blob.little(8, 2)
    if head.endswith(b"WEBPVP8 "):
        return blob.little(26, 2) & 0x3FFF, blob.little(28, 2) & 0x3FFF
    if head.endswith(b"WEBPVP8L"):
        packed = blob.little(21, 4)
        return (packed & 0x3FFF) + 1, (packed >> 14 & 0x3FFF) + 1
    if head.endswith(b"WEBPVP8X"):
        return blob.little(24, 3) + 1, blob.little(27, 3) + 1
    return 0, 0


def _jpeg_size(blob: Blob) -> tuple[int, int]:
    offset = 2
    for _ in range(_MAX_SEGMENTS):
        lead, marker = divmod(blob.big(offset, 2), 256)
        if lead != 0xFF:
            break
        if marker in _JPEG_FRAME_MARKERS:
            return blob.big(offset + 7, 2), blob.big(offset + 5, 2)
        offset += 1 if marker == 0xFF else 2 + blob.big(offset + 2, 2)
    return 0, 0


def pdf_pages(blob: Blob) -> int:
    """The largest count in the page tree, whose root writers put near one end of the file."""
    tail = max(_PDF_END_BYTES, blob.size - _PDF_END_BYTES)
    ends = blob.read(0, _PDF_END_BYTES) + blob.read(tail, _PDF_END_BYTES)
    return max(_page_counts(ends), default=0) or max(
        (count for objects in _object_streams(ends) for count in _page_counts(objects)), default=0
    )


def _page_counts(objects: bytes) -> Iterator[int]:
    for count in _PDF_COUNT.finditer(objects):
        before = objects[max(0, count.start() - 64) : count.start()].rpartition(b"<<")[2]
        after = objects[count.end() : count.end() + 64].partition(b">>")[0]
        # Bookmarks have counts too, but no kids.
        if any(mark in before + after for mark in (b"/Pages", b"/Kids", b" R]", b" R ]")):
            yield int(count[1])


def _object_streams(pdf: bytes) -> Iterator[bytes]:
    for stream in islice(_PDF_OBJECT_STREAM.finditer(pdf), _MAX_SEGMENTS):
        packed = pdf[stream.end() : stream.end() + _PDF_OBJECT_STREAM_BYTES]
        try:
            yield zlib.decompressobj().decompress(packed, _PDF_OBJECT_STREAM_BYTES)
        except zlib.error:  # encrypted
            continue


def playing_seconds(blob: Blob) -> float:
    """The length of a WAV, FLAC, MP4, M4A, MOV or MP3."""
    head = blob.read(0, 16)
    if head.endswith(b"WAVEfmt "):
        return _ratio(blob.size, blob.little(28, 4))
    if head.startswith(b"fLaC"):
        packed = blob.big(18, 8)
        return _ratio(packed & (1 << 36) - 1, packed >> 44)
    if head[4:8] == b"ftyp":
        return _mp4_seconds(blob)
    tag = 10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1])) if head.startswith(b"ID3") else 0
    return _mp3_seconds(blob, tag)


def _mp4_seconds(blob: Blob) -> float:
    offset = 0
    for _ in range(_MAX_SEGMENTS):
        size, box = blob.big(offset, 4), blob.read(offset + 4, 4)
        if box == b"mvhd":
            width = 8 if blob.big(offset + 8, 1) else 4
            scale_at = offset + 12 + 2 * width
            duration = blob.big(scale_at + 4, width)
            return 0 if duration == 256**width - 1 else _ratio(duration, blob.big(scale_at, 4))
        if not size:
            break
        offset += 8 if box == b"moov" else blob.big(offset + 8, 8) if size == 1 else size
    return 0


def _mp3_seconds(blob: Blob, offset: int) -> float:
    header = blob.big(offset, 4)
    if header & 0xFFE60000 != 0xFFE20000:  # frame sync, layer 3
        return 0
    kilobits = _MP3_KILOBITS[header >> 19 & 3 == 3][header >> 12 & 15]
    return _ratio(max(0, blob.size - offset), kilobits * 125)


def _ratio(amount: int, per_second: int) -> float:
    return amount / per_second if per_second else 0
