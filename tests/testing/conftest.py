import pytest

from ctxmw.testing import FakeProvider
from tests.testing.clients import API_ERRORS, Chat, Messages, Responses


@pytest.fixture
def provider():
    with FakeProvider() as provider:
        yield provider


@pytest.fixture(params=[Chat, Responses, Messages])
def client(request, provider):
    return request.param(provider)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture
def refusal(provider):
    """Send a request that must be refused, and return the kind of the refusal."""

    def send(client, history, status=400, **options):
        with pytest.raises(API_ERRORS) as caught:
            client.ask(history, **options)
        assert caught.value.status_code == status
        return provider.requests[-1].refusal.partition(":")[0]

    return send
