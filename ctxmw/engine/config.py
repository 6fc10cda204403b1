"""What the engine is told about one model call, apart from its messages."""

import sys
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ctxmw.engine.cache_stats import NO_STATS, CacheStats
from ctxmw.engine.deferral.toolset import ToolChoices, Toolset
from ctxmw.engine.detect.declarations import NOTHING_DECLARED, Declarations
from ctxmw.engine.model import Feature, ModelFacts


class Routing(NamedTuple):
    """How the provider takes a routing key for its cache, and what ours is made from."""

    name: str
    is_header: bool
    divides_cache: bool
    """Requests with different keys share nothing, not even the system prompt."""
    salt: str


class Tooling(Struct, frozen=True):
    """A request's tools, as its host describes them."""

    own: int = 0
    """How many the application gave. Ours count here if the application bound them itself."""
    functions: int = 0
    """How many of those are functions, as opposed to the provider's built-in tools."""
    adds_recall: bool = False
    memory: int = 0
    """How many tools the host adds for memory."""
    features: tuple[Feature, ...] = ()


def room_for_ours(tooling: Tooling, facts: ModelFacts) -> int:
    """How many functions may be added. A bot that has functions of its own shows that the provider takes them."""
    if facts.no_functions_with and not tooling.functions:
        features = (*tooling.features, "built_in_tools") if tooling.own else tooling.features
        if any(feature in facts.no_functions_with for feature in features):
            return 0
    return facts.most_tools - tooling.own if facts.most_tools else sys.maxsize


class CallConfig(Struct, kw_only=True):
    """Everything about one model call but its messages."""

    model: str
    facts: ModelFacts
    now: float
    conversation: str = ""
    """Its id, if it has one."""
    context_limit: int | None = None
    max_output: int | None = None
    system: str = ""
    preamble: str = ""
    """A digest of the system prompt and tools, and after a "+", of which tools are loaded if others are deferred."""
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
    constrains_answer: bool = False
    """It has an output schema or a forced tool, without which our own calls miss the prompt cache."""
    summary_limit: int | None = None
    """The limit of `summary_model`, if there is one."""
    declared: Declarations = NOTHING_DECLARED
    tooling: Tooling = Tooling()
    tool_choices: ToolChoices | None = None

    def sending(self, toolset: Toolset) -> "CallConfig":
        """The call as it is when only these tools are sent."""
        left_out = toolset.deferred - 1  # `find_tools` takes a slot
        tooling = replace(self.tooling, own=self.tooling.own - left_out, functions=self.tooling.functions - left_out)
        preamble, tokens = f"{self.preamble}+{toolset.digest}", self.tool_tokens - toolset.saved_tokens
        return replace(self, preamble=preamble, tool_tokens=tokens, tooling=tooling)
