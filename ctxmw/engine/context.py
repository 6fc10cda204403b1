"""All that a stage may read. A context never changes: `state.apply` makes the next one from it and an edit."""

from typing import NamedTuple

from msgspec import Struct

from ctxmw.engine import budget, calibrate
from ctxmw.engine.config import CallConfig
from ctxmw.engine.deferral.toolset import Toolset
from ctxmw.engine.detect.declarations import Declarations
from ctxmw.engine.events import Event
from ctxmw.engine.history import History
from ctxmw.engine.options import Options
from ctxmw.engine.plan import Calibration, Edits, Extra, Plan
from ctxmw.engine.repair import ASSISTANT_FILLER
from ctxmw.engine.tokens import estimate
from ctxmw.engine.view import View


class Pending(NamedTuple):
    """What the stages have left for later in this call: for the model to write, or to do once it has answered."""

    summary: budget.Purpose | None = None
    """That a summary is wanted, and what for."""
    notes_on: tuple[int, ...] = ()
    """The refs of the results on which notes are wanted."""
    resume_from: Edits | None = None
    """Edits that were lifted for this call alone."""


class Context(Struct, frozen=True, kw_only=True):
    history: History
    config: CallConfig
    """With the tools that are really sent, where `given` has them all."""
    given: CallConfig
    options: Options
    plan: Plan
    view: View
    """The history with the plan's edits: what the model would be sent now."""
    events: tuple[Event, ...] = ()
    pending: Pending = Pending()

    # How the call began.
    unedited: View
    """The view before this call's edits, which is what the provider's cache can serve."""
    lost_edits: bool
    """The history has changed under some of the plan's edits, so those were dropped."""
    seen: int
    """How many messages the last request covered."""
    parted: range
    """The later parts of the last reply, if the host stored it as several messages, such as each call beside its
    result. They look like new steps, but the model has yet to read any of that reply's results."""
    extends: bool
    """This request begins with the last one, unless it is edited."""
    cached: int
    """How many messages this request is thought to share with the last."""
    cold: bool
    """The provider's cache has nothing that an edit could spoil."""

    # How it is going.
    is_writing: bool = False
    """A summary or notes that an earlier call asked for are still being written."""
    writes_inline: bool = False
    """Summaries and notes are written while this call waits, since a background one would be lost."""
    was_rejected: bool = False
    """The provider has just rejected this call for its size."""

    # What follows from the plan's knowledge of the model.
    calibration: Calibration
    withheld: frozenset[Extra]
    """The optional changes that this model has rejected."""
    recall_tool: str
    """The name under which recall is offered, or "" if it can't be."""
    offers_memory: bool
    toolset: Toolset | None
    """The tools to send, if the others are deferred."""
    binds_thinking: bool
    """An edit invalidates the reasoning that follows it."""
    limit: int
    fixed: int
    """Estimated tokens of the system prompt and the tools."""
    token_budget: int
    """The token budget of the messages, in estimated tokens."""

    @property
    def declared(self) -> Declarations:
        return self.config.declared

    @property
    def estimated(self) -> int:
        """The request in our own estimate."""
        return self.fixed + self.view.tokens

    @property
    def size(self) -> int:
        """The request in the provider's tokens."""
        return calibrate.size(self.calibration, self.fixed + self.view.tokens)

    @property
    def fits(self) -> bool:
        return self.view.tokens <= self.token_budget

    @property
    def is_filling_up(self) -> bool:
        return self.view.tokens > self.token_budget * budget.SUMMARISE_AT

    @property
    def pinned(self) -> int:
        """Estimated tokens of pinned text."""
        return sum(map(estimate, self.plan.edits.pins))

    @property
    def crowding(self) -> float:
        """The share that the view takes of a provider's limit on the number of messages. Only compaction lowers it."""
        most = self.calibration.most_messages
        return len(self.view.refs) / most if most else 0.0

    @property
    def least_size(self) -> int:
        """The tokens that even a short message is counted as, so that a token budget also keeps within that limit."""
        most = self.calibration.most_messages
        return self.token_budget // most if most else 0

    @property
    def unread(self) -> int:
        """The position in the view after the assistant's last message: what follows, the model has not answered yet."""
        view = self.view
        for position in range(len(view.refs), 0, -1):
            last = view.messages[position - 1]
            if last.role == "assistant" and last is not ASSISTANT_FILLER and view.refs[position - 1] not in self.parted:
                return position
        return 0

    @property
    def saves_money(self) -> bool:
        """Whether anything may be hidden although it would fit."""
        is_wanted = self.options.economy != "off" and "economy" not in self.withheld
        return is_wanted and bool(self.recall_tool) and self.history.total > budget.SHORT_CONVERSATION

    @property
    def offers_recall(self) -> bool:
        return bool(self.recall_tool) and bool(self.config.tool_tokens or self.view.hides)

    @property
    def may_summarise(self) -> bool:
        return self.options.compact and not self.is_writing and self.plan.totals.calls >= self.plan.backoff.until

    @property
    def may_write_notes(self) -> bool:
        return not self.is_writing and self.plan.totals.calls >= self.plan.notes_backoff.until
