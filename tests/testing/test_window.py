import base64
import random

import pytest

from ctxmw.testing import Failure, FakeProvider, count_tokens
from tests.testing.clients import API_ERRORS, Responses, assistant, user

TOO_LONG = [user("oldest " * 9000), assistant("Noted"), user("newest")]


def test_the_window_is_exact(provider, client, refusal):
    provider.window = client.ask([user("word " * 50)]).prompt_tokens
    assert client.ask([user("word " * 50)]).text == "OK"
    assert refusal(client, [user("word " * 51)]) == "overflow"


def test_tools_count_toward_the_window(provider, client, refusal):
    provider.window = 100
    assert refusal(client, [user("Hi")], tools=[client.tool(f"tool{n}") for n in range(9)]) == "overflow"


@pytest.mark.parametrize(("style", "has_sizes"), [("numbers", True), ("plain", False)])
def test_a_400_states_the_sizes_or_not(provider, client, stream, style, has_sizes):
    provider.overflow = style
    with pytest.raises(API_ERRORS) as caught:
        client.ask(TOO_LONG, stream=stream)
    assert caught.value.status_code == 400
    assert [str(size) in caught.value.message for size in (8000, provider.refused[0].tokens)] == [has_sizes] * 2


def test_overflow_can_arrive_inside_a_stream(provider, client):
    provider.overflow = "stream"
    with pytest.raises(API_ERRORS, match="context window") as caught:
        client.ask(TOO_LONG, stream=True)
    assert getattr(caught.value, "status_code", 200) == 200


def test_overflow_can_arrive_as_a_stop_reason(provider, client, stream):
    provider.overflow = "stop"
    answer = client.ask(TOO_LONG, stream=stream)
    assert (answer.text, answer.prompt_tokens, len(provider.refused)) == ("", 8000, 1)
    assert answer.stop in ("model_context_window_exceeded", "length", "max_output_tokens")


def test_overflow_can_be_worded_by_the_test(provider, client, refusal):
    provider.overflow = lambda request: Failure(503, f"{request.tokens} is too many")
    assert refusal(client, TOO_LONG, status=503) == "overflow"


def test_silent_truncation_drops_the_oldest_and_reports_what_was_read(provider, client):
    provider.overflow = "truncate"
    answer = client.ask(TOO_LONG)
    (request,) = provider.accepted
    assert request.text == "Noted\nnewest"
    assert answer.prompt_tokens == request.tokens < 20
    assert request.truncated_tokens > 9000


def test_silent_truncation_cuts_into_a_single_huge_message(provider, client):
    provider.overflow = "truncate"
    assert client.ask([user("START " + "word " * 9000 + "END")]).prompt_tokens == 8000
    assert "START" not in provider.requests[0].text
    assert provider.requests[0].text.endswith("END")


def test_responses_truncates_on_request_and_keeps_the_instructions(provider):
    Responses(provider).ask(TOO_LONG, truncation="auto", instructions="Be brief")
    assert provider.accepted[0].text == "Be brief\nNoted\nnewest"


def test_the_output_allowance_counts_only_when_reserved(provider, client, refusal):
    assert client.ask([user("Hi")], **{client.allowance: 8000}).text == "OK"
    provider.reserve_output = True
    assert refusal(client, [user("Hi")], **{client.allowance: 8000}) == "output_budget"
    assert refusal(client, TOO_LONG, **{client.allowance: 8000}) == "overflow"


def test_each_model_has_its_own_window(provider, client, refusal):
    provider.window = {"small": 1000, "large": 100_000}
    assert client.ask(TOO_LONG, model="large").text == "OK"
    assert refusal(client, TOO_LONG, model="small") == "overflow"
    assert refusal(client, TOO_LONG, model="other", status=404) == "not_found"


def test_an_image_costs_few_tokens_but_all_its_bytes(provider, client, refusal):
    history = [user("Look"), client.call("a"), client.result("a", [client.image("QUJD" * 100_000)])]
    assert 1000 < client.ask(history).prompt_tokens < 1100
    assert provider.requests[0].messages[-1].media == 1
    provider.max_bytes = 300_000
    assert refusal(client, history, status=413) == "payload"


def test_dense_text_and_other_scripts_cost_more_than_prose():
    prose = "The committee will meet again on Thursday to review the budget. "
    noise = base64.b64encode(random.Random(0).randbytes(600)).decode()
    prose_rate, noise_rate, chinese_rate = (count_tokens(text) / len(text) for text in (prose, noise, "委员会周四开会"))
    assert prose_rate < 0.25 < 0.5 < noise_rate < chinese_rate


def test_a_replaced_counter_is_asked_once_for_each_text():
    asked = []
    provider = FakeProvider(count=lambda text: asked.append(text) or 100 * len(text))
    for _ in range(2):
        provider.handle("/v1/responses", {"model": "m", "input": "Hello"})
    assert asked.count("Hello") == 1
    assert 500 <= provider.requests[1].tokens < 510
