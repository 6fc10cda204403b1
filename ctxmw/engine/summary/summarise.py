"""Get a summary from the model: from its cached prompt if possible, else from a flat transcript in parts.

This works on a snapshot, so it can run in the background while the conversation goes on.
"""

import json
from collections.abc import Callable, Generator

from msgspec import Struct
from msgspec.structs import replace

from ctxmw.engine.detect.rules.locate import locate_quote
from ctxmw.engine.effects import Reply, Request
from ctxmw.engine.history import History
from ctxmw.engine.message import OURS, Message
from ctxmw.engine.options import Economy
from ctxmw.engine.plan import Summary
from ctxmw.engine.refusals.classify import ABOUT_SIZE, Verdict, classify
from ctxmw.engine.summary import prompts, quotes
from ctxmw.engine.summary.replies import Unusable, usable_text
from ctxmw.engine.summary.verify import mark_unverified
from ctxmw.engine.text import encodable
from ctxmw.engine.tokens import estimate
from ctxmw.engine.truncation import shorten_to_tokens

_MOST_PARTS = 24
_MOST_SHRINKS = 4
_MOST_QUOTES = 300
_LARGEST_PART = 150_000


class SummaryRequest(Struct, frozen=True, kw_only=True):
    history: History
    """The history as far as `request` shows it, or else up to `end` or the digest's end."""
    start: int
    """How many of them `previous` covers."""
    end: int
    """How many of them the summary must cover."""
    previous: Summary | None
    request: Request | None
    """The agent's last request, if it shows all that must be covered and leaves room for an answer."""
    part_size: int
    budget: int
    instructions: str
    system: str
    economy: Economy = "off"
    reason: str = ""
    """Why it is wanted, for the event of its checkpoint."""
    multi_user: bool = False
    """Several users have taken part, so no private note from memory is in view."""
    folds: bool = True
    """False for a digest, which replaces nothing and so need not be smaller than what it covers."""
    allowance: int | None = None
    """The output allowance of the agent's own calls, if they give one."""
    free: int | None = None
    """What `request` leaves of the window, if the provider counts the allowance against it."""
    digest: str = ""
    """The application's latest digest, which the summary must keep. `history` must reach as far as it does."""


class SummaryResult(Struct, frozen=True, kw_only=True):
    summary: Summary | None = None
    """It may cover only the first parts, if a later one failed."""
    problem: str = ""
    cut: int = 0
    """The place up to which it was meant to fold."""
    economy: Economy = "off"
    reason: str = ""
    multi_user: bool = False
    in_background: bool = False
    cause: Exception | None = None


def summarise(
    wanted: SummaryRequest, on_part: Callable[[SummaryResult], object] = bool
) -> Generator[Request, Reply, SummaryResult]:
    """`on_part` is told of each part that is done, since the caller may be cancelled before the last."""
    writer = _SummaryWriter(wanted, on_part)
    try:
        yield from writer.write()
    except Exception as error:
        problem = str(error) if isinstance(error, Unusable) else f"the call failed with {type(error).__name__}"
        return replace(writer.result(), problem=problem, cause=error)
    return writer.result()


