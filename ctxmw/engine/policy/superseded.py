"""Results that a later result shows again: a repeated call's, a page's snapshot, a screenshot.

A wrong guess loses no text, since the stub of a superseded result keeps the lines that the later one lacks.
"""

from collections.abc import Sequence
from functools import lru_cache

from ctxmw.engine.detect.side_effects import command_of
from ctxmw.engine.detect.verbs import word_set, words_of
from ctxmw.engine.history import History
from ctxmw.engine.message import Call, Message
from ctxmw.engine.stubs import STUB_TOKENS, lines_not_in
from ctxmw.engine.tokens import estimate

_MOST_DIFFERENT = 0.3
"""The share of a result's text that the later one may lack."""
_SCREENSHOTS_KEPT = 3
"""The model compares the screen with the last ones to see what its action did."""
# Nothing in an image tells a screenshot from a scan or a design, which nothing supersedes. So this goes by what tools
# that drive a screen, and their arguments, are usually called.
_SCREEN_WORDS = word_set(
    "screenshot browser computer desktop click tap scroll swipe drag hover keypress navigate mouse keyboard selector"
)
_MAYBE_SCREEN_WORDS = word_set("screen snapshot type press coordinate")
"""These count only in a name that has no other subject, as get_press_photo and portfolio_snapshot have."""
_PLAIN_WORDS = _MAYBE_SCREEN_WORDS | word_set("take get capture read page window key keys button text mobile ui")


def superseded_by(history: History, refs: Sequence[int]) -> dict[int, tuple[int, int]]:
    """For results and framework's messages in order: the later one that supersedes each, and the tokens left of it."""
    found: dict[int, tuple[int, int]] = {}
    latest: dict[object, int] = {}
    screens: dict[str, list[int]] = {}
    for ref in reversed(refs):
        message, call = history.messages[ref], _call_behind(history, ref)
        if not call or message.opaque:
            continue
        if message.media and drives_screen(call):
            screenshots = screens.setdefault(str(call.arguments.get("url") or ""), [])  # each page has its own
            if len(screenshots) >= _SCREENSHOTS_KEPT:
                found[ref] = screenshots[-_SCREENSHOTS_KEPT], estimate(message.text) + STUB_TOKENS
            screenshots.append(ref)
        elif message.role == "tool":
            keys = repeat_keys(history, ref)
            for later in filter(None, map(latest.get, keys)):
                if (left := tokens_left(history, ref, later)) is not None:
                    found[ref] = later, left + 2 * STUB_TOKENS
                    break
            latest.update(dict.fromkeys(keys, ref))
    return found


def repeat_keys(history: History, ref: int) -> tuple[object, ...]:
    """Two results can show the same thing only if they share one of these.

    Like pages on different subjects differ in few lines, so likeness alone is not enough.
    """
    known = history.cache(repeat_keys)
    if ref not in known:
        message, call = history.messages[ref], history.call_of(ref)
        subject = "screen" if drives_screen(call) else hash((call.name, command_of(call) or repr(call.arguments)))
        known[ref] = hash((call.name, message.text, message.attached)), subject
    keys: tuple[object, ...] = known[ref]
    return keys


def tokens_left(history: History, ref: int, later: int) -> int | None:
    """Tokens of one result that a later one does not show. None if that is much of it."""
    known = history.cache(tokens_left).setdefault(later, {})
    if ref not in known:
        known[ref] = _tokens_left(history.messages[ref], history.messages[later])
    left: int | None = known[ref]
    return left


def drives_screen(call: Call) -> bool:
    return (
        _is_named_for_screen(call.name)
        or bool({"coordinate", "selector"} & call.arguments.keys())
        or all(isinstance(call.arguments.get(axis), int | float) for axis in "xy")  # a chart's are names of columns
    )


@lru_cache(maxsize=1024)
def _is_named_for_screen(name: str) -> bool:
    words = words_of(name.replace("__", "_"))  # the server's name counts too
    may_be = not _MAYBE_SCREEN_WORDS.isdisjoint(words) and _PLAIN_WORDS.issuperset(words_of(name))
    return may_be or not _SCREEN_WORDS.isdisjoint(words)


def _tokens_left(old: Message, new: Message) -> int | None:
    if old.attached != new.attached:
        return None
    left = lines_not_in(new.text, old.text)
    is_alike = len(left) <= len(old.text) * _MOST_DIFFERENT and _shares_lines_in_order(old.text, new.text)
    return estimate(left) if is_alike else None


def _shares_lines_in_order(old: str, new: str) -> bool:
    """A line means what its place says: another record's "status: open" does not show that this one was open."""
    lines = new.splitlines()
    shared, rest = frozenset(lines), iter(lines)
    return all(line in rest for line in old.splitlines() if line in shared)


def _call_behind(history: History, ref: int) -> Call | None:
    """Where a result can't hold an image, a framework sends it in a message of its own after the result."""
    if history.messages[ref].injected and history.messages[ref].media:
        ref -= 1
    return history.call_of(ref) if ref in history.pairs.callers else None
