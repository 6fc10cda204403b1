"""One model call from start to end, as a generator that yields the requests it wants made.

A `Request` is answered with a `Reply`, a `Brief` with the `Outcome` of `summarise`, and a `NotesRequest` with the
`NotesResult` of `write_notes`.
"""

from collections.abc import Generator
from typing import Any

from msgspec.structs import replace

from ctxmw.engine import accounts, cuts, placeholders, prompt_cache, room
from ctxmw.engine.cache_stats import Observation
from ctxmw.engine.draft import Draft
from ctxmw.engine.effects import ContextOverflowError, Delivered, Reply, Request
from ctxmw.engine.options import SMALLEST_LIMIT, Economy
from ctxmw.engine.plan import Edits, Extra, Plan, Sent
from ctxmw.engine.policy import brake, economy
from ctxmw.engine.policy.economy import Wanted, Writing
from ctxmw.engine.refusals.classify import ABOUT_SIZE, Verdict, classify
from ctxmw.engine.refusals.retryable import objects_to_request
from ctxmw.engine.stages import compact, mend, prune, recover, truncate, withhold
from ctxmw.engine.summary.notes import NotesRequest
from ctxmw.engine.summary.summarise import Brief, Outcome

_MOST_RETRIES = 8
_NO_REQUEST = Request((), ())


