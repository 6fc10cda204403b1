import functools
import os
import ssl

import pytest

from tests.hosts.process import forget_everything

os.environ["AGNO_TELEMETRY"] = "false"
os.environ["LANGSMITH_TRACING"] = "false"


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
