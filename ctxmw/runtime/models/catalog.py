"""What is published about a model: its input limit, its prices and its provider's habits."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ctxmw.engine.model import ModelFacts, Prices
from ctxmw.runtime.models import listings, table
from ctxmw.runtime.models.providers import (
    LITELLM,
    LOCAL,
    OLLAMA,
    UNKNOWN,
    Address,
    default_url,
    is_generic,
    named_in,
    split_prefix,
)

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_LONGEST_ID = 512


def facts(model_id: str, *, provider: str = "", base_url: str = "") -> ModelFacts:
    """Look a model up. An unknown one gets the defaults.

    `provider` is a hint, such as the name of the client's class; `base_url` outranks it.
    """
    return _facts(model_id[:_LONGEST_ID].strip().lower(), provider, base_url or default_url(named_in(provider)))


@lru_cache(maxsize=512)
def _facts(model_id: str, hint: str, base_url: str) -> ModelFacts:
    address, hinted = Address(base_url), named_in(hint)
    server, model_id = _server(model_id, hinted, address)
    if server == LOCAL or (server == OLLAMA and not _in_ollama_cloud(model_id, address)):
        return _overridden(ModelFacts(prices=Prices(cache_write=1.0)), table.look_up(server, [model_id]))

    names = listings.spellings(model_id)
    maker = listings.maker_of(names)
    own = list(listings.listed_by(server, names))
    found = own + list(listings.listed_by(maker, names) if maker != server else ())
    addressed = listings.provider_at(address.host, address.path)
    recipient = _recipient(hinted, address, addressed) if hint or base_url else server or maker
    known = table.look_up(recipient or UNKNOWN, names)
    if not found:  # nothing says that a model which nobody lists takes the provider's usual fields
        known |= {"cache_key_field": "", "cache_key_header": ""}
    listed = next((model.context_window for model in found if model.context_window), None)
    window = known.get("window") or listed or known.get("unlisted_window")
    # Open weights at an address we don't know could have been loaded with any window.
    if not window and server and not is_generic(server):
        window = listings.window_elsewhere(names)
    input_cap = window if known.get("window_is_input") else known.get("input_caps", {}).get(window or 0)
    is_listed = bool(window and (addressed or not base_url) and (own if server else found))
    published = ModelFacts(
        limit=input_cap or window,
        output_shares_limit=input_cap is None,
        prices=_prices(found[0]) if found else Prices(),
        hosted=is_listed and known.get("refuses_overflow", False),
    )
    return _overridden(published, known)


def _overridden(facts: ModelFacts, known: table.Facts) -> ModelFacts:
    prices = replace(facts.prices, cache_seconds=known.get("cache_seconds", facts.prices.cache_seconds))
    return replace(facts, prices=prices, **{name: value for name, value in known.items() if hasattr(facts, name)})


def _server(model_id: str, hinted: str, address: Address) -> tuple[str, str]:
    """Who serves the model, if that can be told, and the id that they know it by."""
    prefixed, rest = split_prefix(model_id)
    addressed = OLLAMA if address.is_ollama else address.host and listings.provider_at(address.host, address.path)
    dedicated = "" if is_generic(hinted) else hinted
    named = (addressed, named_in(address.path.replace("/openai", "")), dedicated)
    server = next((provider for provider in named if provider and provider != LITELLM), "")
    if server:
        # Here a slash is part of the id, as in Groq's "openai/gpt-oss-120b".
        return server, rest if prefixed == server and model_id[-len(rest) - 1] == ":" else model_id
    if model_id.startswith("arn:") or re.match(r"(?:[a-z-]+\.)?(?:anthropic|amazon|meta|mistral|cohere)\.", model_id):
        return "aws", model_id
    return prefixed, rest


def _recipient(hinted: str, address: Address, addressed: str) -> str:
    """Who receives the request first, and so reads its fields. A prefix or a path says where a gateway sends it on."""
    if LITELLM in (hinted, named_in(address.host)):
        return LITELLM
    return addressed or ("" if address.host and is_generic(hinted) else hinted)


def _in_ollama_cloud(model_id: str, address: Address) -> bool:
    return model_id.endswith(("-cloud", ":cloud")) or address.host == "ollama.com"


def _prices(model: "ModelInfo") -> Prices:
    listed = model.get_prices(datetime.now(UTC))

    def dollars(unit: str) -> float | None:
        price = getattr(listed, f"{unit}_mtok", None)
        return None if price is None else float(getattr(price, "base", price))

    plain = dollars("input")
    if not plain:
        return Prices()  # free, so there is nothing to take multiples of

    def multiple(unit: str) -> float:
        price = dollars(unit)
        return 1.0 if price is None else round(price / plain, 4)

    tier = next(iter(getattr(listed.input_mtok, "tiers", ())), None)
    return Prices(
        cache_read=multiple("cache_read"),
        # Some list only the surcharge for storing, which is below the input price.
        cache_write=max(1.0, multiple("cache_write")),
        output=multiple("output"),
        tier_tokens=tier.start if tier else None,
        tier_factor=round(float(tier.price) / plain, 4) if tier else 1.0,
        usd_per_million=plain,
    )
