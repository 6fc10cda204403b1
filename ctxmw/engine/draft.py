"""The request being prepared. Every stage reads it, and changes the view only through `edit`."""

from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ctxmw.engine import budget, counting
from ctxmw.engine.cache_stats import NO_STATS, CacheStats
from ctxmw.engine.detect.declarations import NOTHING_DECLARED, Declarations
from ctxmw.engine.events import Event, EventKind
from ctxmw.engine.history import History
from ctxmw.engine.model import ModelFacts
from ctxmw.engine.options import Options
from ctxmw.engine.our_tools import Tooling, room_for_ours
from ctxmw.engine.plan import Edits, Extra, Lesson, Plan
from ctxmw.engine.rebase import forget_old_limits, rebase
from ctxmw.engine.tokens import estimate
from ctxmw.engine.view import View

RECALL_TOKENS = 90
_CRAMPED = 0.6
_NO_LESSON = Lesson()


class Routing(NamedTuple):
    """How the provider takes a routing key for its cache, and what ours is made from."""

    name: str
    is_header: bool
    divides_cache: bool
    """Requests with different keys share nothing, not even the system prompt."""
    salt: str
    conversation: str


class Setting(Struct, kw_only=True):
    """Everything about one model call but its messages."""

    model: str
    facts: ModelFacts
    now: float
    context_limit: int | None = None
    max_output: int | None = None
    system: str = ""
    frame: str = ""
    """A digest of the system prompt and tools."""
    system_tokens: int = 0
    tool_tokens: int = 0
    recall_tool: str = ""
    """The name under which recall can be offered, or "" if it can't be."""
    opt_in_cache: bool = False
    """The provider caches only up to breakpoints."""
    adds_breakpoints: bool = False
    routing: Routing | None = None
    cache_stats: CacheStats = NO_STATS
    server_edits: bool = False
    """The provider was asked to shorten the prompt itself, so its count may be far below ours."""
    summary_limit: int | None = None
    """The limit of `summary_model`, if there is one."""
    declared: Declarations = NOTHING_DECLARED
    tooling: Tooling = Tooling()


class Mark(NamedTuple):
    plan: Plan
    view: View
    events: int


