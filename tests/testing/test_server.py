import asyncio
import json
from http.client import HTTPConnection
from threading import Barrier

import openai
import pytest

from ctxmw.testing import Failure, FakeProvider, Reply
from tests.testing.clients import Chat, user


def test_two_hundred_clients_are_served_at_once_and_never_mixed():
    everyone = Barrier(200, timeout=120)

    def echo(request):
        everyone.wait()
        return request.text

    async def ask_all(url):
        async with openai.AsyncOpenAI(base_url=url, api_key="unused", max_retries=0, timeout=120) as client:
            return await asyncio.gather(*(client.responses.create(model="m", input=str(n)) for n in range(200)))

    with FakeProvider(echo) as provider:
        responses = asyncio.run(ask_all(provider.openai_url))
    assert [response.output_text for response in responses] == [str(n) for n in range(200)]


def test_a_connection_is_kept_alive_until_the_provider_stops():
    def post():
        connection.request("POST", "/v1/responses", json.dumps({"model": "m", "input": "Hi"}))
        connection.getresponse().read()
        return connection.sock.getsockname()

    with FakeProvider() as provider:
        connection = HTTPConnection(provider.anthropic_url.removeprefix("http://"))
        assert post() == post()
    with pytest.raises(ConnectionError):
        post()


def test_a_delayed_answer_lets_the_client_time_out(provider):
    provider.model = Reply("Too late.", delay=3600)
    with pytest.raises(openai.APITimeoutError):
        Chat(provider).ask([user("Hi")], timeout=0.05)


def test_a_gateways_body_may_be_a_list(provider):
    provider.model = Failure(400, body=[{"error": {"message": "No."}}])
    with pytest.raises(openai.BadRequestError) as caught:
        Chat(provider).ask([user("Hi")])
    assert caught.value.body == [{"error": {"message": "No."}}]


def test_a_scripts_error_is_raised_once():
    provider = FakeProvider([])
    with pytest.raises(AssertionError, match="used up"), provider, pytest.raises(openai.InternalServerError):
        Chat(provider).ask([user("Hi")])
    provider.model = "Again"
    with provider:
        assert Chat(provider).ask([user("Hi")]).text == "Again"


def test_a_count_has_the_shape_that_the_sdk_declares(provider):
    counted = openai.types.responses.InputTokenCountResponse.model_validate(
        provider.handle("/v1/responses/input_tokens", {"model": "m", "input": "Hi"})[1]
    )
    assert counted.input_tokens == 4


def test_the_url_of_a_provider_that_is_not_listening_says_what_to_do():
    with pytest.raises(RuntimeError, match="with FakeProvider"):
        _ = FakeProvider().openai_url
