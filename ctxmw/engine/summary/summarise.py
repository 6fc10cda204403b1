"""Get a summary from the model: from its cached prompt if possible, else from a flat transcript in parts.

This works on a snapshot, so it can run in the background while the conversation goes on.
"""

import json
from collections.abc import Callable, Generator

from msgspec import Struct
from msgspec.structs import replace

from ctxmw.engine.budget import Purpose
from ctxmw.engine.detect.rules.locate import locate_quote
from ctxmw.engine.effects import Reply, Request
from ctxmw.engine.history import History
from ctxmw.engine.message import Message
from ctxmw.engine.places import START, Place
from ctxmw.engine.plan import Summary
from ctxmw.engine.provider_errors.classify import ABOUT_SIZE, Verdict, classify
from ctxmw.engine.summary import prompts, quotes
from ctxmw.engine.summary.replies import Unusable, usable_text
from ctxmw.engine.summary.verify import mark_unverified
from ctxmw.engine.tokens import estimate
from ctxmw.engine.truncation import shorten_to_tokens

_MOST_PARTS = 24
"""Model calls for one summary, which bounds its cost. The messages are cut so as to need about half as many."""
_MOST_SHRINKS = 4
"""How often a part is made smaller after the provider found it too large."""
_MOST_QUOTES = 300
"""Quoted rules that a plan keeps, the latest if there are more. This bounds the size of the stored plan."""

# A part's request, as divisors and shares of the summariser's window.
_PART_PERCENT, _LARGEST_PART = 70, 150_000
"""The prompt's share, and its cap in tokens. The rest is for the reply, and for error in the estimate."""
_SUMMARY_DIVISOR = 5
"""The summary so far, which each part's prompt repeats."""
_SMALLEST_PART_DIVISOR = 8
"""The least that the transcript gets, so that each call makes progress."""

_RESULT_DIVISOR = 12
"""A tool result takes at most this fraction of a part: its start and end say what it was."""
_SHORTEST_ENTRY = 60
"""Tokens below which no message of a transcript is cut."""
_ENTRY_SLACK = 20
"""Tokens beyond a message's own size, for the wording of its calls and media."""
_COLLAPSE_DIVISOR, _SHORT_SUMMARY = 5, 100
"""A summary this many times shorter than the last is refused, unless the last had at most `_SHORT_SUMMARY` tokens."""


class SummaryRequest(Struct, frozen=True, kw_only=True):
    """All that is needed to write a summary, as a snapshot."""

    history: History
    """The history as far as `request` shows it, or else up to `end` or the digest's end."""
    start: int
    """How many messages `previous` covers."""
    end: int
    """How many messages the new summary must cover."""
    previous: Summary | None
    request: Request | None
    """The agent's last request, if it shows all that must be covered and leaves room for an answer."""
    window: int
    """The window of the model that would read a flat transcript."""
    budget: int
    """The most tokens that the summary may have."""
    instructions: str
    """What the application adds to the task."""
    system: str
    purpose: Purpose = "room"
    reason: str = ""
    """Why it is wanted, for the event of its checkpoint."""
    multi_user: bool = False
    """Several users have taken part, so no private note from memory is in view."""
    compacts: bool = True
    """False for a digest, which replaces nothing and so need not be smaller than what it covers."""
    allowance: int | None = None
    """The output allowance of the agent's own calls, if they give one."""
    digest: str = ""
    """The application's latest digest, which the summary must keep. `history` must reach as far as it does."""


class SummaryResult(Struct, frozen=True, kw_only=True):
    """The summary or the `problem` that prevented it, with what the request said of its purpose."""

    summary: Summary | None = None
    """It may cover only the first parts, if a later one failed."""
    problem: str = ""
    cut: Place = START
    """The place up to which it was meant to compact."""
    purpose: Purpose = "room"
    reason: str = ""
    multi_user: bool = False
    in_background: bool = False
    cause: Exception | None = None


def summarise(
    job: SummaryRequest, on_part: Callable[[SummaryResult], object] = bool
) -> Generator[Request, Reply, SummaryResult]:
    """Yields each model call and is sent its reply. A failure is returned, never raised.

    `on_part` is told of each part that is done, since the caller may be cancelled before the last.
    """
    writer = _SummaryWriter(job, on_part)
    try:
        yield from writer.write()
    except Exception as error:
        problem = str(error) if isinstance(error, Unusable) else f"the call failed with {type(error).__name__}"
        return replace(writer.result(), problem=problem, cause=error)
    return writer.result()