class Draft:
    def __init__(self, history: History, plan: Plan, setting: Setting, options: Options, view: View | None) -> None:
        self.history, self.setting, self.options = history, setting, options
        self.declared = setting.declared
        plan = forget_old_limits(plan, setting.now)
        self.plan = rebase(plan, history)
        self.lost_edits = self.plan.edits is not plan.edits
        """The history has changed under some of the plan's edits."""
        plan = self.plan
        self.events: list[Event] = []
        self.fixed = setting.system_tokens + setting.tool_tokens + (RECALL_TOKENS if setting.recall_tool else 0)
        self.learn()
        is_current = view and view.edits == plan.edits and view.tool == self.tool
        self.view = view if view and is_current and view.catch_up() else self._render()
        self.unedited = self.view
        """The view before this call's edits, which is what the provider's cache can serve."""
        sent = plan.sent
        self.seen = history.ref(sent.anchor.end)
        """How many messages the last request covered."""
        is_alike = sent.model == setting.model and sent.frame == setting.frame
        self.extends = is_alike and bool(self.seen)
        """This request begins with the last one, unless it is edited."""
        self.is_late = bool(sent.at) and setting.now - sent.at > setting.facts.prices.cache_seconds
        # A history that begins as before and has changed further on was most likely changed in its last turn.
        self.cached = self.seen or (max(history.requests[-1:], default=0) if _begins_alike(history, plan) else 0)
        """How many messages this request is thought to share with the last."""
        self.cold = self.is_late or not (is_alike and self.cached)
        """The provider's cache has nothing that an edit could spoil."""

    def learn(self, lesson: Lesson | None = None) -> None:
        """Take in what is now known of the model, and work out the room that it leaves."""
        setting = self.setting
        if lesson:
            self.plan = replace(self.plan, lessons={**self.plan.lessons, setting.model: lesson})
        self.lesson = lesson = self.plan.lessons.get(setting.model, _NO_LESSON)
        self.withheld = withheld = _withheld(self.plan, lesson, setting)
        tooling = setting.tooling
        places = 0 if "tools" in withheld else room_for_ours(tooling, setting.facts)
        self.tool = "" if tooling.adds_recall and places < 1 else setting.recall_tool
        self.offers_memory = places >= tooling.adds_recall + tooling.memory
        is_bound = setting.facts.binds_thinking or lesson.binds_thinking
        self.binds_thinking = "replay" in withheld or (is_bound and "omission" not in withheld)
        known = [limit for limit in (setting.context_limit, lesson.limit) if limit]
        self.limit = min(known) if known else setting.facts.limit or budget.DEFAULT_LIMIT
        shared = setting.facts.output_shares_limit or self.limit != setting.facts.limit
        room = counting.estimate_for(lesson, self.limit - budget.reserve(self.limit, setting.max_output, shared))
        # If the fixed part seems to leave nothing, the provider has the last word: send what is smallest.
        self.space = max(room - self.fixed, counting.estimate_for(lesson, self.limit // 20), 1)
        """Estimated tokens that the messages may take."""

    @property
    def size(self) -> int:
        """The request in the provider's tokens."""
        return counting.size(self.lesson, self.fixed + self.view.tokens)

    @property
    def fits(self) -> bool:
        return self.view.tokens <= self.space

    @property
    def pinned(self) -> int:
        """Estimated tokens of pinned text."""
        return sum(map(estimate, self.plan.edits.pins))

    @property
    def crowding(self) -> float:
        """The share that the view takes of a provider's cap on the number of messages. Only a fold lowers it."""
        return len(self.view.refs) / self.lesson.most_messages if self.lesson.most_messages else 0.0

    @property
    def least_size(self) -> int:
        """What a message must count as, for a share of the space to be no larger a share of that cap."""
        return self.space // self.lesson.most_messages if self.lesson.most_messages else 0

    @property
    def saves_money(self) -> bool:
        """Whether anything may be hidden although it would fit."""
        is_wanted = self.options.economy != "off" and "economy" not in self.withheld
        return is_wanted and bool(self.tool) and self.history.total > budget.SHORT_CONVERSATION

    @property
    def offers_recall(self) -> bool:
        return bool(self.tool) and bool(self.setting.tool_tokens or self.view.hides)

    def edit(self, kind: EventKind | None, reason: str, refs: tuple[int, ...] = (), **changes: Any) -> None:
        """Change the view, and drop the thinking that the change spoils."""
        before, size = self.view, self.size
        self._set(replace(self.plan.edits, **changes))
        if self.view.thinking and self.binds_thinking:
            self.drop_thinking(self.view.shared_with(before))
        if kind:
            self.report(kind, reason, size, refs)

    def drop_thinking(self, position: int = 0) -> None:
        """Leave out the thinking from a position of the view to its end, for good."""
        view, history = self.view, self.history
        spoiled = [ref for ref, m in zip(view.refs[position:], view.messages[position:], strict=True) if m.thinking]
        if spoiled:
            start, end = self.plan.edits.without_thinking
            first = history.places[min(spoiled)]
            # One range: joining it to the last one drops more than is spoiled, but never leaves a gap.
            span = (min(start, first) if end else first, max(end, history.places[max(spoiled)] + 1))
            self._set(replace(self.plan.edits, without_thinking=span))

    def mark(self) -> Mark:
        return Mark(self.plan, self.view, len(self.events))

    def undo(self, mark: Mark) -> None:
        """Take back the edits made since a mark, and their events."""
        self.plan, self.view = mark.plan, mark.view
        del self.events[mark.events :]

    def restore(self, plan: Plan) -> None:
        self.plan = plan
        self.learn()
        self.view = self._render()

    def report(self, kind: EventKind, reason: str, before: int | None = None, refs: tuple[int, ...] = ()) -> None:
        self.events.append(Event(kind, reason, self.size if before is None else before, self.size, refs))

    def _set(self, edits: Edits) -> None:
        places = [
            *edits.kept,
            *edits.warned,
            *edits.without_media,
            *(place for place, _ in (*edits.caps, *edits.hints, *edits.step_notes)),
            *(later for _, later in edits.superseded),
        ]
        if edits.fold:
            places.append(self.history.place(self.history.ref(edits.fold.cut)))
        end = max(edits.cleared, edits.noted, edits.without_thinking[1], max(places, default=-1) + 1)
        is_forced = end and self.view.tokens > self.space * _CRAMPED
        limit = min(edits.limit or self.limit, self.limit) if is_forced else edits.limit
        edits = replace(edits, anchor=self.history.anchor(end), limit=limit, thrifty=edits.thrifty or self.saves_money)
        self.plan = replace(self.plan, edits=edits, sent=replace(self.plan.sent, edited_since=True))
        self.view = self._render()

    def _render(self) -> View:
        return View(self.history, self.plan.edits, self.tool, self.declared)


def _withheld(plan: Plan, lesson: Lesson, setting: Setting) -> set[Extra]:
    known = plan.withheld.get(setting.model)
    withheld = set(known.calls if known else ())
    if lesson.refuses_tools:
        withheld.add("tools")
    if setting.tool_tokens and not (known and known.beside_tools):
        withheld.discard("tools")  # the bot has tools of its own now, so the model must take some
    if lesson.refuses_breakpoints:
        withheld.add("cache")
    return withheld


def _begins_alike(history: History, plan: Plan) -> bool:
    return bool(plan.sent.opening.end) and history.holds(plan.sent.opening)
