"""Who serves a model, worked out from its address, its client class and its id."""

import ipaddress
import os
import re
from functools import lru_cache
from urllib.parse import urlsplit

OLLAMA = "ollama"
LOCAL = "local"
"""A model server run by the user, whose window is a start-up setting."""
LITELLM = "litellm"
"""A library or proxy that sends a request on to the provider named by the id's prefix."""
UNKNOWN = "unknown"

_OLLAMA_PORT = 11434
_PRIVATE_SUFFIXES = (".localhost", ".local", ".internal", ".lan", ".svc", ".home.arpa")

# Words in class names, in id prefixes and in gateways' paths, with genai-prices' name for each provider.
# The first match wins, so a cloud comes before the makers it resells, as in `ChatAnthropicVertex`.
_BY_WORD = {
    word: provider
    for provider, words in {
        OLLAMA: "ollama",
        LOCAL: "lmstudio llamacpp vllm",
        "openrouter": "openrouter",
        LITELLM: "litellm",
        "aws": "bedrock aws",
        "azure": "azure",
        "google": "vertex google gemini",
        "groq": "groq",
        "cerebras": "cerebras",
        "together": "together",
        "fireworks": "fireworks",
        "baseten": "baseten",
        "databricks": "databricks",
        "github-copilot": "copilot",
        "deepseek": "deepseek",
        "mistral": "mistral",
        "cohere": "cohere",
        "perplexity": "perplexity",
        "moonshotai": "moonshot",
        "minimax": "minimax",
        "anthropic": "anthropic claude",
        "openai": "openai",
        "x-ai": "(?<!e)xai",  # not FlexAI
    }.items()
    for word in words.split()
}
_CLIENTS_FOR_ANYONE = {"openai": "OPENAI_BASE_URL", "anthropic": "ANTHROPIC_BASE_URL"}
"""With the variable from which each SDK takes its address, if it is given none."""
_PREFIX = re.compile(r"([a-z_-]+)[:/](.+)")


@lru_cache(maxsize=512)
def named_in(hint: str) -> str:
    """The provider that a class name or a prefix names, or an empty string."""
    letters = re.sub(r"[^a-z]", "", hint.lower())
    return next((provider for word, provider in _BY_WORD.items() if re.search(word, letters)), "")


def is_generic(provider: str) -> bool:
    """Whether this provider's client is also the usual way to reach other servers, so that its name proves little."""
    return provider in _CLIENTS_FOR_ANYONE


def default_url(provider: str) -> str:
    """Where the environment sends this provider's client, which a framework's model does not show."""
    return os.environ.get(_CLIENTS_FOR_ANYONE[provider], "") if is_generic(provider) else ""


def split_prefix(model_id: str) -> tuple[str, str]:
    """Split "groq:llama3" or "bedrock/amazon.nova" into provider and model. The provider is empty if there is none."""
    match = _PREFIX.fullmatch(model_id)
    # In "mistral:7b" and "deepseek-coder:latest" the colon starts an Ollama tag.
    if not match or re.match(r"\d|latest$", match[2]):
        return "", model_id
    provider = named_in(match[1])
    return (provider, match[2]) if provider else ("", model_id)


class Address:
    """A base URL, which may lack its scheme or be malformed."""

    def __init__(self, base_url: str) -> None:
        try:
            parts = urlsplit(base_url if "://" in base_url else f"//{base_url}")
            self.host, self.port, self.path = parts.hostname or "", parts.port, parts.path
        except ValueError:
            self.host, self.port, self.path = "", None, ""

    @property
    def is_private(self) -> bool:
        """On this machine or its own network."""
        try:
            return not ipaddress.ip_address(self.host).is_global
        except ValueError:
            return bool(self.host) and ("." not in self.host or self.host.endswith(_PRIVATE_SUFFIXES))

    @property
    def is_ollama(self) -> bool:
        """An Ollama server of the user's own, whichever client speaks to it."""
        return self.port == _OLLAMA_PORT or (self.is_private and named_in(self.host) == OLLAMA)
