"""A conversation's status: what fills its context, and what it has cost."""

from dataclasses import dataclass

from ctxmw.engine.draft import Draft
from ctxmw.engine.ledger import changes_something
from ctxmw.engine.steps import subjects


@dataclass(frozen=True, kw_only=True)
class Status:
    model: str
    used: int
    limit: int
    system: int
    tools: int
    checkpoint: int
    dialogue: int
    results: int
    history: int
    """Tokens that sending everything would take."""
    calls: int
    compactions: int
    prompts: int
    files_changed: tuple[str, ...]
    elapsed: float
    cache_hit_rate: float
    bill: float
    """In plain input tokens, summaries included."""
    unmanaged_bill: float
    usd: float | None


def status_of(draft: Draft) -> Status:
    view, history, totals, setting = draft.view, draft.history, draft.plan.totals, draft.setting
    scale = draft.size / max(1, draft.fixed + view.tokens)
    results = sum(size for m, size in zip(view.messages, view.sizes, strict=True) if m.role == "tool" or m.injected)
    checkpoint = sum(size for m, size in zip(view.messages[: view.tail], view.sizes, strict=False) if m.role != "tool")
    calls = (call for message in history.messages for call in message.calls)
    changed = {name for call in calls if changes_something(call, draft.options.write_tools) for name in subjects(call)}
    return Status(
        model=setting.model,
        used=draft.size,
        limit=draft.limit,
        system=round(setting.system_tokens * scale),
        tools=round((draft.fixed - setting.system_tokens) * scale),
        checkpoint=round(checkpoint * scale),
        dialogue=round((view.tokens - results - checkpoint) * scale),
        results=round(results * scale),
        history=round((draft.fixed + history.total) * scale),
        calls=totals.calls,
        compactions=totals.compactions,
        prompts=len(history.requests),
        files_changed=tuple(sorted(changed)),
        elapsed=max(0.0, draft.plan.sent.at - totals.started),
        cache_hit_rate=totals.cached / max(1, totals.input),
        bill=totals.bill,
        unmanaged_bill=totals.unmanaged_bill,
        usd=totals.usd or None,
    )
