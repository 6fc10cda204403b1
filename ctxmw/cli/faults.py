"""What a provider would refuse in a history."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from ctxmw.engine.history import History
from ctxmw.engine.repair import NO_RESULT, is_empty
from ctxmw.engine.text import encodable

Kind = Literal["unanswered_call", "orphan_result", "misplaced_result", "repeated_id", "empty_message", "broken_text"]

_WORDS: dict[Kind, tuple[str, str]] = {
    "unanswered_call": ("call {} has no result", "added a result that says it was interrupted"),
    "orphan_result": ("the result for {} answers no call", "dropped it"),
    "misplaced_result": ("the result for {} does not follow its call", "moved it"),
    "repeated_id": ("call id {} was used before", "gave it a new id"),
    "empty_message": ("the message is empty", 'filled it with "(empty)"'),
    "broken_text": ("the text holds half a character (a lone surrogate)", "replaced that with U+FFFD"),
}


class Fault(NamedTuple):
    ref: int
    kind: Kind
    call_id: str = ""

    @property
    def problem(self) -> str:
        return _WORDS[self.kind][0].format(repr(self.call_id[:80]))

    @property
    def remedy(self) -> str:
        return _WORDS[self.kind][1]


def faults_in(history: History, start: int = 0) -> Iterator[Fault]:
    pairs, exchange = history.pairs, -1
    for ref, message in enumerate(history.messages[start:], start):
        if encodable(message.text) != message.text:
            yield Fault(ref, "broken_text")
        if message.role == "tool":
            if ref not in pairs.callers:
                yield Fault(ref, "orphan_result", message.call_id)
            elif pairs.callers[ref][0] != exchange:
                yield Fault(ref, "misplaced_result", message.call_id)
            continue
        exchange = ref
        if is_empty(message) and message.role != "system":
            yield Fault(ref, "empty_message")
        for slot, call in enumerate(message.calls):
            if (ref, slot) in pairs.new_ids:
                yield Fault(ref, "repeated_id", call.id)
            if pairs.results[ref][slot] == NO_RESULT:
                yield Fault(ref, "unanswered_call", call.id)
