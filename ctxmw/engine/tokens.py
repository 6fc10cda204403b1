"""Token counts estimated without a tokenizer, in a few passes that each run in C.

A byte costs a little for what it is, and more where the kind of character changes, because tokenizers split there.
That is why prose is cheap and base64, hex and JSON are dear. The figures began as a least-squares fit to o200k on
agent transcripts, generated data and software translations, and most were then rounded up, since counting too few is
the worse mistake. benchmarks/estimate.py measures them.
"""

import string
from collections.abc import Mapping
from zlib import adler32

import msgspec

from ctxmw.engine.message import strings_in

# Costs are in 64ths of a token. A change of kind costs _CHANGE for each bit in which the two kinds differ.
_CHANGE = 9
_BASE = 34 + 32  # what any text costs, and half a token so that the shift rounds
_BEYOND_ASCII = 0b00010000
_ASCII = (  # characters, kind, cost
    ("".join(map(chr, range(128))), 0b00011000, 48),  # the control characters, once the rows below have had their say
    (string.ascii_lowercase, 0b00000000, 7),
    ("aeiou", 0b00000000, 6),
    ("jkqxz", 0b10000011, 9),
    (string.ascii_uppercase, 0b01011000, 25),
    (string.digits, 0b11101100, 22),
    (" ", 0b00010000, 5),
    ("\n\r\t", 0b11011000, 4),
    (string.punctuation, 0b00011000, 8),
    ("_./-\\", 0b10100010, 3),
    ("\"':,", 0b00001010, 14),
)
# In UTF-8 the first byte of a character tells its script, and carries the cost of the whole character.
_SCRIPTS = (  # first byte from, to, cost
    (0xC2, 0xC3, 50),  # accented Latin, western
    (0xC4, 0xCD, 42),  # accented Latin, eastern
    (0xCE, 0xCF, 25),  # Greek
    (0xD0, 0xD1, 20),  # Cyrillic
    (0xD2, 0xD7, 27),  # more Cyrillic, Armenian, Hebrew
    (0xD8, 0xDB, 23),  # Arabic
    (0xDC, 0xDF, 63),  # Syriac, Thaana, N'Ko
    (0xE0, 0xE0, 26),  # Indic scripts, Thai
    (0xE1, 0xE1, 24),  # Georgian, Vietnamese
    (0xE2, 0xE2, 48),  # typographic marks, arrows, box drawing
    (0xE3, 0xE3, 43),  # kana
    (0xE4, 0xE9, 58),  # Han
    (0xEA, 0xED, 45),  # Hangul
    (0xEE, 0xF4, 63),  # full-width forms, emoji
)
# Where the first byte says too little: longer prefixes, and what each adds to the cost.
_EXCEPTIONS = {
    0xE0: (
        *((bytes([0xE0, second]), 15) for second in b"\xa8\xa9\xb6\xb7"),  # Gurmukhi, Sinhala
        *((bytes([0xE0, second]), 48) for second in b"\xac\xad"),  # Odia
        *((bytes([0xE0, second]), 80) for second in b"\xba\xbb\xbc\xbd\xbe"),  # Lao, Tibetan
    ),
    0xE1: (
        *((bytes([0xE1, second]), 14) for second in b"\x80\x9e\x9f"),  # Burmese, Khmer
        *((bytes([0xE1, second]), 110) for second in b"\x88\x89\x8a\x8b\x8c\x8d"),  # Ethiopic
    ),
    0xE2: (("──".encode(), -84), ("══".encode(), -78), ("━━".encode(), -78)),  # ruled lines merge into few tokens
    0xF0: ((b"\xf0", 76),),
}

# Adler-32's low half is a sum of bytes modulo 65,521, which a piece this long with costs under 64 cannot reach.
_PIECE = 1_024
_SAMPLES = 64
_SAMPLE_LENGTH = 128
_GOLDEN_RATIO = 0.618033988749895


def _tables() -> tuple[bytes, bytes]:
    kinds, costs = bytearray([_BEYOND_ASCII] * 256), bytearray(256)
    for characters, kind, cost in _ASCII:
        for byte in characters.encode():
            kinds[byte], costs[byte] = kind, cost
    for first, last, cost in _SCRIPTS:
        costs[first : last + 1] = [cost] * (last + 1 - first)
    return bytes(kinds), bytes(costs)


_KINDS, _COSTS = _tables()
_from_bytes = int.from_bytes


def estimate(text: str) -> int:
    """About how many tokens `text` is. It takes at most some tens of microseconds, however long the text."""
    length = len(text)
    if length <= _PIECE and text.isascii():
        return length and _piece_cost(text.encode()) + _BASE >> 6
    if length <= _SAMPLES * _SAMPLE_LENGTH:
        return _cost(text.encode("utf-8", "surrogatepass")) + _BASE >> 6
    return _cost(_sample(text).encode("utf-8", "surrogatepass")) * length // (_SAMPLES * _SAMPLE_LENGTH) >> 6


def estimate_json(value: object) -> int:
    """About how many tokens `value` is when sent as JSON. What JSON cannot hold counts as its text."""
    try:
        encoded = _encode(value)
    except Exception:  # a cycle, a lone surrogate, an odd key, a broken __str__
        return sum(estimate(leaf) + 1 for leaf in strings_in(value, keys=True, scalars=True))
    if len(encoded) <= _PIECE and encoded.isascii():
        return _piece_cost(encoded) + _BASE >> 6
    return estimate(encoded.decode("utf-8", "replace"))


def _piece_cost(piece: bytes) -> int:
    kinds = _from_bytes(piece.translate(_KINDS))
    return (kinds ^ kinds >> 8).bit_count() * _CHANGE + (adler32(piece.translate(_COSTS), 0) & 0xFFFF)


def _cost(encoded: bytes) -> int:
    total = 0
    for start in range(0, len(encoded), _PIECE):
        total += _piece_cost(encoded[start : start + _PIECE])
    if not encoded.isascii():
        for first_byte, exceptions in _EXCEPTIONS.items():
            if first_byte in encoded:
                total += sum(encoded.count(prefix) * extra for prefix, extra in exceptions)
    return total


def _sample(text: str) -> str:
    """One slice from each of equal stretches, at a shifting offset so that a repeating layout can't hide from it."""
    stretch = len(text) // _SAMPLES
    slack = stretch - _SAMPLE_LENGTH
    starts = [index * stretch + int(index * _GOLDEN_RATIO % 1 * slack) for index in range(_SAMPLES)]
    return "".join([text[start : start + _SAMPLE_LENGTH] for start in starts])


def _as_json(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else str(value)


_encode = msgspec.json.Encoder(enc_hook=_as_json).encode
