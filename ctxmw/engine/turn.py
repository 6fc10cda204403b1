"""One model call from start to end, as a generator that yields the requests it wants made.

A `Request` is answered with a `Reply`, and a `Brief` with the `Outcome` of `summarise`.
"""

from collections.abc import Generator
from typing import Any

from msgspec.structs import replace

from ctxmw.engine import accounts, cap, compact, economy, recover
from ctxmw.engine.budget import Thrift
from ctxmw.engine.draft import Draft
from ctxmw.engine.effects import Delivered, Reply, Request
from ctxmw.engine.options import Economy
from ctxmw.engine.plan import Sent
from ctxmw.engine.prune import prune, survey
from ctxmw.engine.refusal import classify
from ctxmw.engine.summarise import Brief, Outcome
from ctxmw.engine.view import View

_MOST_ATTEMPTS = 9
_SMALLEST_CACHED = 1_024
_NO_ROOM = "the request would not fit otherwise"


class Turn:
    def __init__(self, draft: Draft, *, summary_pending: bool = False) -> None:
        self.draft, self.summary_pending = draft, summary_pending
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
        # A process that ends with each turn never sees a background summary come back.
        if self._wanted and (not options.background or draft.plan.backoff.unclaimed >= 2):
            yield from self._summarise_now(self._wanted, "the history had grown long")
        yield from self._make_room()

    def send(self) -> Generator[Request | Brief, Any, Reply]:
        """Make the call. After a refusal only the call is repeated, each time smaller, so no tool runs twice."""
        draft, attempt = self.draft, 0
        before_refusal = draft.plan
        while True:
            self._request = request = self.request()
            view = draft.view
            try:
                reply: Reply = yield request
            except Delivered as stopped:
                raise stopped.args[0] from stopped.args[0].__cause__
            except Exception as error:
                attempt += 1
                if attempt < _MOST_ATTEMPTS and recover.mend_form(draft, request, error):
                    continue
                if not recover.is_about_size(error):
                    raise
                verdict = classify(error)
                recover.learn_size(draft, verdict, attempt - 1)
                yield from self._make_room()
                if attempt < _MOST_ATTEMPTS and self._shrank(view, request):
                    continue
                failure = recover.cannot_fit(draft, verdict)
                draft.restore(before_refusal)  # nothing that was tried worked, so none of it is kept
                raise failure from error
            if reply.delivered:
                return reply
            self._learned = True
            if not recover.learn_from_reply(draft, reply) or (attempt := attempt + 1) >= _MOST_ATTEMPTS:
                return reply
            yield from self._make_room()
            if not self._shrank(view, request):
                return reply
            totals = accounts.spend(draft.plan.totals, draft.setting.facts.prices, reply.usage)
            draft.plan, self._learned = replace(draft.plan, totals=totals), False

    def settle(self, reply: Reply) -> Brief | None:
        """Record the finished call. Returns the summary to start in the background, now that its prompt is cached."""
        draft, setting = self.draft, self.draft.setting
        if not self._learned:
            recover.learn_from_reply(draft, reply)
        last = draft.plan.sent
        sent = Sent(
            draft.history.anchor(draft.history.end),
            setting.now,
            setting.model,
            setting.frame,
            max(self._request.breakpoints, default=0),
            last.frame_changes,
            last.rewrites,
        )
        draft.plan = replace(draft.plan, sent=sent, totals=accounts.after_call(draft, reply.usage))
        return self._brief(self._wanted, len(draft.history)) if self._wanted and self._may_summarise() else None

    def request(self) -> Request:
        draft = self.draft
        view = draft.view
        return Request(view.refs, view.messages, draft.offers_recall, recover.max_output(draft), self._breakpoints())

    def _make_room(self) -> Generator[Brief, Outcome, None]:
        """Shrink the view until it fits, by the gentlest means first."""
        draft, options = self.draft, self.draft.options
        if draft.fits:
            return
        if options.cap:
            cap.cap_new_results(draft)
        if options.prune and not draft.fits:
            prune(draft, survey(draft, Thrift.of("off", draft.space)), _NO_ROOM)
        if not draft.fits and self._may_summarise() and compact.frees_enough(draft):
            yield from self._summarise_now("off", _NO_ROOM)
        if options.prune and not draft.fits:
            batch = survey(draft, Thrift.of("off", 0))
            if not options.compact or draft.view.tokens - batch.freed <= draft.space * 0.8:
                prune(draft, batch, _NO_ROOM)
        if options.compact:
            # While a summary is on its way, fold no more than it takes to go on without waiting.
            tails = (2, 5, 0) if self.summary_pending else (5, 0)
            for share, shrink in [*((share, 1) for share in tails), (0, 3)]:
                if not draft.fits:
                    self._fold_unsummarised(draft.space // share if share else 0, shrink)
        if options.prune and not draft.fits:
            prune(draft, survey(draft, Thrift.of("off", 0)), _NO_ROOM)
        if options.cap and not draft.fits:
            cap.squeeze(draft)

    def _fold_unsummarised(self, tail: int, shrink: int) -> None:
        draft = self.draft
        plan, view, events = draft.plan, draft.view, len(draft.events)
        cut = compact.cut_keeping(draft, tail)
        alone_too_large = draft.options.cap and sum(view.sizes[view.refs.index(cut) :] if cut else []) > draft.space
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
        draft = self.draft
        brief = compact.brief(draft, compact.usual_cut(draft, setting), cached, setting)
        if brief.request and draft.setting.adds_breakpoints and not draft.lesson.refuses_breakpoints:
            marks = (0, min(draft.plan.sent.breakpoint, len(brief.request.messages)))
            return replace(brief, request=replace(brief.request, breakpoints=marks))
        return brief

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

    def _shrank(self, view: View, request: Request) -> bool:
        """Whether the next request has fewer tokens, fewer media or a lower allowance than the last one."""
        draft, allowance = self.draft, self.draft.setting.max_output or 0
        return (
            draft.view.tokens < view.tokens
            or sum(len(m.media) for m in draft.view.messages) < sum(len(m.media) for m in view.messages)
            or (recover.max_output(draft) or allowance) < (request.max_output or allowance)
        )
