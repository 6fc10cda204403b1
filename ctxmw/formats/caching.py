"""The prompt cache on the wire: set our breakpoints, and find the application's own settings."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ctxmw.formats.blocks import kind_of
from ctxmw.runtime.host import M

CACHE_CONTROL = {"type": "ephemeral"}
CACHE_POINT = {"cachePoint": {"type": "default"}}
MOST_BREAKPOINTS = 4

_MARKS = frozenset({"cache_control", "cachePoint", "prompt_cache_breakpoint", "cache_control_injection_points"})
"""Anthropic's, Bedrock's, OpenAI's, and LiteLLM's way to have them set."""
_OWN_KEYS = frozenset({"prompt_cache_key", "user", "session_id", "x-session-id"})
"""OpenAI routes by `user` where there is no key, and OpenRouter takes any of these for a session."""
_DURATION = re.compile(r"(\d{1,4})([mh])")
_SHORT_LIFETIME = 300.0
_DEARER_WRITES = {"1h": 2.0, "12h": 2.5}
"""platform.claude.com/docs/en/build-with-claude/prompt-caching; developers.openai.com/api/docs/models/gpt-6.2-sol"""


class Lifetime(NamedTuple):
    """What the application asked for, as `Target` takes it."""

    seconds: float | None = None
    write_price: float | None = None


def add_breakpoints(messages: list[M], counts: Iterable[int], mark: Callable[[M], M | None]) -> None:
    """Mark the last message, among the first so many, that can take a breakpoint."""
    for count in counts:
        for position in reversed(range(count)):
            if (marked := mark(messages[position])) is not None:
                messages[position] = marked
                break


def with_breakpoint(content: Any, kinds: Collection[str] = ()) -> list[Any] | None:
    """The content with a cache breakpoint on its last block of text or of the given kinds, if it has one."""
    blocks = _as_blocks(content)
    for position in reversed(range(len(blocks))):
        block = {"type": "text", "text": blocks[position]} if isinstance(blocks[position], str) else blocks[position]
        if isinstance(block, dict) and (kind_of(block) in kinds or (kind_of(block) == "text" and block.get("text"))):
            blocks[position] = {**block, "cache_control": CACHE_CONTROL}
            return blocks
    return None


def with_cache_point(content: Any) -> list[Any] | None:
    """The same for Bedrock's Converse API, which refuses a cache point after reasoning and after most media."""
    blocks = _as_blocks(content)
    return [*blocks, CACHE_POINT] if blocks and kind_of(blocks[-1]) == "text" else None


def own_breakpoints(*parts: object) -> list[Any]:
    """The application's, in some messages, contents, tools or parameters."""
    found, level = [], list(parts)
    for _ in range(6):  # as deep as a block in a tool's result in a list of messages
        below: list[object] = []
        for part in level:
            if type(part) is dict:
                if not _MARKS.isdisjoint(part):
                    found += [mark for key in _MARKS if (mark := part.get(key)) and not _is_ours(mark)]
                if type(inner := part.get("content") or part.get("extra_body")) is list:
                    below += inner
                elif type(inner) is dict:
                    below.append(inner)
            elif type(part) is list:
                below += part
        if not (level := below):
            break
    return found


def lifetime(parameters: Mapping[str, Any], breakpoints: Sequence[Any] = ()) -> Lifetime:
    """Of several breakpoints the shortest counts, since it must be the last, which covers the conversation."""
    if type(extra := parameters.get("extra_body")) is dict:
        parameters = {**parameters, **extra}
    settings = [options] if (options := parameters.get("prompt_cache_options")) else breakpoints
    ttls = [str(each.get("ttl")) if isinstance(each, Mapping) else "" for each in settings]
    if ttls and all(map(_seconds, ttls)):
        ttl = min(ttls, key=_seconds)
        return Lifetime(_seconds(ttl), _DEARER_WRITES.get(ttl))
    if retention := parameters.get("prompt_cache_retention"):
        return Lifetime(_seconds(str(retention)) or _SHORT_LIFETIME)  # the other value is "in_memory"
    return Lifetime()


def has_own_key(name: str, *parameters: Mapping[str, Any] | None) -> bool:
    """Whether the application routes its requests itself, in any of these fields or headers."""
    names = _OWN_KEYS | {name}
    return any(value and key.lower() in names for given in parameters if given for key, value in given.items())


def _as_blocks(content: Any) -> list[Any]:
    return [{"type": "text", "text": content}] if isinstance(content, str) and content else list(content or ())


def _is_ours(mark: object) -> bool:
    return mark is CACHE_CONTROL or mark is CACHE_POINT["cachePoint"]


def _seconds(duration: str) -> float:
    match = _DURATION.fullmatch(duration)
    return int(match[1]) * (60.0 if match[2] == "m" else 3_600.0) if match else 0.0
