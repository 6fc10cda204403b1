import pytest

from ctxmw.memory import Memory
from ctxmw.testing import FakeProvider
from tests.memory.bots import BOTS, model


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/memory.db"


@pytest.fixture
def memory(url):
    return Memory(url, project="atlas")


@pytest.fixture
def script():
    """Append a function to answer in the model's place. It can return None to leave a request to the model."""
    return []


@pytest.fixture
def provider(script):
    with FakeProvider(lambda request: (script and script[-1](request)) or model(request)) as provider:
        yield provider


@pytest.fixture(params=BOTS)
def make_bot(request, provider, memory):
    return lambda **options: BOTS[request.param](provider.openai_url, **{"memory": memory, **options})


@pytest.fixture
def bot(make_bot):
    return make_bot()
