"""ContextMiddleware beside other middleware, on either side of it."""

import operator
from itertools import pairwise
from typing import Annotated

import pytest
from langchain.agents.middleware import (
    AgentState,
    ExtendedModelResponse,
    HumanInTheLoopMiddleware,
    LLMToolSelectorMiddleware,
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.types import Command

from ctxmw.testing import Failure, FakeProvider
from tests.adapters.langchain_bots import THREAD, WINDOW, ask, bot, chat, context, model
from tests.adapters.playing import NOTES, answers, calling, page, reader, summaries
from tests.conformance.world import is_summary
from tests.hosts.process import finish_background_work, forget_everything

LONG = "read 12"


@pytest.fixture
def provider():
    with FakeProvider(reader, window=WINDOW) as provider:
        yield provider


@pytest.fixture(params=["before", "after"])
def side(request):
    """Where the other middleware is listed."""
    return request.param


def beside(other, side, **options):
    return [other, context(**options)] if side == "before" else [context(**options), other]


def pages_read(count):
    """A stored turn that is long enough to be pruned for money."""
    messages = [HumanMessage("Read the pages.")]
    for number in range(count):
        call = {"name": "page", "args": {"number": number}, "id": f"c{number}"}
        messages += [AIMessage("", tool_calls=[call]), ToolMessage(page(number), tool_call_id=call["id"])]
    return [*messages, AIMessage("Done."), HumanMessage("Thanks."), AIMessage("Welcome.")]


def test_a_retry_never_turns_an_overflow_into_an_answer(provider, side, caplog):
    retry = ModelRetryMiddleware(max_retries=1, initial_delay=0, retry_on=(Exception,))
    assert ask(bot(provider, *beside(retry, side, context_limit=None)), LONG) == "Done."
    assert ("List ContextMiddleware after" in caplog.text) == (side == "after")


def test_a_retrys_excuse_never_becomes_the_summary(provider, side):
    provider.model = lambda request: Failure(500) if is_summary(request) else reader(request)
    chat(bot(provider, *beside(ModelRetryMiddleware(max_retries=1, initial_delay=0), side)), 10)
    assert summaries(provider) and not any("call failed" in request.text for request in provider.requests)


def test_an_outer_retry_pays_for_a_summary_once(provider):
    def script(request):
        is_first_after_summary = len(provider.requests) > 1 and is_summary(provider.requests[-2])
        return Failure(500) if is_first_after_summary and not is_summary(request) else reader(request)

    chat(bot(provider), 7)
    count, provider.model = len(summaries(provider)), script
    forget_everything()
    assert set(chat(bot(provider, ModelRetryMiddleware(initial_delay=0), context()), 7)) == {"Noted."}
    assert len(summaries(provider)) == 2 * count > 0


def test_a_smaller_fallback_gets_a_view_that_fits(provider, side):
    provider.window = {"m": 50_000, "small": WINDOW}
    provider.model = lambda request: Failure(503) if request.model == "m" else reader(request)
    fallback = ModelFallbackMiddleware(model(provider, "small"))
    assert ask(bot(provider, *beside(fallback, side, context_limit=provider.window)), LONG) == "Done."
    assert len(provider.refused) == (side == "after")


def test_an_inner_fallback_that_hides_an_overflow_is_reported(provider, caplog):
    provider.window = {"m": WINDOW, "large": 50_000}
    fallback = ModelFallbackMiddleware(model(provider, "large"))
    assert ask(bot(provider, context(context_limit=None), fallback), LONG) == "Done."
    assert caplog.text.count("List ContextMiddleware after") == 1


def test_prompt_caching_serves_the_calls_and_the_summary(provider, side):
    provider.window = 12_000
    caching = beside(AnthropicPromptCachingMiddleware(), side, context_limit=12_000)
    chat(bot(provider, *caching, model=model(provider, api="messages"), system_prompt="Be brief."), 24)
    assert not provider.refused
    assert summaries(provider)[0].cached_tokens > 0.7 * summaries(provider)[0].tokens
    steady = [b for a, b in pairwise(provider.requests) if b.extends(a) and a.tokens > 1_100 and not is_summary(b)]
    assert steady and all(request.cached_tokens for request in steady)


def test_what_the_pii_middleware_redacts_is_never_sent(provider, side):
    agent = bot(provider, *beside(PIIMiddleware("email"), side))
    ask(agent, "Write to ada@example.com about the plums")
    chat(agent, 8)
    ask(agent, "recall plums")
    assert "REDACTED" in provider.requests[-1].messages[-1].text
    assert not any("ada@example.com" in request.text for request in provider.requests)


@pytest.mark.parametrize("kept", [[], ["recall"]])
def test_a_tool_selector_decides_whether_stubs_name_recall(provider, side, kept):
    provider.window = {"m": WINDOW, "selector": WINDOW}
    provider.model = lambda request: '{"tools": ["page"]}' if request.model == "selector" else reader(request)
    selector = LLMToolSelectorMiddleware(model=model(provider, "selector"), always_include=kept)
    assert ask(bot(provider, *beside(selector, side)), LONG) == "Done."
    last = provider.requests[-1]
    assert "cleared" in last.text and ("recall" in last.text) == ("recall" in last.tools) == bool(kept)


def test_recall_answers_after_an_approval_in_another_process(provider, side):
    def build(**settings):
        return bot(provider, *beside(HumanInTheLoopMiddleware({"recall": True}), side), **settings)

    agent = build()
    ask(agent, "The plums are in the attic")
    chat(agent, 7)
    ask(agent, "recall plums")
    before = provider.requests[-1]
    forget_everything()
    build(checkpointer=agent.checkpointer).invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert NOTES in before.text and "attic" in provider.requests[-1].messages[-1].text


@wrap_model_call
def only_page(request, handler):
    return handler(request.override(tools=[tool for tool in request.tools if tool.name == "page"]))


def test_with_recall_a_long_history_is_pruned_for_money(provider):
    provider.window = 200_000
    bot(provider, context(context_limit=200_000)).invoke({"messages": [*pages_read(90), "Hello"]}, THREAD)
    assert "recall ref=" in answers(provider)[0].text


def test_behind_an_allow_list_nothing_is_hidden_for_money(provider, side):
    provider.window = 200_000
    agent = bot(provider, *beside(only_page, side, context_limit=200_000))
    agent.invoke({"messages": [*pages_read(90), "Hello"]}, THREAD)
    forget_everything()
    ask(agent, "Again")
    assert [request.text.count("Page ") for request in answers(provider)] == [90, 90]


@pytest.mark.parametrize("tools", [[page], []])
def test_behind_an_allow_list_what_must_go_does_not_name_recall(provider, side, tools):
    chat(bot(provider, *beside(only_page, side), tools=tools), 10)
    assert NOTES in provider.requests[-1].text
    assert not any("recall" in request.text for request in answers(provider))


def test_once_recall_is_refused_the_hidden_text_comes_back(provider, side, caplog):
    @wrap_tool_call
    def guard(request, handler):
        call = request.tool_call
        return handler(request) if call["name"] == "page" else ToolMessage("Not allowed.", tool_call_id=call["id"])

    script = iter([calling("recall", ref=2), "Sorry.", "Noted."])
    provider.window, provider.model = 200_000, lambda request: NOTES if is_summary(request) else next(script)
    agent = bot(provider, *beside(guard, side, context_limit=200_000))
    agent.invoke({"messages": [*pages_read(90), "Hello"]}, THREAD)
    assert caplog.text.count("refused ctxmw's recall tool") == 1
    forget_everything()
    ask(agent, "Again")
    assert [r.text.count("Page ") == 90 for r in answers(provider)] == [False, True, True]
    assert provider.requests[-1].tools == ["page"]


def test_langchains_summariser_beside_it_is_reported_once(provider, side, caplog):
    other = SummarizationMiddleware(model(provider), trigger=("messages", 6), keep=("messages", 2))
    chat(bot(provider, *beside(other, side)), 6)
    assert caplog.text.count("SummarizationMiddleware, remove it") == 1


@pytest.mark.parametrize("background", [False, True])
def test_an_inner_middlewares_state_comes_from_the_real_call(provider, background):
    class Heard(AgentState):
        heard: Annotated[list, operator.add]

    @wrap_model_call(state_schema=Heard)
    def listen(request, handler):
        response = handler(request)
        return ExtendedModelResponse(response, Command(update={"heard": [response.result[0].text]}))

    agent = bot(provider, context(background=background), listen)
    for turn in range(8):
        chat(agent, 1, start=turn)
        finish_background_work()
    assert summaries(provider) and agent.get_state(THREAD).values["heard"] == ["Noted."] * 8


def test_two_of_ours_are_refused_at_construction(provider):
    with pytest.raises(AssertionError, match="duplicate middleware"):
        bot(provider, context(), context())
