"""The prompt cache: automatic, as on the OpenAI APIs, or only at breakpoints, as on Anthropic's."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate

from ctxmw.testing.parts import HEAD, Part, digest
from ctxmw.testing.request import Request
from ctxmw.testing.rules import Rules

_LOOK_BACK = 20
_HOUR = 3600
_ANTHROPIC_SETTINGS = ("tool_choice", "thinking", "output_config")
_OPENAI_SETTINGS = ("tool_choice", "prompt_cache_key", "response_format", "text", "reasoning", "reasoning_effort")


class PromptCache:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._entries: dict[bytes, tuple[float, float]] = {}
        """When each prefix was last used, and how long it lasts from then."""

    def read(self, request: Request) -> dict[bytes, float]:
        """Set the request's cache figures. Return the entries to write once it is answered, with their lifetimes."""
        kind = self._rules.cache_of(request)
        if kind == "none":
            return {}
        keys, now = _keys(request), self._rules.clock()
        sizes = list(accumulate(part.tokens for part in request.parts))
        readable, writable = _positions(request, kind == "breakpoints")
        writable = [index for index in writable if sizes[index] >= self._rules.cache_minimum]
        hit = max((index for index in readable if self._holds(keys[index], now)), default=None)
        entries = {keys[index]: self._lifetime(request.parts[index]) for index in writable}
        if hit is not None:
            request.cached_tokens = sizes[hit]
            entries[keys[hit]] = max(entries.get(keys[hit], 0), self._entries.get(keys[hit], (0, 0))[1])  # renewed
        if kind == "breakpoints" and writable:
            request.cache_write_tokens = sizes[writable[-1]] - request.cached_tokens
        return entries

    def write(self, entries: Mapping[bytes, float]) -> None:
        now = self._rules.clock()
        self._entries.update((key, (now, lifetime)) for key, lifetime in entries.items())

    def clear(self) -> None:
        self._entries.clear()

    def _holds(self, key: bytes, now: float) -> bool:
        entry = self._entries.get(key)
        return entry is not None and now - entry[0] <= entry[1]

    def _lifetime(self, part: Part) -> float:
        lifetime = self._rules.cache_lifetime
        if lifetime is None:
            return math.inf
        return max(lifetime, _HOUR) if part.for_an_hour else lifetime


def _positions(request: Request, at_breakpoints: bool) -> tuple[Sequence[int], Sequence[int]]:
    """The parts at which a cached prefix may end: to be read, and to be written."""
    everywhere = range(len(request.parts))
    if not at_breakpoints:
        return everywhere, everywhere
    marks = [index for index, part in enumerate(request.parts) if part.marked]
    return [index for mark in marks for index in range(max(mark + 1 - _LOOK_BACK, 0), mark + 1)], marks


def _keys(request: Request) -> list[bytes]:
    anthropic = request.api in ("messages", "converse")
    settings = [request.body.get(name) for name in (_ANTHROPIC_SETTINGS if anthropic else _OPENAI_SETTINGS)]
    has_media = anthropic and any(part.media for part in request.parts)
    scope = digest((request.api, request.model, settings, has_media))
    # On Anthropic a change of settings, or the first image, loses the messages but not the tools and the system prompt.
    head_scope = digest(request.model) if anthropic else scope
    parts = zip(request.parts, request.prefixes, strict=True)
    return [(head_scope if part.turn == HEAD else scope) + prefix for part, prefix in parts]