class Turn:
    """Use it once: `prepare`, `send`, and `settle` when the reply has ended."""

    observation: Observation
    """What the call showed of the prompt cache. It is set by `settle`."""

    def __init__(self, draft: Draft, *, summary_pending: bool = False, loses_background: bool = False) -> None:
        self.draft, self.summary_pending = draft, summary_pending
        # A process that ends with each turn never sees a background summary come back, and nor does such an event loop.
        self._inline = not draft.options.background or loses_background or draft.plan.backoff.unclaimed >= 2
        self._wanted: Economy | None = None
        """That a summary is wanted, and how thrifty its checkpoint is to be."""
        self._notes_on: tuple[int, ...] = ()
        """The results on which notes are wanted."""
        self._set_aside: Edits | None = None
        self._retries = 0
        self._request, self._view = _NO_REQUEST, draft.view
        """As last sent."""
        self._prepared, self._limit = draft.plan, draft.limit
        """The plan before the first attempt, and the limit that the refusals so far suggest."""
        self._extras: tuple[Extra, ...] = ()
        """The optional changes in the request as last sent."""
        self._unmended: Plan | None = None
        """The plan before a refusal of the request's form changed it. The change lasts only if the call then passes."""
        self._fallback: tuple[Exception, tuple[Extra, ...]] | None = None
        """The refusal that was retried without extras, and which those were."""

    def prepare(self) -> Generator[Brief | NotesRequest, Any, None]:
        """Run the stages: cap, prune, compact."""
        draft, options = self.draft, self.draft.options
        compact.carry_again(draft)
        self._follow_frame()
        if (pins := (*options.pinned, *draft.plan.pins)) != draft.plan.edits.pins:
            draft.edit(None, "", pins=pins)
        raw_json = options.economy == "off" or not options.prune or "economy" in draft.withheld
        if raw_json != draft.plan.edits.raw_json:
            draft.edit(None, "", raw_json=raw_json)
        self._follow_recall()
        room.follow_limit(draft)
        edits = draft.plan.edits
        if edits.earlier and edits.summary and not compact.covers_current_request(draft.history, edits.summary):
            draft.edit(None, "", earlier=None)
        placeholders.after_stream(draft)
        if draft.saves_money:
            brake.note_rereads(draft)
        if options.cap:
            truncate.cap_new_results(draft)
        if draft.saves_money and (draft.cold or not self.summary_pending):
            self._want(economy.save_money(draft, self._writing()), options.economy)
        if "economy" not in draft.withheld:  # or else nothing goes until the request would not fit
            self._want(economy.relieve_pressure(draft), "off")
        self._want(Wanted(summary=compact.lacks_summary(draft)), "off")
        if self._wanted and self._inline:
            yield from self._summarise_now(self._wanted, "the history had grown long")
        elif self._notes_on and self._inline:
            prune.adopt_notes(draft, (yield self._ask_for_notes(draft.cached)))
            if draft.saves_money:
                economy.prune_if_due(draft)
        yield from self._make_room(refused=False)

    def send(self) -> Generator[Request | Brief, Any, Reply]:
        """Make the call. After a refusal only the call is repeated, so no tool runs twice."""
        draft = self.draft
        self._unmended = self._fallback = None
        self._prepared, self._limit = draft.plan, draft.limit
        while True:
            self._request, self._view = self._next_request(), draft.view
            try:
                reply: Reply = yield self._request
            except Delivered as stopped:
                raise stopped.args[0] from stopped.args[0].__cause__
            except Exception as error:
                yield from self._recover_from(error)
            else:
                if self._fallback and self._unmended:
                    withhold.report(draft, self._fallback[1])
                self._unmended = None
                if reply.delivered or (yield from self._accepts(reply)):
                    return reply
                accounts.add_extra_call(draft, draft.setting.facts.prices, reply.usage)
            self._retries += 1

    def settle(self, reply: Reply) -> Brief | NotesRequest | None:
        """Record the finished call. Returns what to write in the background, now that its prompt is cached."""
        draft, setting = self.draft, self.draft.setting
        if reply.delivered:
            recover.learn_from_reply(draft, reply)
        if (lesson := draft.lesson).limit and not lesson.stated and lesson.limit < SMALLEST_LIMIT:
            draft.learn(replace(lesson, limit=None))  # no window is that small: one message was undercounted
            draft.plan = replace(draft.plan, edits=replace(draft.plan.edits, limit=draft.limit))
        self.observation = prompt_cache.record(draft, self._request, reply.usage)
        sent = Sent(
            anchor=draft.history.anchor(draft.history.end),
            opening=draft.history.anchor(min(draft.history.end, 2)),
            at=setting.now,
            model=setting.model,
            frame=setting.frame,
            size=draft.size,
            breakpoint=max(self._request.breakpoints, default=0),
            frame_changes=draft.plan.sent.frame_changes,
            rewrites=draft.plan.sent.rewrites,
            offered_recall=self._request.offer_recall,
            extras=self._extras,
        )
        withhold.count_call(draft)
        draft.plan = replace(draft.plan, sent=sent, totals=accounts.after_call(draft, reply.usage))
        if self._set_aside and self._set_aside.summary == draft.plan.edits.summary:
            draft.plan = replace(draft.plan, edits=self._set_aside)
            return None
        if draft.saves_money and not (reply.calls or self._wanted or self._inline):
            self._want(economy.before_pause(draft, self._writing()), draft.options.economy)
        if self._wanted and self._may_summarise():
            return self._brief(self._wanted, len(draft.history))
        if self._notes_on and not self._inline and economy.notes_may_be_read(draft, answered=not reply.calls):
            return self._ask_for_notes(len(draft.history))
        return None

    def _want(self, wanted: Wanted, setting: Economy) -> None:
        if wanted.summary and self._may_summarise():
            self._wanted = self._wanted or setting
        if wanted.notes_on and self._writing().notes:
            self._notes_on = wanted.notes_on

    def _writing(self) -> Writing:
        draft, plan = self.draft, self.draft.plan
        notes = not self.summary_pending and plan.totals.calls >= plan.notes_backoff.until
        # A cold call warms the cache for what follows it, unless caching is opt-in and was not asked for.
        stays_cold = not prompt_cache.will_hold(draft, is_recorded=self._request is not _NO_REQUEST)
        from_cache = not (stays_cold or (draft.cold and self._inline))
        return Writing(notes, self._may_summarise(), from_cache, at_once=self._inline)

    def _ask_for_notes(self, cached: int) -> NotesRequest:
        return prune.ask_for_notes(self.draft, self._notes_on, cached if self._writing().from_cache else 0)

    def _follow_frame(self) -> None:
        """A new system prompt or tool list spoils all thinking, and so does a history rewritten upstream."""
        draft = self.draft
        sent = draft.plan.sent
        changed = sent.frame not in ("", draft.setting.frame) and sent.model == draft.setting.model
        if changed:
            draft.plan = replace(draft.plan, sent=replace(sent, frame_changes=sent.frame_changes + 1))
        if (changed or draft.lost_edits) and draft.binds_thinking:
            draft.drop_thinking()

    def _follow_recall(self) -> None:
        """What was hidden to save money is shown to a call that can't recall it, such as one under a forced tool."""
        draft, edits = self.draft, self.draft.plan.edits
        if edits.thrifty and not draft.tool and draft.view.hides:
            # Most likely it is one call, and the next can go on from the edits as they were.
            self._set_aside = edits if draft.plan.sent.offered_recall else None
            room.show_again(draft, "recall can't be offered, so what was hidden to save money is shown again")

    def _make_room(self, *, refused: bool) -> Generator[Brief, Outcome, None]:
        """Shrink the view until it fits, by the gentlest means first."""
        draft = self.draft
        if draft.crowding > 1:
            if self._may_summarise():
                yield from self._summarise_now("off", "the provider takes no more messages")
            room.thin_out(draft)
        if draft.fits:
            return
        room.clear_stale(draft)
        if not draft.fits and self._may_summarise() and cuts.frees_enough(draft):
            yield from self._summarise_now("off", truncate.NO_ROOM)
        room.force(draft, summary_pending=self.summary_pending, refused=refused)

    def _may_summarise(self) -> bool:
        plan = self.draft.plan
        return self.draft.options.compact and not self.summary_pending and plan.totals.calls >= plan.backoff.until

    def _summarise_now(self, setting: Economy, reason: str) -> Generator[Brief, Outcome, None]:
        self._wanted = None
        outcome = yield self._brief(setting, self.draft.cached)
        compact.adopt(self.draft, outcome, reason)

    def _brief(self, setting: Economy, cached: int) -> Brief:
        return compact.brief(self.draft, cuts.usual_cut(self.draft, setting), cached, setting)

    def _next_request(self) -> Request:
        draft, sent = self.draft, self.draft.plan.sent
        offers_recall = draft.offers_recall
        if sent.frame and sent.offered_recall != offers_recall and draft.binds_thinking:
            draft.drop_thinking()  # it is bound to the tools too
        view, max_output = draft.view, recover.max_output(draft)
        request = Request(view.refs, view.messages, offers_recall, max_output, offer_memory=draft.offers_memory)
        request = prompt_cache.with_caching(draft, request)
        self._extras = withhold.extras_in(draft, request)
        return replace(request, has_fallback=True) if self._extras and not self._fallback else request

    def _recover_from(self, error: Exception) -> Generator[Brief, Outcome, None]:
        """Change the draft so that the call is worth repeating, or else raise."""
        draft, before, verdict = self.draft, self.draft.plan, classify(error)
        if self._retries < _MOST_RETRIES and self._mends(error, verdict):
            self._unmended = self._unmended or before
            return
        if verdict.kind not in ABOUT_SIZE:
            if self._unmended:
                draft.restore(replace(self._unmended, totals=draft.plan.totals))
            if self._fallback and verdict.kind == "thinking_binding":
                raise self._fallback[0]  # the retry's own doing, which the caller would not have met
            raise error
        self._limit = verdict.limit or min(self._limit, draft.size)
        if not recover.learn_message_cap(draft, error):
            recover.learn_size(draft, self._request, verdict, self._retries)
        if not (yield from self._shrinks()):
            raise self._give_up(self._limit) from error

    def _mends(self, error: Exception, verdict: Verdict) -> bool:
        """Answer a refusal that is not about size: by what it says, or else by leaving out all that is optional."""
        # If reasoning has only just been left out, a complaint about reasoning most likely asks for it back.
        is_newly_omitted = "omission" in self._extras and "omission" not in self.draft.plan.sent.extras
        if verdict.kind == "thinking_binding" and is_newly_omitted and not self._retries and self._falls_back(error):
            return True
        if mend.mend_form(self.draft, self._request, error):
            return True
        return verdict.kind not in ABOUT_SIZE and self._falls_back(error)

    def _falls_back(self, error: Exception) -> bool:
        if self._fallback or not objects_to_request(error):
            return False
        if removed := withhold.prepare_retry(self.draft, self._extras):
            self._fallback = error, removed
        return bool(removed)

    def _accepts(self, reply: Reply) -> Generator[Brief, Outcome, bool]:
        """False if the reply shows that the call went wrong, and the draft has been changed to repeat it."""
        draft = self.draft
        if recover.learn_from_reply(draft, reply):
            if (yield from self._shrinks()):
                return False
            if recover.filled_the_window(draft, reply) and not (reply.text or reply.calls):
                accounts.add_extra_call(draft, draft.setting.facts.prices, reply.usage)
                raise self._give_up(draft.limit)
        if placeholders.prepare_to_ask_again(draft, reply):
            yield from self._make_room(refused=False)
            return False
        return True

    def _shrinks(self) -> Generator[Brief, Outcome, bool]:
        """Make room. True if the next request has fewer tokens, messages or media than the last, or less output."""
        if self._retries >= _MOST_RETRIES:
            return False
        yield from self._make_room(refused=True)
        draft, last, allowance = self.draft, self._view, self.draft.setting.max_output or 0
        lowered = (recover.max_output(draft) or allowance) < (self._request.max_output or allowance)
        return (
            draft.view.tokens < last.tokens
            or len(draft.view.refs) < len(last.refs)
            or sum(len(m.media) for m in draft.view.messages) < sum(len(m.media) for m in last.messages)
            or (draft.size < draft.limit and lowered)
        )

    def _give_up(self, limit: int) -> ContextOverflowError:
        """Nothing that was tried worked, so none of it is kept but the bill."""
        draft, before = self.draft, self._prepared
        error = recover.cannot_fit(draft, limit)
        draft.restore(replace(before, totals=replace(draft.plan.totals, compactions=before.totals.compactions)))
        return error
