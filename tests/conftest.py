import functools
import os
import socket
import ssl

import pytest

from tests.hosts.process import forget_everything

os.environ["AGNO_TELEMETRY"] = "false"
os.environ["LANGSMITH_TRACING"] = "false"

REACHABLE = ("localhost", "127.0.0.1", "::1", "huggingface.co", "hf.co")  # the local embedder's tests fetch a model


@pytest.fixture(autouse=True)
def fresh_process():
    """ctxmw's caches and its memory of what it has said are process-wide."""
    forget_everything()


@pytest.fixture(autouse=True, scope="session")
def no_tokenizer_download():
    def refuse(url):
        raise ConnectionError(f"The tests download nothing, but tiktoken asked for {url}")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tiktoken.load.read_file", refuse)
        yield


@pytest.fixture(autouse=True, scope="session")
def certificates_loaded_once():
    """Every SDK client loads them, which takes longer than most tests do."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ssl, "create_default_context", functools.cache(ssl.create_default_context))
        yield


@pytest.fixture(autouse=True, scope="session")
def no_provider_is_called():
    """A framework may ignore the address or the transport that a test gave it, and call the real provider."""
    look_up = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        name = host.decode() if isinstance(host, bytes) else host or "localhost"
        if not (os.environ.get("CTXMW_LIVE") or name.endswith(REACHABLE)):
            raise ConnectionError(f"The tests stay on loopback, but one asked for {name}")
        return look_up(host, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", guarded)
        yield
