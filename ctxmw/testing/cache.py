"""The prompt cache: automatic on the OpenAI APIs, only at breakpoints on Anthropic's."""

from collections.abc import Sequence
from itertools import accumulate

from ctxmw.testing.parts import HEAD, digest
from ctxmw.testing.request import Request

_LOOK_BACK = 20
_ANTHROPIC_SETTINGS = ("tool_choice", "thinking", "output_config")
_OPENAI_SETTINGS = ("tool_choice", "prompt_cache_key", "response_format", "text", "reasoning", "reasoning_effort")


class PromptCache:
    def __init__(self) -> None:
        self._entries: set[bytes] = set()

    def read(self, request: Request, minimum: int) -> list[bytes]:
        """Set the request's cache figures, and return the entries to write once it is answered."""
        keys = _keys(request)
        sizes = list(accumulate(part.tokens for part in request.parts))
        readable, writable = _positions(request)
        writable = [index for index in writable if sizes[index] >= minimum]
        request.cached_tokens = max((sizes[index] for index in readable if keys[index] in self._entries), default=0)
        if request.api == "messages" and writable:
            request.cache_write_tokens = sizes[writable[-1]] - request.cached_tokens
        return [keys[index] for index in writable]

    def write(self, entries: list[bytes]) -> None:
        self._entries.update(entries)

    def clear(self) -> None:
        self._entries.clear()


def _positions(request: Request) -> tuple[Sequence[int], Sequence[int]]:
    """The parts at which a cached prefix may end: to be read, and to be written."""
    everywhere = range(len(request.parts))
    if request.api != "messages":
        return everywhere, everywhere
    marks = [index for index, part in enumerate(request.parts) if part.marked]
    return [index for mark in marks for index in range(max(mark + 1 - _LOOK_BACK, 0), mark + 1)], marks


def _keys(request: Request) -> list[bytes]:
    anthropic = request.api == "messages"
    settings = [request.body.get(name) for name in (_ANTHROPIC_SETTINGS if anthropic else _OPENAI_SETTINGS)]
    has_media = anthropic and any(part.media for part in request.parts)
    scope = digest((request.api, request.model, settings, has_media))
    # On Anthropic a change of settings, or the first image, loses the messages but not the tools and the system prompt.
    head_scope = digest(request.model) if anthropic else scope
    parts = zip(request.parts, request.prefixes, strict=True)
    return [(head_scope if part.turn == HEAD else scope) + prefix for part, prefix in parts]
