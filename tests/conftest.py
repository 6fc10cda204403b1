import os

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
