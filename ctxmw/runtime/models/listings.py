"""Models and providers as genai-prices lists them. Its data takes most of a second to load, so that waits for a use."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# What clouds and gateways put around a maker's own id, in the order it comes off.
_WRAPPINGS = tuple(
    re.compile(wrapping)
    for wrapping in (
        r"^.*/",  # an ARN, a Vertex resource path, a gateway's route
        r"^(?:global|us|us-gov|eu|apac|au|jp|ca)\.",
        r"^[a-z]+\.(?=[a-z])|-v(?:1|\d+:[\w:]+)$",  # Bedrock's maker and revision
        r"^ft:|[:@\[].*$",  # a fine-tune, an OpenRouter variant, a Vertex version
        r"-(?:latest|\d{4}-?\d\d-?\d\d)$",
    )
)


def spellings(model_id: str) -> list[str]:
    """`model_id`, and then ever barer forms of it."""
    forms = [model_id]
    for wrapping in _WRAPPINGS:
        forms.append(wrapping.sub("", forms[-1]))
    forms.append(forms[-1].replace("gpt-35", "gpt-3.5"))  # Azure allows no dot
    return list(dict.fromkeys(forms))


def provider_at(host: str, path: str) -> str:
    """The provider whose public API this is, or an empty string."""
    url = f"https://{host}{path}"
    return next((provider.id for provider in _providers().values() if re.match(provider.api_pattern, url)), "")


def listed_by(provider_id: str, names: list[str]) -> Iterator["ModelInfo"]:
    """That provider's listings of the model."""
    providers = _providers()
    if provider := providers.get(provider_id):
        everyone = list(providers.values())
        yield from filter(None, (provider.find_model(name, all_providers=everyone) for name in names))


def maker_of(names: list[str]) -> str:
    """The provider whose own model this looks like, or an empty string."""
    makers = (
        provider.id
        for name in reversed(names)
        for provider in _providers().values()
        if provider.model_match and provider.model_match.is_match(name)
    )
    return next(makers, "")


def window_elsewhere(names: list[str]) -> int | None:
    """The smallest window that any provider lists for a model of this name."""
    return next(filter(None, map(_windows().get, names)), None)


@cache
def _windows() -> dict[str, int]:
    windows: dict[str, int] = {}
    for provider in _providers().values():
        for model in provider.models:
            if window := model.context_window:
                name = model.id.lower().rpartition("/")[2]
                windows[name] = min(window, windows.get(name, window))
    return windows


@cache
def load() -> None:
    """The first look-up imports the list, which would hold up an event loop for most of a second."""
    _providers()


def _providers() -> dict[str, "Provider"]:
    # Its own look-ups are not used: they remember every id they are asked about, without bound.
    from genai_prices.data_snapshot import get_snapshot

    return {provider.id: provider for provider in get_snapshot().providers}
