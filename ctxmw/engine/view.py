"""The view: what the model is sent. It is a pure function of the history and the plan's edits."""

from collections.abc import Collection

from msgspec.structs import replace

from ctxmw.engine import edit_kinds, layout, repair, stubs
from ctxmw.engine.detect.declarations import AGENT, NOTHING_DECLARED, Declarations
from ctxmw.engine.detect.standing import parts_of, topic_of
from ctxmw.engine.edit_kinds import Shown
from ctxmw.engine.history import History, call_tokens, tokens_of
from ctxmw.engine.message import OURS, Call, Message
from ctxmw.engine.places import Place, next_lasting
from ctxmw.engine.plan import Checkpoint, Edits
from ctxmw.engine.recalled_media import recalled_media
from ctxmw.engine.summary.checkpoint import build, pins
from ctxmw.engine.text import encodable
from ctxmw.engine.truncation import shorten_arguments


class View:
    """Three lists in step. A message that no edit touched is the history's own object."""

    def __init__(self, history: History, edits: Edits, tool: str, declared: Declarations = NOTHING_DECLARED) -> None:
        self.history, self.edits, self.tool = history, edits, tool
        self.refs: list[int] = []
        self.messages: list[Message] = []
        self.sizes: list[int] = []
        self.tokens = 0
        self.thinking = 0
        self.floor = 0
        """Where the provider starts reading, if it has compacted the conversation itself."""
        self.hides = edits.checkpoint is not None
        self.shortens_arguments = self.lays_out = self.has_tables = self.omits_thinking = False
        self._kept = frozenset(edits.kept)
        self._names, self._changed, self._declared = dict(edits.names), edit_kinds.by_place(edits), declared
        self._pins = pins(edits.pins) + (edits.memory_notes and f"{edits.memory_notes}\n\n")
        self._provisional = edits.checkpoint is not None and history.ref(next_lasting(edits.checkpoint.cut)) >= len(
            history
        )
        """What is shown depends on a message that is still to come."""
        self._read = self.cut = history.ref(edits.checkpoint.cut) if edits.checkpoint else 0
        self._lost_sources = any(message.citable for message in history.messages[: self.cut])
        """Something that can be cited is missing, so the positions that later citations give may be wrong."""
        if edits.checkpoint:
            self._add_checkpoint(edits.checkpoint)
        self.tail = len(self.refs)
        """Where the checkpoint ends."""
        self._add_new()

    @property
    def has_media(self) -> bool:
        return any(message.media for message in self.messages)

    def catch_up(self) -> bool:
        """Add the history's new messages. False if they change what was already shown, so it must be rebuilt."""
        callers = self.history.pairs.callers
        for ref in range(self._read, len(self.history)):
            if self._provisional or (ref in callers and callers[ref][0] < self._read):
                return False
        self._add_new()
        return True

    def shared_with(self, other: "View") -> int:
        """How many messages the two views begin with in common."""
        pairs = zip(self.messages, other.messages, strict=False)
        differing = (position for position, (a, b) in enumerate(pairs) if a is not b and a != b)
        return next(differing, min(len(self.messages), len(other.messages)))

    def position_of(self, cut: int) -> int:
        """Where a cut falls. Results don't count: they stand with their calls, wherever they were stored."""
        after = range(self.tail, len(self.refs))
        return next((p for p in after if self.refs[p] >= cut and self.messages[p].role != "tool"), len(self.refs))

    def is_dialogue(self, position: int) -> bool:
        """Whether the message is neither a call nor a result, or is one by which the agent gave its answer."""
        message = self.messages[position]
        result = self.messages[position + 1] if message.calls else message
        return result.role != "tool" or result.speaker == AGENT

    def whole_after(self, cleared: Place, kept: Collection[Place]) -> list[int]:
        """The refs that an edit with these `cleared` and `kept` would leave as they are."""
        places, kept = self.history.places, frozenset(kept)
        return [ref for ref in self.refs if ref != OURS and (places[ref] >= cleared or places[ref] in kept)]

    def _add_new(self) -> None:
        messages = self.history.messages
        for ref in range(self._read, len(messages)):
            message = messages[ref]
            if message.calls:
                self._add_exchange(ref, message)
            elif message.role != "tool":
                self._add_turn(ref, message)
            elif self.messages and self.messages[-1].role == "tool":
                continue  # as nearly always, it has been added with its call
            elif all(shown.role == "system" for shown in self.messages) or self.messages[-1].role == "assistant":
                self._skip_stray_result(ref)
        self._read = len(messages)
        self._measure_new()

    def _add_checkpoint(self, checkpoint: Checkpoint) -> None:
        history, callers, retained = self.history, self.history.pairs.callers, dict[int, Message]()
        for ref in (ref for place in self.edits.kept for ref in history.refs_at(place) if ref < self.cut):
            message = history.messages[ref]
            if ref in callers:
                retained[callers[ref][0]] = history.messages[callers[ref][0]]
            elif message.role == "assistant" and message.loads:
                retained[ref] = message
            elif message.role == "user" and (parts := parts_of(message)):
                text = "\n\n".join(message.text[start:end] for _, (start, end) in parts)
                retained[ref] = replace(message, text=text, media=(), injected=True)
        entries = [(ref, retained[ref]) for ref in sorted(retained)]
        for ref, message in build(history, self.edits, checkpoint, self.tool, self._declared, entries):
            if message.calls:
                self._add_exchange(ref, message, only_kept=True)
            else:
                self._add_turn(ref, message)

    def _add_turn(self, ref: int, message: Message) -> None:
        if ref != OURS:
            place = self.history.places[ref]
            if message.injected and self._is_cleared(ref):
                message, self.hides = stubs.stub(message, ref, self.tool), True
            elif place in self._changed or message.thinking:
                message = self._edited(ref, message)
            if repair.is_empty(message) and message.role != "system":
                message = replace(message, text=repair.EMPTY_TURN)
        self._add(ref, message)

    def _add_exchange(self, ref: int, message: Message, only_kept: bool = False) -> None:
        """Add a message with calls and, straight after it, exactly one result for each."""
        history, cleared = self.history, self.edits.cleared
        # Reasoning may be valid only with the text and the call that came straight after it.
        keeps_opening = message.loads or self._keeps_thinking(ref, message)
        calls: list[Call] = []
        answers: list[tuple[int, Message]] = []
        attachments: list[tuple[int, Message]] = []
        for slot, result in enumerate(history.pairs.results[ref]):
            call = message.calls[slot]
            place = history.places[ref if result == repair.NO_RESULT else result]
            live = place in self._kept or (place >= cleared and not only_kept)
            if only_kept and not (live or (keeps_opening and slot == 0)):
                continue
            if history.pairs.new_ids and (new_id := history.pairs.new_ids.get((ref, slot))):
                call = replace(call, id=new_id, alias="")
            if not (live or self.edits.whole_arguments) and self._is_long(call, ref, place):
                call = shorten_arguments(call, ref, self.tool)
                if call.arguments is not message.calls[slot].arguments:
                    self.hides = self.shortens_arguments = True
            calls.append(call)
            answer = self._result(result, call)
            if call.name == self.tool and live and place not in self.edits.without_media:
                answer, attachment = recalled_media(history, call, result, answer)
                attachments += [(result, attachment)] if attachment else []
            answers.append((result, answer))
        if (shown := tuple(calls)) != message.calls:
            message = replace(message, calls=shown)
        if only_kept and not keeps_opening:
            message = replace(message, text="")
        if message.thinking or history.places[ref] in self._changed:
            message = self._edited(ref, message)
        self._add(ref, message)
        if len(answers) > 1:
            answers.sort(key=lambda answer: answer[0] % (len(history) + 1))  # as stored, interrupted ones last
        for result, answer in answers:
            self._add(result, answer)
        for result, attachment in attachments:
            self._add(result, attachment)

    def _result(self, ref: int, call: Call) -> Message:
        if ref == repair.NO_RESULT:
            return repair.interrupted(call)
        message, place = self.history.messages[ref], self.history.places[ref]
        if message.call_id not in (call.id, call.alias or call.id):
            message = replace(message, call_id=call.id)
        if message.loads and not message.text:  # a provider rejects text beside a reference, and it is short anyway
            return message
        if self._is_cleared(ref):
            self.hides = True
            return stubs.stub(message, ref, self.tool, self._names.get(place, ""))
        if place in self._changed:
            return self._edited(ref, message)
        if not self.edits.raw_layout and (text := self._shorter_layout(ref)):
            self.lays_out, self.has_tables = True, self.has_tables or layout.TABLES in text
            return replace(message, text=text)
        return message

    def _keeps_thinking(self, ref: int, message: Message) -> bool:
        start, end = self.edits.without_thinking
        return not start <= self.history.places[ref] < end if message.thinking else message.signed

    def _is_cleared(self, ref: int) -> bool:
        place = self.history.places[ref]
        return (
            place < self.edits.cleared and place not in self._kept and self.history.tokens[ref] > self._smallest(place)
        )

    def _is_long(self, call: Call, ref: int, place: Place) -> bool:
        smallest = self._smallest(place)
        return self.history.tokens[ref] > smallest and call_tokens(call) > smallest

    def _smallest(self, place: Place) -> int:
        """The size up to which a result or a call stays as it is, though the steps around it are cleared."""
        return stubs.TINY_RESULT if place < self.edits.small_cleared else stubs.SMALL_RESULT

    def _shorter_layout(self, ref: int) -> str | None:
        history, message = self.history, self.history.messages[ref]
        if message.citable or not layout.may_gain(message):
            return None
        call = history.call_of(ref)
        if self._declared.protects(call) or topic_of(call, message, self._declared):
            return None
        text = history.feature(layout.of_file if layout.may_be_a_file(call) else layout.of_data, ref)
        return None if text and self.edits.without_tables and layout.TABLES in text else text

    def _edited(self, ref: int, message: Message) -> Message:
        place = self.history.places[ref]
        if message.thinking and not self._keeps_thinking(ref, message):
            message, self.omits_thinking = replace(message, thinking=0), True
        for kind, values in self._changed.get(place, {}).items():
            if kind.render and (
                changed := kind.render(Shown(message, ref, self.history, self.edits, self.tool), values)
            ):
                message, self.hides = changed, self.hides or kind.points_to_recall
        return message

    def _skip_stray_result(self, ref: int) -> None:
        """Leaving out an orphan or moving a late result must not let the assistant end the request, or speak twice."""
        following = self.history.messages[ref + 1 : ref + 2]
        self._provisional |= not following
        if not following or following[0].role == "assistant":
            self._add(OURS, repair.USER_FILLER)

    def _add(self, ref: int, message: Message) -> None:
        if message.cites and self._lost_sources:
            message = replace(message, cites=False)
        elif message.citable and ref != OURS:
            self._lost_sources |= not _shows_sources(message, self.history.messages[ref])
        if self._pins and message.role != "system":
            opening, self._pins = self._pins, ""
            if message.role == "user":
                message = replace(message, text=opening + message.text)
            else:  # the history opens with the assistant
                self._add(OURS, Message("user", opening.rstrip()))
        if self.edits.alternate or (self.refs and self.refs[-1] == OURS):
            previous = self.messages[-1] if self.messages else None
            if filler := repair.filler_between(previous, message):
                self._add(OURS, filler)
        self.refs.append(ref)
        self.messages.append(message)

    def _measure_new(self) -> None:
        originals, known, sizes, done = self.history.messages, self.history.tokens, self.sizes, len(self.sizes)
        for ref, message in zip(self.refs[done:], self.messages[done:], strict=True):
            if message.restarts:
                self.floor, self.tokens, sizes[:] = len(sizes), 0, [0] * len(sizes)
            if not message.text.isascii() and (text := encodable(message.text)) is not message.text:
                message = self.messages[len(sizes)] = replace(message, text=text)
            sizes.append(known[ref] if ref != OURS and message is originals[ref] else tokens_of(message))
            self.thinking += message.thinking
        self.tokens += sum(sizes[done:])


def _shows_sources(shown: Message, whole: Message) -> bool:
    """A result of search results may hold nothing else, so any change turns it into plain text."""
    has_text = shown.text == whole.text if shown.role == "tool" else whole.text in shown.text
    return shown.media == whole.media and (has_text or shown.role == "assistant")
