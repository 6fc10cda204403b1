"""The checkpoint that stands in for folded messages: the user's words, then the assistant's notes.

Only what the user really said takes the user's role. The summary, the ledger and the index draw on tool output,
so they are the assistant's.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ctxmw.engine.budget import Shares
from ctxmw.engine.detect.declarations import Declarations
from ctxmw.engine.history import History
from ctxmw.engine.message import OURS, Message
from ctxmw.engine.plan import Edits, Fold
from ctxmw.engine.summary import quotes
from ctxmw.engine.summary.ledger import ledger
from ctxmw.engine.text import tail_of
from ctxmw.engine.tokens import estimate
from ctxmw.engine.truncation import shorten
from ctxmw.engine.words.choose import Said, user_words
from ctxmw.engine.words.injected import own_words

_FEWEST_WORDS = 120
"""Tokens that the user's words get however small the checkpoint is: below that not even a short request stays whole."""
_SHORT_REQUEST = 60
_LABEL_TOKENS = 16
_MOST_NAMED = 5
_ABOUT_MY_WORDS = (
    "[My earlier messages, in whole or in part, without your replies. Don't do again what is done. "
    "My standing instructions still hold; where two differ, the later one does.]"
)
_NOT_NEW = "\n\n[The request that follows is not new: these notes include my work on it so far.]"
_CARRY_ON = Message("user", "Carry on with my request above from where you left off.")


class Parts(NamedTuple):
    """(ref, message) pairs. Results that are still in use go between the two parts."""

    opening: list[tuple[int, Message]]
    closing: list[tuple[int, Message]]


def build(
    history: History,
    edits: Edits,
    fold: Fold,
    tool: str,
    declared: Declarations,
    retained: Sequence[tuple[int, Message]],
) -> list[tuple[int, Message]]:
    """The checkpoint's (ref, message) pairs, with the folded steps and instructions that are `retained` among them.

    The work is linear in what is folded, so it is done once for each fold and not for each edit.
    """
    built, cut = history.notes(build), history.ref(fold.cut)
    key = fold, edits.summary, tool, declared, is_mid_turn(history, fold.cut)
    if cut not in built or built[cut][0] != key:
        built.clear()
        built[cut] = key, _build(history, edits, fold, tool, declared)
    parts: Parts = built[cut][1]
    return [*parts.opening, *retained, *parts.closing]


def is_mid_turn(history: History, cut: int) -> bool:
    """Whether the current request lies before a place. A framework's note has the user's role, and opens no turn."""
    following = history.ref(cut | 1)
    return following >= len(history) or history.messages[following].role != "user"


