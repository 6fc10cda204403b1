"""Which definitions a request carries while tools are deferred.

Like the view, it is a pure function of the history and the plan. The history is replayed: the first request loads what
it clearly needs, and each answer of `find_tools` and each call loads what it names. A change to the tools empties the
prompt cache, so they stay in the order of loading, and go only when the cache is lost anyway: at a checkpoint, or with
a load that passes the budget.
"""

import hashlib
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ctxmw.engine.deferral import answers
from ctxmw.engine.deferral.catalog import ToolCatalog
from ctxmw.engine.history import History
from ctxmw.engine.message import OURS, strings_in
from ctxmw.engine.plan import Deferral

FIND_TOOLS_TOKENS = 90
"""The size of the definition of `find_tools`, without the list of names."""
_FOR_NAMES, _FOR_LOADED = 4, 6
"""The names may take a quarter of the token budget and the loaded tools a sixth, which leaves most for messages."""
_SMALL_SERVER = 2_500
"""Up to so many tokens, a server's tools are loaded together. That costs less than the further searches it saves."""
_FEW = 2
"""A search that loads more tools than this brings no others of their servers."""
_SPARE_SLOTS = 4
"""Kept free under a provider's cap on tools: for `find_tools`, `recall`, a forced tool and an output schema."""
_MOST_LOADED = 20_000
"""Tokens, on any window: about a hundred tools, past which models choose among them worse."""


class _Budget(NamedTuple):
    tokens: int
    slots: int
    """How many tools."""
    loads_servers: bool = False
    """A search that finds a tool of a small server loads the server's other tools too."""


class ToolChoices(Struct, frozen=True):
    """What a call's host says about deferring its tools."""

    catalog: ToolCatalog
    find_tool: str
    """The name under which the model can be given `find_tools`, or "" if it can't."""
    how_to_offer: str = ""
    """Advice for the application on how to offer `find_tools`, if `find_tool` is empty."""
    forced: tuple[str, ...] = ()
    takes_references: bool = False
    """The provider can load a tool by a reference in a result, which leaves the prompt cache whole."""
    most_tools: int = 0
    """The provider's cap on the number of tools, if another conversation has run into it."""


class Toolset(Struct, frozen=True):
    """The deferrable tools that one request carries. It also has those that the catalog always keeps."""

    catalog: ToolCatalog
    listing_budget: int
    loaded: tuple[str, ...] = ()
    """Sent as ordinary tools."""
    references: Mapping[int, tuple[str, ...]] = {}
    """Tools that the provider loads itself, by the ref of the `find_tools` answer that will hold references to them."""
    flags_all: bool = False
    """Every tool that is not `loaded` is sent with `defer_loading`, and not only those in `references`."""
    unloads: int = 0
    """How often the budget has been passed."""
    whole_up_to: _Budget = _Budget(0, 0)
    """Tools that fit this are not worth deferring."""

    @property
    def listing(self) -> str:
        return self.catalog.listing(self.listing_budget)[0]

    @property
    def referenced(self) -> list[str]:
        return [name for names in self.references.values() for name in names]

    @property
    def flagged(self) -> list[str]:
        """Sent with `defer_loading`."""
        loaded = set(self.loaded)
        return [name for name in self.catalog.sizes if name not in loaded] if self.flags_all else self.referenced

    @property
    def names(self) -> list[str]:
        return [*self.loaded, *self.referenced]

    @property
    def deferred(self) -> int:
        return len(self.catalog.sizes) - len(self.names)

    @property
    def saved_tokens(self) -> int:
        catalog, loaded = self.catalog, self.catalog.tokens_of(self.names)
        return catalog.deferrable_tokens - loaded - FIND_TOOLS_TOKENS - catalog.listing(self.listing_budget)[1]

    @property
    def digest(self) -> str:
        """It changes when the definitions before the messages do. Loading a tool by reference leaves it as it is."""
        return hashlib.sha256(
            ascii((self.listing_budget, self.loaded, self.flags_all, self.unloads)).encode()
        ).hexdigest()[:12]

    def is_needless_for(self, catalog: ToolCatalog) -> bool:
        """Whether a filter has left so few tools that they are better sent whole."""
        most, count = self.whole_up_to, len(catalog.sizes)
        return count < len(self.catalog.sizes) and count <= most.slots and catalog.deferrable_tokens <= most.tokens

    def within(self, catalog: ToolCatalog, forced: Sequence[str]) -> "Toolset":
        """This toolset for a request that has since had some of its tools filtered out, or one forced."""
        references = {ref: tuple(filter(catalog.sizes.get, names)) for ref, names in self.references.items()}
        loaded = dict.fromkeys([*self.loaded, *(name for name in forced if name not in self.referenced)])
        return replace(self, catalog=catalog, loaded=tuple(filter(catalog.sizes.get, loaded)), references=references)


