"""What an image, a document or a recording costs, read from as little of it as possible."""

from typing import Literal

from ctxmw.engine.message import Media


def measure(kind: Literal["image", "document", "audio", "video"], data: str | bytes | None) -> Media:
    """Size one attachment."""
    return Media(kind, 1_600, len(data or ""))