def _build(history: History, edits: Edits, fold: Fold, tool: str, declared: Declarations) -> Parts:
    cut, shares = history.ref(fold.cut), Shares.of(fold.space)
    folded = history.messages[:cut]
    mid_turn = is_mid_turn(history, fold.cut)
    current = history.request_before(cut) if mid_turn else None
    said = user_words(
        folded,
        quotes=quotes.located(history, edits.summary, cut),
        verbatim_budget=fold.verbatim,
        budget=max(shares.rules, fold.verbatim, _FEWEST_WORDS),
        skip=current,
    )
    attachments, left_out = _attachments(history, cut if current is None else current, fold)
    opening = [*_system_messages(folded, shares.rules), *attachments]
    calls = ledger(folded, budget=shares.ledger, declared=declared, recall_tool=tool, known=history.notes(ledger))
    quotes_words = said or attachments or left_out
    notes = _notes(folded, edits, fold, tool, calls)
    if current is not None:
        notes += _what_it_answered(folded, current, shares.summary // 12) + (_NOT_NEW if quotes_words else "")
    closing = [(OURS, Message("assistant", notes))]
    if current is not None and not quotes_words:
        return Parts([*opening, (current, folded[current])], [*closing, (OURS, _CARRY_ON)])
    opening.append((OURS, Message("user", _quoted(said) + left_out)))
    if mid_turn:
        closing.append((OURS, _CARRY_ON) if current is None else (current, folded[current]))
    return Parts(opening, closing)


def pins(texts: Sequence[str]) -> str:
    """What goes in front of the first user message of the view."""
    return "[Standing notes from the application]\n" + "\n".join(texts) + "\n[End of notes]\n\n" if texts else ""


def fit(text: str, tokens: int) -> str:
    """The text within a token budget, any cut marked."""
    size = estimate(text)
    return text if size <= tokens else shorten(text, len(text) * tokens // size, OURS, "")


def _quoted(said: Sequence[Said]) -> str:
    tag = "said"
    while any(f"</{tag}" in entry.text for entry in said):  # so that no speaker can write another's entry
        tag += "_"
    lines = [_ABOUT_MY_WORDS]
    for entry in said:
        speaker = f" by={entry.speaker!r}" if entry.speaker else ""
        lines.append(f"<{tag} ref={entry.ref}{speaker}{'' if entry.whole else ' excerpt'}>{entry.text}</{tag}>")
    return "\n".join(lines)


def _notes(folded: Sequence[Message], edits: Edits, fold: Fold, tool: str, calls: str) -> str:
    shares = Shares.of(fold.space)
    reach = f" `{tool}` finds and reads any of them." if tool else ""
    parts = [f"[Checkpoint: my notes replace the earlier messages. I carry on from here without redoing work.{reach}]"]
    if edits.summary:
        parts.append(fit(edits.summary.text, shares.summary))
    if not edits.summary or edits.summary.anchor.end < fold.cut:
        parts.append(f"[No summary of {'the latest of ' if edits.summary else ''}these messages is available yet.]")
        if last := next((m.text for m in reversed(folded) if m.role == "assistant" and m.text.strip()), ""):
            parts.append(f"The last thing I said in them:\n{fit(last, shares.summary // 4)}")
    if calls:
        parts.append(f"Calls already made:\n{calls}")
    if fold.changed:
        parts.append(f"I have changed these files since, so a text of theirs above may be out of date: {fold.changed}")
    if fold.unshown:
        parts.append(f"These still hold, but there is no room to show them: {fold.unshown}")
    if fold.names:
        parts.append(f"Names seen: {fold.names}")
    return "\n\n".join(parts)


def _attachments(history: History, before: int, fold: Fold) -> tuple[list[tuple[int, Message]], str]:
    """The user's newest images and documents within the budget, and a line that names the others."""
    budget, kept, left_out = fold.attachments, [], []
    for ref in reversed(history.requests):
        if ref < before and (media := (message := history.messages[ref]).media):
            size = sum(item.tokens for item in media) + message.opaque + _LABEL_TOKENS
            if size <= budget and history.places[ref] >= fold.dropped_before:
                budget -= size
                kept.append((ref, replace(message, text=f"[Attached to my message at ref={ref}]")))
            else:
                left_out.append(f"{media[0].kind} at ref={ref}")
    named = ", ".join(left_out[:_MOST_NAMED]) + (", and earlier ones" if len(left_out) > _MOST_NAMED else "")
    return kept[::-1], named and f"\n[Attachments that are no longer shown: {named}]"


def _what_it_answered(folded: Sequence[Message], request: int, budget: int) -> str:
    """A request such as "yes" or "2" would read as an answer to whatever the notes end with."""
    before = next((message for message in reversed(folded[:request]) if not message.injected), None)
    if not (before and before.role == "assistant" and len(own_words(folded[request].text)) <= _SHORT_REQUEST):
        return ""
    ending = tail_of(before.text, 3 * budget) if len(before.text) > 3 * budget else before.text
    return ending and f"\n\nThe current request was an answer to these words of mine:\n{ending}"


def _system_messages(folded: Sequence[Message], budget: int) -> list[tuple[int, Message]]:
    """System messages from the middle of the history keep their authority: the newest, within the budget."""
    latest = {(m.text, m.attached): ref for ref, m in enumerate(folded) if m.role == "system"}
    kept = []
    for ref in sorted(latest.values(), reverse=True):
        if budget <= 0:
            break
        text = fit(folded[ref].text, budget)
        kept.append((ref, folded[ref] if text is folded[ref].text else replace(folded[ref], text=text)))
        budget -= estimate(text) + 4
    return kept[::-1]
