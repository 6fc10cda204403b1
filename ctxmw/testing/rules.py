"""The switches that say which provider is being imitated."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from ctxmw.testing.request import Request
from ctxmw.testing.script import Failure, Refusal
from ctxmw.testing.tokens import count_tokens

OverflowStyle = Literal["numbers", "plain", "stream", "stop", "truncate"]


@dataclass(kw_only=True, eq=False, repr=False)
class Rules:
    window: int | Mapping[str, int] = 8000
    """The most input tokens accepted: one number, or one for each model id."""
    overflow: OverflowStyle | Callable[[Request], Failure] = "numbers"
    """How a prompt over the window is answered: a 400 with or without the sizes, an error inside the stream,
    an empty answer with a stop reason, silent truncation, or a failure of your own."""
    reserve_output: bool = False
    """Refuse when the input plus the requested output exceeds the window."""
    max_bytes: int = 32 * 2**20
    """A larger request gets a 413."""
    count: Callable[[str], int] = count_tokens
    """Called once for each distinct text."""
    media_tokens: int = 1000
    """The cost of an image, document or audio clip, whatever its bytes."""
    cache_minimum: int = 1024
    """Shorter prefixes are not cached."""
    report_usage: bool = True
    """Off, usage is left out (zero on Messages), as some gateways do."""
    bind_thinking: bool = True
    """Check that replayed thinking still has the prefix it was made with."""
    require_reasoning: bool = False
    """On Responses, refuse an item that keeps its `id` but not the reasoning item it was made with."""
    thought_signatures: bool = False
    """Sign calls on Chat Completions and demand the signatures back, as Gemini does."""
    allow_prefill: bool = False
    """Let a Messages request end with the assistant's turn."""
    strict_roles: bool = False
    """One system message at most, then user and assistant in turn, as local chat templates demand."""
    require_tools: bool = False
    """Refuse calls and results in a request that defines no tools, as Bedrock does."""
    refuse_tools: bool = False
    """Refuse any request that defines tools."""
    refuse_parameters: Collection[str] = ()
    """Top-level parameters to refuse, such as `temperature`."""

    def __post_init__(self) -> None:
        if not callable(self.overflow) and self.overflow not in get_args(OverflowStyle):
            raise ValueError(f"overflow={self.overflow!r} must be a function or one of {get_args(OverflowStyle)}.")
        if isinstance(self.refuse_parameters, str):
            raise TypeError(f"refuse_parameters takes a list of names, such as [{self.refuse_parameters!r}].")
        sizes = self.window.values() if isinstance(self.window, Mapping) else [self.window]
        if not all(isinstance(size, int) and size > 0 for size in sizes):
            raise ValueError(f"window={self.window!r} must be a positive number of tokens, or a mapping to such.")

    def window_of(self, model: str) -> int:
        if isinstance(self.window, int):
            return self.window
        if model not in self.window:
            raise Refusal("not_found", f"There is no model named {model!r}.", status=404, code="model_not_found")
        return self.window[model]
