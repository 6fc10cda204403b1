"""The stages of a model call, in order, and the ways to shrink a request until it fits.

A stage is a function of a frozen `Context`. It returns an `Edit`, a request for the model to write a summary or notes,
or None if it has nothing to do. To add one, write it in a file under `stages/` and give it a line here.
docs/contributing.md has an example.

A call is `prepare`, then `Attempts.send` (which comes back to `make_room` after an overflow), then `finish`.
Broken call-and-result pairs need no stage: the view is always rendered with them repaired.
"""

from collections.abc import Callable, Generator
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

from msgspec.structs import replace

from ctxmw.engine import limits, placeholders
from ctxmw.engine.context import Context
from ctxmw.engine.policy import brake
from ctxmw.engine.stages import compact, defer, economy, follow, last_resort, prune, truncate, write
from ctxmw.engine.state import Edit, State
from ctxmw.engine.summary.notes import NotesRequest
from ctxmw.engine.summary.summarise import SummaryRequest

StageResult: TypeAlias = Edit | SummaryRequest | NotesRequest | None
Stage: TypeAlias = Callable[[Context], StageResult]
Running: TypeAlias = Generator[SummaryRequest | NotesRequest, Any, None]
"""It yields what it wants the model to write, and is sent the `SummaryResult` or the `NotesResult`."""

STAGES: tuple[Stage, ...] = (
    # Decide which tools are sent, since that sets how much space the messages have.
    defer.defer_tools,
    # Follow what has changed since the last call.
    compact.retain_again_after_rewind,
    follow.new_prompt,
    follow.pins,
    follow.layout_option,
    follow.loss_of_recall,
    limits.try_higher,
    follow.higher_limit,
    compact.under_spare_summary,
    compact.drop_earlier_checkpoint,
    placeholders.after_stopped_call,
    brake.note_rereads,
    # Truncate what is huge, before it is first sent.
    truncate.new_results,
    # Prune, or decide that notes or a summary are needed first.
    economy.save_money,
    economy.relieve_pressure,
    # Compact. The model normally writes in the background, after this call.
    write.want_missing_summary,
    write.now_if_inline,
)


class Reducer(NamedTuple):
    """One way to shrink a request."""

    when: Callable[[Context], bool]
    option: Literal["cap", "prune", "compact"]
    """The option that must be on. `cap` is the one for truncation."""
    stage: Callable[[Context], StageResult | Literal["send it"]]
    """It may also end the shrinking, so that the request is tried as it is."""


def _too_many_messages(context: Context) -> bool:
    return context.crowding > 1


def _too_large(context: Context) -> bool:
    return not context.fits


UNTIL_IT_FITS = (
    Reducer(_too_many_messages, "compact", write.summary_for_fewer_messages),
    Reducer(_too_many_messages, "compact", partial(compact.to_fewer_messages, keep=1 / 2)),
    Reducer(_too_many_messages, "compact", partial(compact.to_fewer_messages, keep=0, shrink=3)),
    # The work in hand loses nothing by these.
    Reducer(_too_large, "compact", compact.under_spare_summary),
    Reducer(_too_large, "cap", truncate.new_results),
    Reducer(_too_large, "cap", truncate.answered_request),
    Reducer(_too_large, "prune", prune.spent_results),
    Reducer(_too_large, "compact", write.summary_for_room),
    # No summary can be had in time, or one was not enough.
    Reducer(_too_large, "prune", prune.results_in_use),
    Reducer(_too_large, "compact", compact.until_summary_arrives),
    Reducer(_too_large, "compact", partial(compact.without_summary, keep=1 / 5)),
    Reducer(_too_large, "compact", partial(compact.without_summary, keep=0)),
    Reducer(_too_large, "compact", partial(compact.without_summary, keep=0, shrink=3)),
    Reducer(_too_large, "prune", prune.small_results),
    Reducer(_too_large, "prune", prune.standing_text),
    # Cut into what is left, the user's words last of all.
    Reducer(_too_large, "cap", last_resort.try_message_whole),
    Reducer(_too_large, "cap", last_resort.cut_ordinary_results),
    Reducer(_too_large, "cap", last_resort.cut_all_results),
    Reducer(_too_large, "cap", last_resort.cut_replies),
    Reducer(_too_large, "cap", last_resort.drop_thinking),
    Reducer(_too_large, "cap", last_resort.drop_seen_media),
    Reducer(_too_large, "cap", compact.last_step),
    Reducer(_too_large, "cap", last_resort.cut_everything),
)
"""Gentlest first. Each is tried once, and only while its condition holds."""


def prepare(state: State) -> Running:
    for stage in STAGES:
        if result := stage(state.context):
            yield from _carry_out(state, result)
    yield from make_room(state)


def make_room(state: State, *, was_rejected: bool = False) -> Running:
    """Shrink the view until it fits. If it still seems not to, the provider has the last word."""
    if was_rejected != state.context.was_rejected:
        state.context = replace(state.context, was_rejected=was_rejected)
    if not (_too_large(state.context) or _too_many_messages(state.context)):
        return
    for reducer in UNTIL_IT_FITS:
        if getattr(state.context.options, reducer.option) and reducer.when(state.context):
            if (result := reducer.stage(state.context)) == last_resort.SEND_IT:
                break
            yield from _carry_out(state, result)


def _carry_out(state: State, result: StageResult) -> Running:
    if isinstance(result, SummaryRequest):
        written = yield result
        state.apply(write.adopt_summary(state.context, written))
    elif isinstance(result, NotesRequest):
        written = yield result
        state.apply(write.adopt_notes(state.context, written))
        state.apply(economy.prune_if_due(state.context))
    else:
        state.apply(result)