class _SummaryWriter:
    def __init__(self, wanted: SummaryRequest, on_part: Callable[[SummaryResult], object]) -> None:
        self.on_part = on_part
        self.wanted, self.summary, self.window = wanted, wanted.previous, wanted.part_size
        self.history = wanted.history
        self.output_counts = wanted.free is not None
        self.digest = "" if wanted.previous and wanted.digest == wanted.previous.text else wanted.digest
        # A summary's anchor must cover all that it draws on, or it would outlive the deletion of those messages.
        self.end = len(self.history) if self.digest else wanted.end

    def result(self) -> SummaryResult:
        wanted = self.wanted
        summary = self.summary if self.summary is not wanted.previous else None
        return SummaryResult(
            summary=summary,
            cut=self.history.boundary(wanted.end),
            economy=wanted.economy,
            reason=wanted.reason,
            multi_user=wanted.multi_user,
        )

    def write(self) -> Generator[Request, Reply, None]:
        if request := self.wanted.request:
            try:
                request = self._with_instruction(request)
                self._accept((yield request), request.max_output, len(self.history), self.wanted.budget)
                return
            except Exception as error:
                if (verdict := classify(error)).kind == "rate_limit":
                    raise  # another call now would only take the agent's quota
                self.window = min(self.window, verdict.limit or self.window)
        yield from self._in_parts()

    def _with_instruction(self, request: Request) -> Request:
        wanted = self.wanted
        digest = shorten_to_tokens(self.digest, wanted.budget)
        request = prompts.followed_by(request, prompts.instruction(wanted.budget, wanted.instructions, digest))
        free = wanted.free and max(wanted.free - estimate(prompts.digest_block(digest)), wanted.free // 2)
        return replace(request, max_output=self._max_output(free))

    def _max_output(self, free: int | None) -> int | None:
        """The agent's allowance may be too small for a summary, or too large for the window."""
        if not (allowance := self.wanted.allowance):
            return None
        needed = max(allowance, self.wanted.budget)
        needed = min(needed, free or needed)
        return None if needed == allowance else needed

    def _in_parts(self) -> Generator[Request, Reply, None]:
        wanted, start, shrinks = self.wanted, self.wanted.start, 0
        for parts_left in range(_MOST_PARTS, 0, -1):
            budget = min(wanted.budget, self.window // 5)
            previous = shorten_to_tokens(self.summary.text, budget) if self.summary else ""
            room = min(self.window * 7 // 10, _LARGEST_PART) - estimate(previous) - prompts.INSTRUCTION_TOKENS
            digest = shorten_to_tokens(self.digest, budget)
            room -= estimate(prompts.digest_block(digest))
            transcript, end = self._part(start, max(room, self.window // 8), parts_left)
            digest = digest if end >= self.end else ""  # an earlier part would seem to be newer than the digest
            text = encodable(prompts.flat_request(previous, transcript, budget, wanted.instructions, digest))
            max_output = self._max_output(self.window // 4 if self.output_counts else None)
            try:
                reply = yield Request([OURS], [Message("user", text)], max_output=max_output, aside=True, bare=True)
            except Exception as error:
                verdict, shrinks = classify(error), shrinks + 1
                if verdict.kind not in ABOUT_SIZE or shrinks > _MOST_SHRINKS:
                    raise
                self._learn(verdict, estimate(text))
                continue
            self._accept(reply, max_output, end, budget)
            if (start := end) >= self.end:
                return
            self.on_part(self.result())
        raise Unusable("the history needs more calls than one compaction may make")

    def _learn(self, verdict: Verdict, refused: int) -> None:
        """Make the next part smaller than the one that was refused, unless the allowance may have been the cause."""
        blames_allowance = verdict.kind == "output_budget" and self.wanted.allowance and not self.output_counts
        self.output_counts |= bool(blames_allowance)
        if verdict.limit and verdict.limit < self.window:
            self.window = verdict.limit
        elif not blames_allowance:
            self.window = min(self.window // 2, refused)

    def _part(self, start: int, room: int, parts_left: int) -> tuple[str, int]:
        """The next stretch of messages as text, each cut only as far as it takes to read them all."""
        history, end = self.history, self.end
        # A result's start and end say what it was; words are kept whole if they can be.
        longest = {"tool": max(room // 12, 60), "other": room}
        refs = range(start, end)

        def size(ref: int) -> int:
            return min(history.tokens[ref], longest["tool" if history.messages[ref].role == "tool" else "other"])

        while sum(map(size, refs)) > room * max(1, parts_left // 2) and longest["other"] > 60:
            shrinking = "tool" if longest["tool"] > 60 else "other"
            longest[shrinking] = max(longest[shrinking] // 2, 60)
        entries: list[str] = []
        for ref in refs:
            message = history.messages[ref]
            entry = prompts.transcript_entry(_label(message), shorten_to_tokens(_flat_text(message), size(ref) + 20))
            room -= estimate(entry) + 2
            if room < 0 and entries:
                return "\n".join(entries), ref
            entries.append(entry)
        return "\n".join(entries), end

    def _accept(self, reply: Reply, max_output: int | None, end: int, budget: int) -> None:
        answer = usable_text(reply, max_output or self.wanted.allowance, prompts.word_limit(budget))
        text, quoted = prompts.split_quotes(answer)
        size, previous = estimate(text), estimate(self.summary.text) if self.summary else 0
        if not any(character.isalpha() for character in text):
            raise Unusable("the summary was empty")
        if self.wanted.folds and size >= previous + sum(self.history.tokens[self.wanted.start : end]) > previous:
            raise Unusable("the summary was no smaller than what it would replace")
        if size < min(previous, self.wanted.budget) // 5 and previous > 100:
            raise Unusable("the summary would have lost most of the previous one")
        covered = self.history.messages[:end]
        text = mark_unverified(shorten_to_tokens(text, self.wanted.budget), covered, self.wanted.system)
        self.summary = Summary(self.history.anchor(self.history.boundary(end)), text, self._rules(quoted, end))

    def _rules(self, quoted: list[str], end: int) -> tuple[quotes.Quote, ...]:
        history, found = self.history, set(self.summary.quotes if self.summary else ())
        requests = [ref for ref in reversed(history.requests) if ref < end]
        for quote in list(dict.fromkeys(quoted))[:_MOST_QUOTES]:
            for ref in requests:
                if span := locate_quote(quote, history.messages[ref].text):
                    found.add(quotes.to_store(history, ref, span))
                    break
        return tuple(sorted(found)[-_MOST_QUOTES:])


def _label(message: Message) -> str:
    if message.role == "tool":
        return "Tool error" if message.failed else "Tool result"
    if message.injected:
        return "Framework note"
    return f"{message.role.capitalize()} {message.speaker!r}" if message.speaker else message.role.capitalize()


def _flat_text(message: Message) -> str:
    calls = (f"calls {c.name} {json.dumps(c.arguments, ensure_ascii=False, default=str)}" for c in message.calls)
    return "\n".join(filter(None, [message.text, *calls, *(f"({item.kind})" for item in message.media)]))
