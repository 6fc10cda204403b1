"""One model call from start to end, as a generator that yields the requests it wants made.

A `Request` is answered with a `Reply`, and a `Brief` with the `Outcome` of `summarise`.
"""

from collections.abc import Generator
from itertools import count
from typing import Any

from msgspec.structs import replace

from ctxmw.engine import accounts, cap, compact, economy, prompts, recover
from ctxmw.engine.budget import Thrift
from ctxmw.engine.draft import Draft
from ctxmw.engine.effects import ContextOverflowError, Delivered, Reply, Request
from ctxmw.engine.options import SMALLEST_LIMIT, Economy
from ctxmw.engine.plan import Plan, Sent
from ctxmw.engine.prune import prune, survey
from ctxmw.engine.refusal import classify
from ctxmw.engine.steps import unread_from
from ctxmw.engine.summarise import Brief, Outcome
from ctxmw.engine.view import View

_MOST_ATTEMPTS = 9
_SMALLEST_CACHED = 1_024
_MOST_OVERESTIMATE = 1.5
_LARGEST_WINDOW = 2_000_000


class Turn:
    def __init__(self, draft: Draft, *, summary_pending: bool = False, loses_background: bool = False) -> None:
        self.draft, self.summary_pending = draft, summary_pending
        # A process that ends with each turn never sees a background summary come back, and nor does such an event loop.
        self._inline = not draft.options.background or loses_background or draft.plan.backoff.unclaimed >= 2
        self._wanted: Economy | None = None
        self._request = Request((), ())
        self._learned = False

    def prepare(self) -> Generator[Brief, Outcome, None]:
        """Run the stages: cap, prune, compact."""
        draft, options = self.draft, self.draft.options
        self._follow_frame()
        if (pins := (*options.pinned, *draft.plan.pins)) != draft.plan.edits.pins:
            draft.edit(None, "", pins=pins)
        if options.cap:
            cap.cap_new_results(draft)
        may_summarise = self._may_summarise()
        thrifty = options.prune and draft.saves_money
        if thrifty and economy.save_money(draft, summary_pending=self.summary_pending, may_summarise=may_summarise):
            self._wanted = options.economy
        if economy.relieve_pressure(draft) and may_summarise:
            self._wanted = self._wanted or "off"
        elif may_summarise and not self._wanted and compact.lacks_summary(draft):
            self._wanted = "off"
        if self._wanted and self._inline:
            yield from self._summarise_now(self._wanted, "the history had grown long")
        yield from self._make_room(refused=False)

    def send(self) -> Generator[Request | Brief, Any, Reply]:
        """Make the call. After a refusal only the call is repeated, each time smaller, so no tool runs twice."""
        draft = self.draft
        before, limit = draft.plan, draft.limit
        for attempt in count():
            self._request = request = self.request()
            view, may_retry = draft.view, attempt + 1 < _MOST_ATTEMPTS
            try:
                reply: Reply = yield request
            except Delivered as stopped:
                raise stopped.args[0] from stopped.args[0].__cause__
            except Exception as error:
                if may_retry and recover.mend_form(draft, request, error):
                    continue
                if not recover.is_about_size(error):
                    raise
                verdict = classify(error)
                limit = verdict.limit or min(limit, draft.size)
                recover.learn_size(draft, request, verdict, attempt)
                if may_retry and (yield from self._shrink(view, request)):
                    continue
                raise self._give_up(before, limit) from error
            self._learned = not reply.delivered
            if reply.delivered or not recover.learn_from_reply(draft, reply):
                break
            if not (may_retry and (yield from self._shrink(view, request))):
                if reply.text or reply.calls_tools or not recover.filled_the_window(draft, reply):
                    break
                raise self._give_up(before, draft.limit)
            totals = accounts.spend(draft.plan.totals, draft.setting.facts.prices, reply.usage)
            draft.plan = replace(draft.plan, totals=totals)
        return reply

    def settle(self, reply: Reply) -> Brief | None:
        """Record the finished call. Returns the summary to start in the background, now that its prompt is cached."""
        draft, setting = self.draft, self.draft.setting
        if not self._learned:
            recover.learn_from_reply(draft, reply)
        if (lesson := draft.lesson).limit and not lesson.stated and lesson.limit < SMALLEST_LIMIT:
            draft.learn(replace(lesson, limit=None))  # no window is that small: one message was undercounted
        last = draft.plan.sent
        sent = Sent(
            draft.history.anchor(draft.history.end),
            setting.now,
            setting.model,
            setting.frame,
            max(self._request.breakpoints, default=0),
            last.frame_changes,
            last.rewrites,
            self._request.offer_recall,
        )
        draft.plan = replace(draft.plan, sent=sent, totals=accounts.after_call(draft, reply.usage))
        return self._brief(self._wanted, len(draft.history)) if self._wanted and self._may_summarise() else None

    def request(self) -> Request:
        draft, sent = self.draft, self.draft.plan.sent
        tools_changed = sent.frame and sent.offered_recall != draft.offers_recall
        if tools_changed and draft.setting.facts.binds_thinking:
            draft.drop_thinking()
        view = draft.view
        return Request(view.refs, view.messages, draft.offers_recall, recover.max_output(draft), self._breakpoints())

    def _make_room(self, *, refused: bool) -> Generator[Brief, Outcome, None]:
        """Shrink the view until it fits, by the gentlest means first."""
        draft, options = self.draft, self.draft.options
        if draft.fits:
            return
        if options.cap:
            cap.cap_new_results(draft)
        if options.prune and not draft.fits:
            prune(draft, survey(draft, Thrift.of("off", draft.space)), cap.NO_ROOM)
        if not draft.fits and self._may_summarise() and compact.frees_enough(draft):
            yield from self._summarise_now("off", cap.NO_ROOM)
        if options.prune and not draft.fits:
            batch = survey(draft, Thrift.of("off", 0))
            if not options.compact or draft.view.tokens - batch.freed <= draft.space * 0.8:
                prune(draft, batch, cap.NO_ROOM)
        if options.compact:
            # While a summary is on its way, fold no more than it takes to go on without waiting.
            tails = (2, 5, 0) if self.summary_pending else (5, 0)
            for share, shrink in [*((share, 1) for share in tails), (0, 3)]:
                if not draft.fits:
                    self._fold_unsummarised(draft.space // share if share else 0, shrink)
        if options.prune and not draft.fits:
            prune(draft, survey(draft, Thrift.of("off", 0)), cap.NO_ROOM)
        if options.cap and not draft.fits and (refused or not self._may_pass_whole()):
            cap.squeeze(draft)

    def _may_pass_whole(self) -> bool:
        """Whether only our margins, or our guesses, stand against a large new message of the user's.

        A refusal costs one round trip. An answer to part of a document is wrong, and the user is never told.
        """
        draft, setting, view = self.draft, self.draft.setting, self.draft.view
        unread = range(unread_from(view), len(view.refs))
        if sum(view.sizes[p] for p in unread if view.refs[p] in draft.history.requests[-1:]) <= draft.space // 2:
            return False
        if setting.context_limit or draft.lesson.limit or (setting.facts.limit and not setting.facts.hosted):
            return draft.size <= draft.limit
        return draft.size <= (draft.limit * _MOST_OVERESTIMATE if setting.facts.limit else _LARGEST_WINDOW)

    def _fold_unsummarised(self, tail: int, shrink: int) -> None:
        draft = self.draft
        plan, view, events = draft.plan, draft.view, len(draft.events)
        cut = compact.cut_keeping(draft, tail)
        alone_too_large = draft.options.cap and sum(view.sizes[view.position_of(cut) :] if cut else []) > draft.space
        if (cut > view.cut or (plan.edits.fold and shrink > 1)) and not (alone_too_large and shrink > 1):
            compact.fold(draft, cut, "folded without a summary, so that the request fits", shrink=shrink)
            if draft.view.tokens >= view.tokens:
                draft.plan, draft.view = plan, view
                del draft.events[events:]

    def _summarise_now(self, setting: Economy, reason: str) -> Generator[Brief, Outcome, None]:
        self._wanted = None
        outcome = yield self._brief(setting, self.draft.seen)
        compact.adopt(self.draft, outcome, reason)

    def _brief(self, setting: Economy, cached: int) -> Brief:
        return for_provider(
            self.draft, compact.brief(self.draft, compact.usual_cut(self.draft, setting), cached, setting)
        )

    def _may_summarise(self) -> bool:
        plan = self.draft.plan
        return self.draft.options.compact and not self.summary_pending and plan.totals.calls >= plan.backoff.until

    def _follow_frame(self) -> None:
        """A new system prompt or tool list spoils all thinking, and so does a history rewritten upstream."""
        draft = self.draft
        sent = draft.plan.sent
        changed = sent.frame not in ("", draft.setting.frame) and sent.model == draft.setting.model
        if changed:
            draft.plan = replace(draft.plan, sent=replace(sent, frame_changes=sent.frame_changes + 1))
        if (changed or draft.lost_edits) and draft.setting.facts.binds_thinking:
            draft.drop_thinking()

    def _breakpoints(self) -> tuple[int, ...]:
        """Mark the system prompt, and the end of what the next edit will leave alone."""
        draft = self.draft
        if not draft.setting.adds_breakpoints or draft.lesson.refuses_breakpoints:
            return ()
        # A prompt that is never sent again would pay for a write and get nothing back.
        if not (draft.extends or draft.plan.totals.cached) or draft.size < _SMALLEST_CACHED:
            return ()
        view, earlier = draft.view, draft.plan.sent.breakpoint
        frontier = draft.history.ref(draft.plan.edits.cleared)
        settled = next((position for position, ref in enumerate(view.refs) if ref >= frontier), 0) if frontier else 0
        still_cached = earlier if view is not draft.unedited and earlier <= view.shared_with(draft.unedited) else 0
        return tuple(sorted({0, min(still_cached, settled), settled}))

    def _give_up(self, before: Plan, limit: int) -> ContextOverflowError:
        """Nothing that was tried worked, so none of it is kept but the bill."""
        draft = self.draft
        error = recover.cannot_fit(draft, limit)
        draft.restore(replace(before, totals=replace(draft.plan.totals, compactions=before.totals.compactions)))
        return error

    def _shrink(self, view: View, request: Request) -> Generator[Brief, Outcome, bool]:
        """Make room. True if the next request has fewer tokens, fewer media or a lower allowance than the last."""
        yield from self._make_room(refused=True)
        draft, allowance = self.draft, self.draft.setting.max_output or 0
        lowered = (recover.max_output(draft) or allowance) < (request.max_output or allowance)
        return (
            draft.view.tokens < view.tokens
            or sum(len(m.media) for m in draft.view.messages) < sum(len(m.media) for m in view.messages)
            or (draft.size < draft.limit and lowered)
        )


def for_provider(draft: Draft, brief: Brief) -> Brief:
    """Add what the provider needs of a summary's calls: breakpoints, and an allowance that it will take."""
    setting, lesson, request = draft.setting, draft.lesson, brief.request
    if request and setting.adds_breakpoints and not lesson.refuses_breakpoints:
        request = replace(request, breakpoints=(0, min(draft.plan.sent.breakpoint, len(request.messages))))
    free = max(draft.limit - draft.size - draft.limit // 30 - prompts.INSTRUCTION_TOKENS, draft.limit // 16)
    allowance = None if setting.summary_limit else setting.max_output
    return replace(brief, request=request, allowance=allowance, free=free if lesson.output_counts else None)
