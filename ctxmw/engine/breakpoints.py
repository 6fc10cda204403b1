"""Where to ask for caching, on providers that cache only up to a breakpoint."""

from ctxmw.engine.draft import Draft

_SMALLEST_CACHED = 1_024


def breakpoints(draft: Draft) -> tuple[int, ...]:
    """Mark the system prompt, and the end of what the next edit will leave alone."""
    if not (_takes_them(draft) and _is_likely_to_be_read(draft)) or draft.size < _SMALLEST_CACHED:
        return ()
    view, earlier = draft.view, draft.plan.sent.breakpoint
    frontier = draft.history.ref(draft.plan.edits.cleared)
    settled = next((position for position, ref in enumerate(view.refs) if ref >= frontier), 0) if frontier else 0
    still_cached = earlier if view is not draft.unedited and earlier <= view.shared_with(draft.unedited) else 0
    return tuple(sorted({0, min(still_cached, settled), settled}))


def as_last_sent(draft: Draft, messages: int) -> tuple[int, ...]:
    """For a request that repeats the first `messages` of the last one, so that it is read from the cache."""
    return (0, min(draft.plan.sent.breakpoint, messages)) if _takes_them(draft) else ()


def _is_likely_to_be_read(draft: Draft) -> bool:
    """A prompt that is never sent again, or only after the cache has expired, pays for a write and gets nothing."""
    return bool(draft.extends or draft.plan.totals.cached) and not (draft.is_late and draft.plan.sent.late_calls)


def _takes_them(draft: Draft) -> bool:
    return draft.setting.adds_breakpoints and not draft.lesson.refuses_breakpoints
