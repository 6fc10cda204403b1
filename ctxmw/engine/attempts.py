"""Send a prepared request, and after an error change it and send it again. Only the call repeats, so no tool does.

After an overflow, `recover` corrects the limit and `pipeline.make_room` shrinks the view. After an error about the
request's form, `mend` puts that right. After any other rejection, `withhold` takes out our optional changes, once.
"""

from collections.abc import Generator
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ctxmw.engine import costs, placeholders, prompt_cache
from ctxmw.engine.effects import ContextOverflowError, Delivered, Reply, Request
from ctxmw.engine.pipeline import make_room
from ctxmw.engine.plan import Extra, Plan
from ctxmw.engine.provider_errors.classify import ABOUT_SIZE, Verdict, classify
from ctxmw.engine.provider_errors.retryable import is_bad_reply, objects_to_request
from ctxmw.engine.recovery import mend, recover, withhold
from ctxmw.engine.stages import defer
from ctxmw.engine.state import Edit, State
from ctxmw.engine.summary.notes import NotesRequest
from ctxmw.engine.summary.summarise import SummaryRequest
from ctxmw.engine.view import View

_MOST_RETRIES = 8
"""Enough to halve an unknown limit from 2,000,000 tokens to 8,000."""

Asked = Request | SummaryRequest | NotesRequest


class Attempt(Struct, frozen=True):
    """A request as it was sent."""

    request: Request
    view: View
    extras: tuple[Extra, ...]
    """Its optional changes."""


class _Fallback(NamedTuple):
    error: Exception
    removed: tuple[Extra, ...]


class Attempts:
    """Sends the request of one model call until the provider answers it, or no further change could help."""

    last: Attempt

    def __init__(self, state: State) -> None:
        self._state, self._retries = state, 0

    def send(self) -> Generator[Asked, Any, Reply]:
        state = self._state
        self._prepared, self._limit = state.context.plan, state.context.limit
        """The plan before the first attempt, and the limit that the errors so far suggest."""
        self._unmended: Plan | None = None
        """The plan before an error about the request's form changed it. The change lasts only if the call passes."""
        self._fallback: _Fallback | None = None
        while True:
            self.last = self._next_attempt()
            try:
                reply: Reply = yield self.last.request
            except Delivered as stopped:
                raise stopped.args[0] from stopped.args[0].__cause__
            except Exception as error:
                yield from self._recover_from(error)
            else:
                if self._fallback and self._unmended:
                    state.apply(withhold.report(self._fallback.removed))
                self._unmended = None
                if reply.delivered or (yield from self.accepts(reply)):
                    return reply
            self._retries += 1

    def accepts(self, reply: Reply) -> Generator[Asked, Any, bool]:
        """False if the reply shows that the call went wrong. It is then billed, and the state is ready for another."""
        state = self._state
        state.context, has_overflowed = recover.learn_from_reply(state.context, reply)
        if has_overflowed and (yield from self._shrinks()):
            state.apply(costs.extra_call(state.context, reply.usage))
            return False
        if has_overflowed and recover.filled_the_window(state.context, reply) and not (reply.text or reply.calls):
            state.apply(costs.extra_call(state.context, reply.usage))
            raise self._give_up(state.context.limit)
        if not (marks := placeholders.to_discard(state.context, reply)):
            return True
        state.apply(costs.extra_call(state.context, reply.usage))
        edit, may_ask_again = placeholders.after_discarded_reply(state.context, marks)
        state.apply(edit)
        if not may_ask_again:
            raise placeholders.PlaceholderError
        yield from make_room(state)
        return False

    def _next_attempt(self) -> Attempt:
        state, before = self._state, self._state.context
        sent, offers_recall = before.plan.sent, before.offers_recall
        if sent.preamble and sent.offered_recall != offers_recall and before.binds_thinking:
            state.apply(Edit(drops_thinking=True))  # it is bound to the tools too
        context, view = state.context, state.context.view
        max_output = recover.max_output(context)
        request = Request(view.refs, view.messages, offers_recall, max_output, offer_memory=context.offers_memory)
        request = prompt_cache.with_caching(context, replace(request, toolset=context.toolset))
        extras = withhold.extras_in(context, request)
        return Attempt(replace(request, has_fallback=True) if extras and not self._fallback else request, view, extras)

    def _recover_from(self, error: Exception) -> Generator[Asked, Any, None]:
        """Change the state so that the call is worth repeating, or else raise."""
        state, before, verdict = self._state, self._state.context, classify(error)
        if self._retries < _MOST_RETRIES and self._mends(error, verdict):
            self._unmended = self._unmended or before.plan
            return
        if verdict.kind not in ABOUT_SIZE:
            if self._unmended:
                state.apply(Edit(plan=replace(self._unmended, totals=before.plan.totals)))
            if self._fallback and verdict.kind == "thinking_binding":
                raise self._fallback.error  # the retry's own doing, which the caller would not have met
            raise error
        self._limit = verdict.limit or min(self._limit, before.size)
        state.apply(
            recover.learn_message_limit(before, error)
            or recover.learn_size(before, self.last.request, verdict, self._retries)
        )
        if not (yield from self._shrinks()):
            raise self._give_up(self._limit) from error

    def _mends(self, error: Exception, verdict: Verdict) -> bool:
        """Answer an error that is not about size: by what it says, or else by leaving out all that is optional."""
        context = self._state.context
        # If reasoning has only just been left out, a complaint about reasoning most likely asks for it back.
        is_newly_omitted = "omission" in self.last.extras and "omission" not in context.plan.sent.extras
        if verdict.kind == "thinking_binding" and is_newly_omitted and not self._retries and self._falls_back(error):
            return True
        if edit := mend.mend_form(context, error) or defer.learn_tool_cap(context, error):
            self._state.apply(edit)
            if self._fallback:
                self._state.apply(withhold.acquit(self._state.context, self._fallback.removed))
            return True
        return verdict.kind not in ABOUT_SIZE and self._falls_back(error)

    def _falls_back(self, error: Exception) -> bool:
        if self._fallback or not objects_to_request(error):
            return False
        edit, removed = withhold.without_extras(self._state.context, self.last.extras, is_chance=is_bad_reply(error))
        if removed:
            self._state.apply(edit)
            self._state.apply(defer.defer_tools(self._state.context))
            self._fallback = _Fallback(error, removed)
        return bool(removed)

    def _shrinks(self) -> Generator[Asked, Any, bool]:
        """Make room. True if the next request has fewer tokens, messages or media than the last, or less output."""
        if self._retries >= _MOST_RETRIES:
            return False
        fixed = self._state.context.fixed
        self._state.apply(defer.defer_tools(self._state.context))
        yield from make_room(self._state, was_rejected=True)
        context, last = self._state.context, self.last
        view, asked = context.view, context.config.max_output or 0
        has_less_output = (recover.max_output(context) or asked) < (last.request.max_output or asked)
        return (
            view.tokens < last.view.tokens
            or context.fixed < fixed
            or len(view.refs) < len(last.view.refs)
            or sum(len(m.media) for m in view.messages) < sum(len(m.media) for m in last.view.messages)
            or (context.size < context.limit and has_less_output)
        )

    def _give_up(self, limit: int) -> ContextOverflowError:
        """Nothing that was tried worked, so none of it is kept but the bill."""
        context, before = self._state.context, self._prepared
        totals = replace(context.plan.totals, compactions=before.totals.compactions)
        self._state.apply(Edit(plan=replace(before, totals=totals)))
        return recover.cannot_fit(context, limit)
