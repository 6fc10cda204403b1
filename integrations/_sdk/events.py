"""The two framings of a streamed response: server-sent events, and Bedrock's binary frames."""

import base64
import json
import re
import struct
import zlib

import msgspec

from ctxmw.formats.blocks import Json, parse_json

DONE = b"[DONE]"
"""The data of the event that ends a Chat Completions stream."""
_BLANK_LINE = re.compile(rb"\r\n\r\n|\n\n|\r\r|\n\r\n")
_PRELUDE = 12
"""A frame has two lengths and their checksum, then headers, the payload and another checksum."""


def take_events(buffer: bytearray, fresh: int) -> list[bytes]:
    """Take the whole server-sent events out of a buffer, of which only the `fresh` bytes can end one."""
    events, start = [], 0
    for end in [blank.end() for blank in _BLANK_LINE.finditer(buffer, max(len(buffer) - fresh - 3, 0))]:
        events.append(bytes(buffer[start:end]))
        start = end
    del buffer[:start]
    return events


def take_data_lines(buffer: bytearray, fresh: int) -> list[bytes]:
    """The same for the data of each whole line."""
    end = max(buffer.rfind(b"\n", -fresh), buffer.rfind(b"\r", -fresh)) + 1
    lines = bytes(buffer[:end])
    del buffer[:end]
    return data_lines(lines)


def data_lines(events: bytes) -> list[bytes]:
    return [line[5:].strip() for line in events.splitlines() if line[:5] == b"data:"]


def write_event(event: Json) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def take_frames(buffer: bytearray) -> list[bytes]:
    frames = []
    while len(buffer) >= _PRELUDE and (size := struct.unpack_from(">I", buffer)[0]) in range(16, len(buffer) + 1):
        frames.append(bytes(buffer[:size]))
        del buffer[:size]
    return frames


def frame_data(frame: bytes) -> bytes:
    payload = parsed(frame[_PRELUDE + len(_headers(frame)) : -4])
    return base64.b64decode(payload["bytes"]) if "bytes" in payload else json.dumps({"error": payload}).encode()


def write_frame(event: Json, like: bytes) -> bytes:
    """A frame with the headers of another."""
    headers = _headers(like)
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    lengths = struct.pack(">II", _PRELUDE + len(headers) + len(payload) + 4, len(headers))
    return _with_checksum(_with_checksum(lengths) + headers + payload)


def parsed(data: bytes) -> Json:
    """What isn't a JSON object is for the SDK to complain of."""
    try:
        value = parse_json(data)
    except (ValueError, msgspec.DecodeError):  # in msgspec 0.19 that is no ValueError
        return {}
    return value if isinstance(value, dict) else {}


def _headers(frame: bytes) -> bytes:
    return frame[_PRELUDE : _PRELUDE + int.from_bytes(frame[4:8])]


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))
