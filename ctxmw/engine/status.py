"""A conversation's status: what fills its context, and what it has cost."""

import html
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from ctxmw.engine.budget import RECALL_TOKENS
from ctxmw.engine.context import Context
from ctxmw.engine.detect.declarations import Declarations, unwrapped
from ctxmw.engine.detect.outcomes import has_failed
from ctxmw.engine.detect.side_effects import paths_of, side_effect_of
from ctxmw.engine.detect.verbs import SideEffect
from ctxmw.engine.history import History
from ctxmw.engine.message import OURS
from ctxmw.engine.repair import NO_RESULT

_HOW_ESTIMATED = (
    "The saving is an estimate: each call is priced again with the whole history, no window limit and a prompt "
    "cache that no edit spoils. Summaries and recall count against ctxmw."
)

_PARTS = ("system", "tools", "checkpoint", "dialogue", "results")
_FILES_SHOWN = 5
_BAR = 20
_SHORTEST_RATED = 180
"""Seconds below which a cost per hour would be noise."""


@dataclass(frozen=True, kw_only=True)
class Status:
    """Print it, or end a notebook's cell with it. Sizes are in tokens."""

    model: str
    used: int
    """The context as it stands, which is the sum of the five parts below."""
    limit: int
    system: int
    tools: int
    checkpoint: int
    dialogue: int
    results: int
    history: int
    """What sending everything would take."""
    calls: int
    compactions: int
    prompts: int
    files_changed: tuple[str, ...]
    elapsed: float
    """Seconds from the first model call to the last."""
    cache_hit_rate: float
    bill: float
    """In plain input tokens, summaries included."""
    unmanaged_bill: float
    usd: float | None
    """None if the model's price is not known."""
    deferred_tools: tuple[str, ...] = ()
    """The names of the tools whose definitions are not sent."""
    deferred_tokens: int = 0
    """How much smaller each request is for that."""

    @property
    def saving(self) -> float:
        """As a share of `unmanaged_bill`. It is negative until the edits have paid for themselves."""
        return 1 - self.bill / self.unmanaged_bill if self.unmanaged_bill else 0.0

    @property
    def saved_usd(self) -> float | None:
        return self.usd * (self.unmanaged_bill / self.bill - 1) if self.usd and self.bill else None

    @property
    def usd_per_hour(self) -> float | None:
        return self.usd * 3600 / self.elapsed if self.usd and self.elapsed >= _SHORTEST_RATED else None

    def __str__(self) -> str:
        lines = [self._headline()]
        for name, tokens, share in self._parts():
            lines.append(f"  {name:<11}{tokens:>10,}  {'#' * round(_BAR * share):.<{_BAR}} {share:>4.0%}")
        return "\n".join([*lines, *(f"{name:<14}{value}" for name, value in self._facts()), _HOW_ESTIMATED])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        row = '<tr><th style="text-align:left">{}</th><td style="text-align:left">{}</td></tr>'
        bar = '<progress value="{:.3f}"></progress> {:,}'
        rows = [row.format(name, bar.format(share, tokens)) for name, tokens, share in self._parts()]
        rows += [row.format(name, html.escape(value)) for name, value in self._facts()]
        return f"<b>{html.escape(self._headline())}</b><table>{''.join(rows)}</table><small>{_HOW_ESTIMATED}</small>"

    def _headline(self) -> str:
        return f"{_printable(self.model)}: {self.used:,} of {self.limit:,} tokens ({self.used / self.limit:.0%})"

    def _parts(self) -> list[tuple[str, int, float]]:
        return [(name, getattr(self, name), getattr(self, name) / max(1, self.used)) for name in _PARTS]

    def _facts(self) -> list[tuple[str, str]]:
        files, more = self.files_changed[:_FILES_SHOWN], len(self.files_changed) - _FILES_SHOWN
        spent = f"${self.usd:,.4f}" if self.usd else f"{self.bill:,.0f} plain input tokens (the price is not known)"
        saved, deferred = self.saved_usd, len(self.deferred_tools)
        return [
            ("history", f"{self.history:,} tokens"),
            *([("deferred", f"{deferred:,} tools, {self.deferred_tokens:,} tokens a call")] if deferred else []),
            ("prompts", f"{self.prompts:,}"),
            ("model calls", f"{self.calls:,}"),
            ("compactions", f"{self.compactions:,}"),
            ("files changed", _printable(", ".join(files) or "none") + (f" and {more:,} more" if more > 0 else "")),
            ("elapsed", str(timedelta(seconds=round(min(self.elapsed, 1e10))))),
            ("cache hits", f"{self.cache_hit_rate:.0%} of input"),
            ("spent", spent + (f", ${self.usd_per_hour:,.2f} an hour" if self.usd_per_hour else "")),
            ("saving", f"{self.saving:.0%}" + (f" ({'-' if saved < 0 else ''}${abs(saved):,.4f})" if saved else "")),
        ]


def status_of(context: Context) -> Status:
    view, history, totals, config = context.view, context.history, context.plan.totals, context.config
    estimated = dict.fromkeys(_PARTS, 0)
    estimated |= {"system": config.system_tokens, "tools": config.tool_tokens + RECALL_TOKENS * context.offers_recall}
    for position, (ref, message, size) in enumerate(zip(view.refs, view.messages, view.sizes, strict=True)):
        if message.is_output:
            estimated["results"] += size
        else:
            estimated["checkpoint" if position < view.tail and ref == OURS else "dialogue"] += size
    scale = context.size / max(1, sum(estimated.values()))
    parts = {name: round(size * scale) for name, size in estimated.items()}
    parts[max(parts, key=parts.__getitem__)] += context.size - sum(parts.values())
    # Middleware that comes after ours can keep a planned deferral from taking place.
    toolset = context.toolset if context.plan.sent.deferred_tools or not totals.calls else None
    deferred_tokens = round(toolset.saved_tokens * context.calibration.scale) if toolset else 0
    return Status(
        model=config.model,
        used=context.size,
        limit=context.limit,
        **parts,
        history=context.size + deferred_tokens + round((history.total - view.tokens) * context.calibration.scale),
        calls=totals.calls,
        compactions=totals.compactions,
        prompts=len(history.requests),
        files_changed=tuple(sorted(set(_files_changed(history, context.declared)))),
        elapsed=max(0.0, context.plan.sent.at - totals.started) if totals.started else 0.0,
        cache_hit_rate=totals.cached / max(1, totals.input),
        bill=totals.bill,
        unmanaged_bill=totals.unmanaged_bill,
        usd=totals.usd or None,
        deferred_tools=tuple(sorted(toolset.catalog.sizes.keys() - toolset.names)) if toolset else (),
        deferred_tokens=deferred_tokens,
    )


def _files_changed(history: History, declared: Declarations) -> Iterator[str]:
    """The paths of writes that succeeded, and those in patches. What a shell command changed can't be told."""
    for ref, results in history.pairs.results.items():
        for call, result in zip(history.messages[ref].calls, results, strict=True):
            changes = result != NO_RESULT and side_effect_of(call, declared) is not SideEffect.NONE
            if changes and not has_failed(history.messages[result]):
                yield from paths_of(unwrapped(call))


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]
