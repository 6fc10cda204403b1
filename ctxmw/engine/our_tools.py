"""Whether a request has room for the tools that ctxmw would add to it."""

import sys

from msgspec import Struct

from ctxmw.engine.model import Feature, ModelFacts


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
