"""Cache breakpoints, for providers that cache only up to one: set ours, and find the application's."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from ctxmw.formats.blocks import kind_of
from ctxmw.runtime.host import M

CACHE_CONTROL = {"type": "ephemeral"}


def add_breakpoints(messages: list[M], counts: Iterable[int], mark: Callable[[M], M | None]) -> None:
    """Mark the last message, among the first so many, that can take a breakpoint."""
    for count in counts:
        for position in reversed(range(count)):
            if (marked := mark(messages[position])) is not None:
                messages[position] = marked
                break


def with_breakpoint(content: Any, kinds: Collection[str] = ()) -> list[Any] | None:
    """The content with a cache breakpoint on its last block of text or of the given kinds, if it has one."""
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) and content else list(content or ())
    for position in reversed(range(len(blocks))):
        block = {"type": "text", "text": blocks[position]} if isinstance(blocks[position], str) else blocks[position]
        if isinstance(block, dict) and (kind_of(block) in kinds or (kind_of(block) == "text" and block.get("text"))):
            blocks[position] = {**block, "cache_control": CACHE_CONTROL}
            return blocks
    return None


def cache_setting(*parts: object) -> Mapping[str, Any] | None:
    """A `cache_control` in some contents, tools or parameters: the application has arranged caching."""
    level = list(parts)
    for _ in range(5):  # as deep as a block in a tool's result in a list of messages
        below: list[object] = []
        for part in level:
            if type(part) is list:
                below += part
            elif type(part) is dict:
                if type(found := part.get("cache_control") or part.get("cachePoint")) is dict:
                    return found
                if (inner := part.get("content") or part.get("extra_body")) and type(inner) is not str:
                    below += inner if type(inner) is list else [inner]
        if not (level := below):
            break
    return None


def cache_seconds(setting: Mapping[str, Any] | None) -> float | None:
    return 3600.0 if setting and setting.get("ttl") == "1h" else None
