"""A refusal of something optional that ctxmw did costs one retry, in whatever words it comes."""

import pytest

from ctxmw.testing import Failure
from tests.conformance.world import answered, is_summary, last, work
from tests.hosts.bot import APIS, MODES

UNHEARD_OF = "Gateway rule 17 forbids this shape."


def refusing(provider, model, is_refused, **failure):
    """Returns the list to which each refused request of the agent's is added."""
    refused = []

    def play(request):
        if not is_refused(request):
            return model(request)
        refused.extend([] if is_summary(request) else [request])
        return Failure(400, UNHEARD_OF, **failure)

    provider.model = play
    return refused


@pytest.mark.matrix(api=["chat", "messages"], mode=MODES, where=lambda host: host.is_agent)
def test_a_refusal_of_recall_costs_one_request_even_inside_a_stream(make_bot, provider, model, events):
    refused = refusing(provider, model, lambda request: "recall" in request.tools, in_stream=True)
    bot = make_bot()
    assert bot.ask("read doc x2") == "Done."
    assert model.ran == ["doc0", "doc1"]
    assert len(refused) == 1
    assert [event.reason.endswith("our tools") for event in events] == [True]


@pytest.mark.matrix(where=lambda host: host.is_agent)
def test_the_next_conversation_is_spared_that_refusal(make_bot, provider, model):
    refused = refusing(provider, model, lambda request: "recall" in request.tools)
    bot = make_bot()
    for bot.conversation_id in "first", "second":
        assert bot.ask("Hello.") == "Done."
    assert len(refused) == 1


@pytest.mark.matrix(api=["messages"])
def test_a_refusal_of_cache_fields_does_not_cost_recall(make_bot, provider, model):
    refused = refusing(provider, model, lambda request: "cache_control" in str(request.body))
    model.page_tokens = 400
    assert make_bot().ask("read doc x5") == "Done."
    assert 1 <= len(refused) <= 2
    assert "recall" in last(provider).tools


@pytest.mark.matrix(api=APIS)
def test_what_was_hidden_but_fits_is_shown_again_and_the_pins_stay(make_bot, provider, model):
    provider.window = 20_000
    refused = refusing(provider, model, lambda request: "recall ref=" in request.text or "[Checkpoint" in request.text)
    bot = make_bot(pinned=["Prices are in euros."], max_tokens=500, background=False)
    bot.add(work(17, tokens=1_000))
    for _ in range(3):
        assert bot.ask("And now?") == "Done."
    assert len(refused) == 1
    assert "middle of old0" in last(provider).text
    assert "Prices are in euros." in last(provider).text


@pytest.mark.matrix(api=["messages"])
def test_reasoning_goes_where_it_is_refused_after_an_edit_that_the_limit_demands(make_bot, provider, model):
    def is_stale(request):
        return "middle of doc0" not in request.text and "First thought." in str(request.body)

    provider.bind_thinking, model.thinking = False, "First thought."
    refused = refusing(provider, model, lambda request: is_stale(request) and len(model.ran) > 2)
    bot = make_bot(compact=False)
    bot.ask("read doc x4")
    model.thinking = "Later thought."
    assert bot.ask("read more x12") == "Done."
    assert 1 <= len(refused) <= 2  # the first edit may have been one that could be undone
    assert max(request.tokens for request in answered(provider)) <= provider.window


def test_an_error_that_is_not_ours_reaches_the_caller_and_nothing_is_remembered(make_bot, provider, model, events):
    bot = make_bot(background=False)
    bot.add(work(14))
    bot.ask("Hello.")
    before, events[:] = last(provider), []
    refused = refusing(provider, model, lambda request: True)
    with pytest.raises(Exception, match=UNHEARD_OF):
        bot.ask("And now?")
    assert len(refused) <= 2
    provider.model = model
    bot.ask("And now?")
    assert last(provider).extends(before)
    assert not [event for event in events if "took it without" in event.reason]


@pytest.mark.parametrize(
    "failure",
    [
        Failure(401, "Who are you?"),
        Failure(429, "Slow down."),
        Failure(500, "Something broke.", in_stream=True),
        Failure(400, "We won't answer that.", code="content_policy_violation"),
    ],
    ids=["login", "rate limit", "server", "content"],
)
@pytest.mark.matrix(api=["chat"], where=lambda host: host.is_agent)
def test_what_no_other_request_would_cure_is_not_retried(make_bot, provider, failure):
    provider.fail_next(failure)
    with pytest.raises(Exception, match=failure.message[:-1]):
        make_bot().ask("Hello.")
    assert len(provider.requests) == 1


def test_a_request_that_was_not_changed_is_not_retried(make_bot, provider):
    provider.fail_next(Failure(400, UNHEARD_OF), times=2)
    with pytest.raises(Exception, match=UNHEARD_OF):
        make_bot(tools=[]).ask("Hello.")
    first = provider.requests[0]
    has_our_key = "session_id" in first.body or "x-grok-conv-id" in first.headers  # at OpenRouter and xAI
    assert len(provider.requests) == 1 + has_our_key
