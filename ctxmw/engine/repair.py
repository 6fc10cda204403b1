"""Repair: match results to calls, and supply what a provider would miss. Only the view is mended."""

import hashlib
from collections.abc import Sequence

from ctxmw.engine.message import Call, Message

NO_RESULT = -1

EMPTY_TURN = "(empty)"
ASSISTANT_FILLER = Message("assistant", "(no reply)")
USER_FILLER = Message("user", "(continue)")


class Pairs:
    """Which result answers which call. A result that answers none is in no pair, and is not sent."""

    def __init__(self) -> None:
        self.results: dict[int, list[int]] = {}
        """For each message with calls, the ref of each call's result."""
        self.callers: dict[int, tuple[int, int]] = {}
        """For each result, the ref and slot of its call."""
        self.new_ids: dict[tuple[int, int], str] = {}
        """Replacements for ids that are empty, or that an earlier call has used."""
        self._uses: dict[str, list[tuple[int, int]]] = {}
        self._aliases: dict[str, str] = {}

    def extend(self, messages: Sequence[Message], start: int) -> None:
        for ref, message in enumerate(messages, start):
            if message.calls:
                self.results[ref] = [NO_RESULT] * len(message.calls)
                for slot, call in enumerate(message.calls):
                    uses = self._uses.setdefault(call.id, [])
                    if uses or not call.id:
                        self.new_ids[ref, slot] = _new_id(call.id, len(uses))
                    uses.append((ref, slot))
                    if call.alias:
                        self._aliases[call.alias] = call.id
            elif message.role == "tool" and (waiting := self._waiting(message.call_id)):
                self.callers[ref] = waiting
                self.results[waiting[0]][waiting[1]] = ref

    def truncate(self, messages: Sequence[Message], length: int) -> None:
        for ref in range(len(messages) - 1, length - 1, -1):
            if caller := self.callers.pop(ref, None):
                self.results[caller[0]][caller[1]] = NO_RESULT
            self.results.pop(ref, None)
            for slot, call in enumerate(messages[ref].calls):
                self._uses[call.id].pop()
                self.new_ids.pop((ref, slot), None)
                self._aliases.pop(call.alias, None)

    def _waiting(self, call_id: str) -> tuple[int, int] | None:
        """The first unanswered call with this id in the last message that used it."""
        found = None
        uses = self._uses.get(self._aliases.get(call_id, call_id), [])
        for use in reversed(uses):
            if use[0] != uses[-1][0] or self.results[use[0]][use[1]] != NO_RESULT:
                break
            found = use
        return found


def interrupted(call: Call) -> Message:
    text = "[This call was interrupted and has no result. It may or may not have taken effect.]"
    return Message("tool", text, call_id=call.id, failed=True)


def is_empty(message: Message) -> bool:
    return not (message.calls or message.media or message.opaque or (message.text and not message.text.isspace()))


def filler_between(previous: Message | None, following: Message) -> Message | None:
    """What the strictest chat templates need between two messages: a user first, then turn about."""
    before = previous.role if previous else "system"
    if following.role == "user" and before in ("user", "tool"):
        return ASSISTANT_FILLER
    if following.role == "assistant" and before in ("assistant", "system"):
        return USER_FILLER
    return None


def _new_id(old: str, repeat: int) -> str:
    # Some providers check an id's prefix or length, so a long one keeps both. Mistral wants nine characters.
    mark = hashlib.sha256(f"{old}/{repeat}".encode(errors="replace")).hexdigest()[: 8 if old else 9]
    return (old[:-8] if len(old) > 8 else old) + mark