def select(history: History, choices: ToolChoices, deferral: Deferral, cut: int, *, by_hand: bool) -> Toolset:
    """The tools to send. `by_hand` says that the application set `defer_tools=True`.

    `cut` is the ref at which the checkpoint ends. Of the tools loaded before it, only those that were called stay.
    """
    slots = deferral.most_tools - len(choices.catalog.kept) - _SPARE_SLOTS if deferral.most_tools else sys.maxsize
    # A load by reference costs no cache, so nothing is gained by loading more than was asked for.
    budget = _Budget(
        min(deferral.token_budget // _FOR_LOADED, _MOST_LOADED), slots, loads_servers=not deferral.by_reference
    )
    replay = _replayed(history, choices, budget)
    loaded: list[str] = []
    references: dict[int, tuple[str, ...]] = {}
    for name, use in replay.uses.items():
        if deferral.by_reference and use.loaded_by >= cut and name not in choices.forced:
            references[use.loaded_by] = (*references.get(use.loaded_by, ()), name)
        elif use.was_called or use.step >= cut:
            loaded.append(name)
    loaded += [name for name in choices.forced if name not in loaded]
    for_names = deferral.token_budget // _FOR_NAMES
    whole_up_to = _Budget(0 if by_hand else for_names, slots)
    return Toolset(
        choices.catalog, for_names, tuple(loaded), references, deferral.flags_all, replay.unloads, whole_up_to
    )


class _Use(NamedTuple):
    step: int
    """The ref of the latest message that asked for the tool or called it."""
    loaded_by: int = OURS
    """The ref of the answer that loaded it, if one did."""
    was_called: bool = False


class _Replay:
    """Reads the history in order, and tracks which tools are loaded at each point."""

    def __init__(self, catalog: ToolCatalog, find_tool: str, budget: _Budget) -> None:
        self.catalog, self.find_tool, self.budget = catalog, find_tool, budget
        self.uses: dict[str, _Use] = {}
        self.read = self.unloads = 0

    def catch_up(self, history: History) -> None:
        catalog, find_tool, callers = self.catalog, self.find_tool, history.pairs.callers
        for ref in range(self.read, len(history)):
            message = history.messages[ref]
            if message.calls:
                self._use([call.name for call in message.calls], _Use(ref, was_called=True))
            elif history.tool_of(ref) == find_tool and answers.is_answer(message.text):
                self._use(answers.loaded_by(message.text), _Use(callers[ref][0], loaded_by=ref))
            elif history.tool_of(ref) == find_tool:
                # Something else answered. Where the tools can't all be sent, they would be out of reach for good.
                query = " ".join(strings_in(history.call_of(ref).arguments))
                self._use(catalog.clearly_needed(query), _Use(callers[ref][0]))
            elif history.requests[:1] == [ref]:
                self._use(catalog.clearly_needed(message.text), _Use(ref))
        self.read = len(history)

    def _use(self, names: Sequence[str], use: _Use) -> None:
        uses, before = self.uses, len(self.uses)
        names = list(filter(self.catalog.sizes.get, names))
        # A model that asks again for nothing but what it has may be behind a gateway that drops references.
        is_repeat = use.loaded_by != OURS and all(name in uses and uses[name].step < use.step for name in names)
        if use.loaded_by != OURS and len(names) <= _FEW and self.budget.loads_servers:
            names += [sibling for name in names if name not in uses for sibling in self._small_server(name)]
        for name in dict.fromkeys(names):
            known = uses.get(name, use)
            loaded_by = OURS if is_repeat and not known.was_called else known.loaded_by
            uses[name] = _Use(use.step, loaded_by, known.was_called or use.was_called)
        if len(uses) > before:
            self._keep_within_budget(use.step)

    def _small_server(self, name: str) -> list[str]:
        catalog, budget = self.catalog, self.budget
        names = catalog.siblings(name)
        is_small = catalog.tokens_of(names) <= min(_SMALL_SERVER, budget.tokens // 2)
        has_slots = len(names) <= budget.slots // 2
        return [name for name in names if name not in self.uses] if is_small and has_slots else []

    def _keep_within_budget(self, step: int) -> None:
        """Past the budget, unload down to half of it, so that the next loads fit. This step's tools may take double."""
        catalog, budget = self.catalog, self.budget
        if len(self.uses) <= budget.slots and catalog.tokens_of(self.uses) <= budget.tokens:
            return
        kept, tokens = set[str](), 0
        twice, half = _Budget(budget.tokens * 2, budget.slots), _Budget(budget.tokens // 2, budget.slots // 2)
        for name, use in sorted(self.uses.items(), key=lambda item: -item[1].step):
            most = twice if use.step == step else half
            if not kept or (tokens + catalog.sizes[name] <= most.tokens and len(kept) < most.slots):
                kept.add(name)
                tokens += catalog.sizes[name]
        self.unloads += len(kept) < len(self.uses)
        self.uses = {name: use for name, use in self.uses.items() if name in kept}


def _replayed(history: History, choices: ToolChoices, budget: _Budget) -> _Replay:
    """The last replay is cached by the last message that it read, so that a change to the history drops it."""
    known, inputs = history.cache(_replayed), (choices.catalog, choices.find_tool, budget)
    replay: _Replay | None = known.popitem()[1] if known else None
    if not replay or (replay.catalog, replay.find_tool, replay.budget) != inputs:
        replay = _Replay(*inputs)
    replay.catch_up(history)
    known[len(history) - 1] = replay
    return replay