class _SummaryWriter:
    """The state of one attempt: the summary so far, and what errors have shown of the model's window."""

    def __init__(self, job: SummaryRequest, on_part: Callable[[SummaryResult], object]) -> None:
        self.on_part = on_part
        self.job, self.summary, self.window = job, job.previous, job.window
        self.history = job.history
        self.max_output = job.budget if job.allowance and job.allowance < job.budget else None
        """Set where the agent's own is too small for a summary."""
        self.digest = "" if job.previous and job.digest == job.previous.text else job.digest
        # A summary's prefix hash must cover all that it draws on, or it would outlive the deletion of those messages.
        self.end = len(self.history) if self.digest else job.end

    def result(self) -> SummaryResult:
        job = self.job
        summary = self.summary if self.summary is not job.previous else None
        return SummaryResult(
            summary=summary,
            cut=self.history.boundary(job.end),
            purpose=job.purpose,
            reason=job.reason,
            multi_user=job.multi_user,
        )

    def write(self) -> Generator[Request, Reply, None]:
        """Try the agent's own cached request first, since it costs least, and then a flat transcript."""
        if request := self.job.request:
            try:
                self._accept((yield self._with_instruction(request)), len(self.history), self.job.budget)
                return
            except Exception as error:
                if (verdict := classify(error)).kind == "rate_limit":
                    raise  # another call now would only take the agent's quota
                self.window = min(self.window, verdict.limit or self.window)
        yield from self._in_parts()

    def _with_instruction(self, request: Request) -> Request:
        job = self.job
        digest = shorten_to_tokens(self.digest, job.budget)
        request = prompts.followed_by(request, prompts.instruction(job.budget, job.instructions, digest))
        return replace(request, max_output=self.max_output)

    def _in_parts(self) -> Generator[Request, Reply, None]:
        """Read the transcript a part at a time. Each call updates the summary that the one before wrote."""
        job, start, shrinks = self.job, self.job.start, 0
        for parts_left in range(_MOST_PARTS, 0, -1):
            budget = min(job.budget, self.window // _SUMMARY_DIVISOR)
            previous = shorten_to_tokens(self.summary.text, budget) if self.summary else ""
            digest = shorten_to_tokens(self.digest, budget)
            left = min(self.window * _PART_PERCENT // 100, _LARGEST_PART) - prompts.INSTRUCTION_TOKENS
            left -= estimate(previous) + estimate(prompts.digest_block(digest))
            transcript, end = self._part(start, max(left, self.window // _SMALLEST_PART_DIVISOR), parts_left)
            digest = digest if end >= self.end else ""  # an earlier part would seem to be newer than the digest
            request = prompts.alone(prompts.flat_request(previous, transcript, budget, job.instructions, digest))
            try:
                reply = yield replace(request, max_output=self.max_output)
            except Exception as error:
                verdict, shrinks = classify(error), shrinks + 1
                if verdict.kind not in ABOUT_SIZE or shrinks > _MOST_SHRINKS:
                    raise
                self._shrink(verdict, estimate(request.messages[0].text))
                continue
            self._accept(reply, end, budget)
            if (start := end) >= self.end:
                return
            self.on_part(self.result())
        raise Unusable("the history needs more calls than one compaction may make")

    def _shrink(self, verdict: Verdict, refused: int) -> None:
        """Make the next part smaller than the one that was rejected."""
        if verdict.limit and verdict.limit < self.window:
            self.window = verdict.limit
        else:
            self.window = min(self.window // 2, refused)

    def _part(self, start: int, left: int, parts_left: int) -> tuple[str, int]:
        """The next stretch of messages as text, each cut only as far as it takes to read them all."""
        history, end = self.history, self.end
        # Results are cut first. Dialogue is cut only if that is not enough.
        longest = {"tool": max(left // _RESULT_DIVISOR, _SHORTEST_ENTRY), "other": left}
        refs = range(start, end)

        def size(ref: int) -> int:
            return min(history.tokens[ref], longest["tool" if history.messages[ref].role == "tool" else "other"])

        while sum(map(size, refs)) > left * max(1, parts_left // 2) and longest["other"] > _SHORTEST_ENTRY:
            shrinking = "tool" if longest["tool"] > _SHORTEST_ENTRY else "other"
            longest[shrinking] = max(longest[shrinking] // 2, _SHORTEST_ENTRY)
        entries: list[str] = []
        for ref in refs:
            message = history.messages[ref]
            text = shorten_to_tokens(_flat_text(message), size(ref) + _ENTRY_SLACK)
            entry = prompts.transcript_entry(_label(message), text)
            left -= estimate(entry) + 2
            if left < 0 and entries:
                return "\n".join(entries), ref
            entries.append(entry)
        return "\n".join(entries), end

    def _accept(self, reply: Reply, end: int, budget: int) -> None:
        """Make the reply the summary of the messages before `end`, or raise `Unusable`."""
        answer = usable_text(reply, prompts.word_limit(budget))
        text, quoted = prompts.split_quotes(answer)
        size, previous = estimate(text), estimate(self.summary.text) if self.summary else 0
        if not any(character.isalpha() for character in text):
            raise Unusable("the summary was empty")
        if self.job.compacts and size >= previous + sum(self.history.tokens[self.job.start : end]) > previous:
            raise Unusable("the summary was no smaller than what it would replace")
        if size < min(previous, self.job.budget) // _COLLAPSE_DIVISOR and previous > _SHORT_SUMMARY:
            raise Unusable("the summary would have lost most of the previous one")
        covered = self.history.messages[:end]
        text = mark_unverified(shorten_to_tokens(text, self.job.budget), covered, self.job.system)
        prefix = self.history.prefix_hash(self.history.boundary(end))
        self.summary = Summary(prefix, text, self._locate_quotes(quoted, end))

    def _locate_quotes(self, quoted: list[str], end: int) -> tuple[quotes.StoredQuote, ...]:
        """The earlier summary's quoted rules, and those of `quoted` that the user really wrote."""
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
