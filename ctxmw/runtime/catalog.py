"""What is published about a model: its input limit, its prices and its provider's habits."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from ctxmw.engine.model import ModelFacts, Prices
from ctxmw.runtime import listings
from ctxmw.runtime.providers import LOCAL, OLLAMA, Address, is_generic, named_in, split_prefix

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

OLLAMA_DEFAULT_LIMIT = 4_096
"""What Ollama loads a model with on its smallest machines, whatever the model could take."""

_LONGEST_ID = 512

# From GPT-5 on, these windows are an input cap plus 128,000 tokens that only output can use.
_GPT_INPUT_CAPS = {400_000: 272_000, 1_000_000: 922_000, 1_050_000: 922_000}
# Aliases that are listed with the window of another model.
_WRONG_WINDOWS = {r"gpt-5(?:\.\d+)?-chat": 128_000, r"deepseek-(?:chat|reasoner)$": 128_000}
_MISSING_WINDOWS = {
    r"gemini-(?:2\.5|[3-9][.\d]*)-(?:pro|flash)(?!.*(?:image|tts|live))": 1_048_576,
    r"gemini-(?:pro|flash)(?:-lite)?-latest": 1_048_576,
    r"claude-(?!instant|v?[12]\b)": 200_000,
    r"gpt-4o|gpt-4\.5": 128_000,
    r"llama-3\.[13]-\d+b-(?:versatile|instant|instruct)|llama-4-": 131_072,
    r"llama3-.*8192|gemma2-9b-it": 8_192,
    r"mixtral-8x7b": 32_768,
    r"(?:mistral-(?:large|medium|small)|pixtral-large)-latest": 128_000,
}
# Providers that answer an oversized request with an error. OpenRouter may compress it, and Z.ai may accept it.
_REFUSERS = frozenset(
    {"anthropic", "openai", "azure", "aws", "google", "groq", "cerebras", "deepseek", "mistral", "x-ai"}
)
_CLAUDE_VERSION = re.compile(r"claude-(?:(?P<family>[a-z]+)-)?v?(?P<major>\d{1,2})(?:[.-](?P<minor>\d)(?!\d))?")
_FIRST_TO_BIND_THINKING = {"fable": (5, 1), "mythos": (5, 1)}
_OTHERS_FIRST_TO_BIND_THINKING = (5, 5)


def facts(model_id: str, *, provider: str = "", base_url: str = "") -> ModelFacts:
    """Look a model up. An unknown one gets the defaults.

    `provider` is a hint, such as the name of the client's class; `base_url` outranks it.
    """
    return _facts(model_id[:_LONGEST_ID].strip().lower(), provider, base_url)


@lru_cache(maxsize=512)
def _facts(model_id: str, hint: str, base_url: str) -> ModelFacts:
    address = Address(base_url)
    server, model_id = _server(model_id, named_in(hint), address)
    if server == LOCAL or (server == OLLAMA and not _in_ollama_cloud(model_id, address)):
        limit = OLLAMA_DEFAULT_LIMIT if server == OLLAMA else None
        return ModelFacts(limit=limit, prices=Prices(cache_write=1.0))

    names = listings.spellings(model_id)
    maker = listings.maker_of(names)
    own = list(listings.listed_by(server, names))
    found = own + list(listings.listed_by(maker, names) if maker != server else ())
    listed = next((model.context_window for model in found if model.context_window), None)
    window = _from_table(_WRONG_WINDOWS, names) or listed or _from_table(_MISSING_WINDOWS, names)
    # Open weights at an address we don't know could have been loaded with any window.
    if not window and server and not is_generic(server):
        window = listings.window_elsewhere(names)
    name = " ".join([*names, *(model.id for model in found)])
    input_cap = _input_cap(name, window)
    first_hand = not base_url or listings.provider_at(address.host, address.path)
    return ModelFacts(
        limit=input_cap or window,
        output_shares_limit=input_cap is None,
        prices=_prices(found[0], name) if found else Prices(),
        binds_thinking=_binds_thinking(model_id),
        hosted=bool(window and first_hand and (own if server else found)) and (server or maker) in _REFUSERS,
    )


def _server(model_id: str, hinted: str, address: Address) -> tuple[str, str]:
    """Who serves the model, if that can be told, and the id that they know it by."""
    prefixed, rest = split_prefix(model_id)
    addressed = OLLAMA if address.is_ollama else address.host and listings.provider_at(address.host, address.path)
    server = addressed or named_in(address.path.replace("/openai", "")) or ("" if is_generic(hinted) else hinted)
    if server:
        # Here a slash is part of the id, as in Groq's "openai/gpt-oss-120b".
        return server, rest if prefixed == server and model_id[-len(rest) - 1] == ":" else model_id
    if model_id.startswith("arn:") or re.match(r"(?:[a-z-]+\.)?(?:anthropic|amazon|meta|mistral|cohere)\.", model_id):
        return "aws", model_id
    return prefixed, rest


def _in_ollama_cloud(model_id: str, address: Address) -> bool:
    return model_id.endswith(("-cloud", ":cloud")) or address.host == "ollama.com"


def _from_table(windows: dict[str, int], names: list[str]) -> int | None:
    return next((window for pattern, window in windows.items() if any(re.match(pattern, name) for name in names)), None)


def _input_cap(name: str, window: int | None) -> int | None:
    if "gemini" in name:
        return window
    return _GPT_INPUT_CAPS.get(window or 0) if _gpt_version(name) >= (5, 0) else None


def _gpt_version(name: str) -> tuple[int, int]:
    match = re.search(r"gpt-(\d)(?!\d)(?:\.(\d+))?", name)
    return (int(match[1]), int(match[2] or 0)) if match else (0, 0)


def _binds_thinking(model_id: str) -> bool:
    claude = _CLAUDE_VERSION.search(model_id)
    if not claude:
        return True
    version = int(claude["major"]), int(claude["minor"] or 0)
    return version >= _FIRST_TO_BIND_THINKING.get(claude["family"], _OTHERS_FIRST_TO_BIND_THINKING)


def _prices(model: "ModelInfo", name: str) -> Prices:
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
        cache_seconds=1_800.0 if _gpt_version(name) >= (5, 6) else 300.0,
        tier_tokens=tier.start if tier else None,
        tier_factor=round(float(tier.price) / plain, 4) if tier else 1.0,
        usd_per_million=plain,
    )
