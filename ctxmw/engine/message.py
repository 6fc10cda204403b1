"""The neutral form that every host's messages are read into."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from msgspec import Struct

Role = Literal["system", "user", "assistant", "tool"]

_BODY = 200
"""Characters from which an argument of several lines is a body of text. One line must have twice as many."""

OURS = -1
"""In place of a ref, which is a message's position in the history: ctxmw wrote this one."""


class Call(Struct, frozen=True, gc=False):
    """One tool call of an assistant message."""

    id: str
    name: str
    arguments: Mapping[str, Any]
    slot: int = 0
    """Its position among the original message's calls, since ids can repeat or be replaced."""
    alias: str = ""
    """A second id by which its result may name it."""


class Media(Struct, frozen=True, gc=False):
    """An image, document or recording: counted by what it is, never as base64 text."""

    kind: Literal["image", "document", "audio", "video"]
    tokens: int
    bytes: int


class Message(Struct, frozen=True, gc=False):
    """What the engine knows of one message. A tool message holds exactly one result."""

    role: Role
    text: str = ""
    calls: tuple[Call, ...] = ()
    call_id: str = ""
    failed: bool = False
    """The host flagged this result as an error."""
    media: tuple[Media, ...] = ()
    thinking: int = 0
    """Tokens of reasoning that is bound to its prefix, and so must go when the prefix changes."""
    opaque: int = 0
    """Tokens of blocks that pass through untouched, such as a server tool's results."""
    attached: str = ""
    """A digest of the media and opaque blocks, so that messages which differ only there are told apart."""
    speaker: str = ""
    injected: bool = False
    """The framework wrote it, though it has the user's role."""
    supplied: bool = False
    """Its text is an answer of recall's that ctxmw filled in, not what the host stored."""
    media_of: int | None = None
    """In a view: the ref of the message whose media it shows again, since the model recalled that one."""
    restarts: bool = False
    """It holds the provider's own compaction, so the provider ignores everything before it."""
    continues: bool = False
    """It goes on with a server tool's work from an earlier message, so no cut may fall just before it."""
    signed: bool = False
    """Its reasoning has a signature or an id, by which the provider may tie it to the prompt and to what follows."""
    loads: tuple[str, ...] = ()
    """The deferred tools that the model can use only while this message is in view."""
    citable: bool = False
    """It holds documents or search results, which citations name by their position in the whole request."""
    cites: bool = False

    @property
    def is_request(self) -> bool:
        """The user really said it."""
        return self.role == "user" and not self.injected

    @property
    def is_output(self) -> bool:
        """A tool or the framework wrote it, so it may be pruned."""
        return self.role == "tool" or self.injected

    @property
    def is_answer(self) -> bool:
        """A reply with no calls, which ends a turn."""
        return self.role == "assistant" and not self.calls

    @property
    def media_tokens(self) -> int:
        return sum(item.tokens for item in self.media)


def has_body(call: Call) -> bool:
    """Whether the call carries a body of text, as a write does."""
    return any(len(text) >= (_BODY if "\n" in text else 2 * _BODY) for text in strings_in(call.arguments))


def strings_in(value: object, *, keys: bool = False, scalars: bool = False) -> Iterator[str]:
    """Every string in call arguments or other plain data, in order, however deeply nested.

    With `keys`, a mapping's keys come before its values. With `scalars`, numbers and other objects count, as text.
    """
    pending, seen = [value], set()
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif not isinstance(item, dict | list | tuple):
            if scalars:
                yield _printed(item)
        elif id(item) not in seen:  # an application's object may contain itself
            seen.add(id(item))
            pending.extend(reversed(item.values() if isinstance(item, dict) else item))
            if keys and isinstance(item, dict):
                pending.extend(reversed(item))


def _printed(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return type(value).__name__
