"""ContextMiddleware with the features of `create_agent` and LangGraph."""

import pytest
from langchain.agents.middleware import dynamic_prompt, wrap_model_call
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain.tools import ToolRuntime
from langchain_aws import ChatBedrockConverse
from langchain_core.messages import RemoveMessage
from langchain_groq import ChatGroq
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel

from ctxmw.integrations.langchain import ContextMiddleware, conversation
from ctxmw.integrations.langchain_core import manage
from ctxmw.testing import FakeProvider
from tests.adapters.langchain_bots import THREAD, WINDOW, ask, bot, chat, context, model
from tests.adapters.playing import NOTES, answers, calling, page, reader, summaries
from tests.conformance.world import is_summary
from tests.hosts.process import forget_everything, on_the_loop

LONG = "read 12"
NOWHERE = "http://127.0.0.1:9"


@pytest.fixture
def provider():
    with FakeProvider(reader, window=WINDOW) as provider:
        yield provider


class Answer(BaseModel):
    """The answer."""

    text: str


def structured(request):
    if is_summary(request):
        return NOTES
    return calling("Answer", text="fine") if "Answer" in request.tools else '{"text": "fine"}'


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
@pytest.mark.parametrize(
    ("answer", "profile"),
    [(ToolStrategy(Answer), {}), (ProviderStrategy(Answer), {}), (Answer, {}), (Answer, {"structured_output": True})],
    ids=["tool", "provider", "bare as tool", "bare as provider"],
)
def test_a_summary_drops_the_output_schema_and_keeps_the_prefix(provider, api, answer, profile):
    provider.model = structured
    agent = bot(provider, model=model(provider, api=api, profile=profile), response_format=answer)
    chat(agent, 7)
    assert agent.get_state(THREAD).values["structured_response"] == Answer(text="fine")
    first = summaries(provider)[0]
    assert first.extends(provider.requests[provider.requests.index(first) - 1])
    assert not first.body.keys() & {"response_format", "output_config", "output_format", "tool_choice"}
    assert NOTES in provider.requests[-1].text and not provider.refused


def test_recall_searches_when_a_strict_schema_makes_the_model_fill_in_everything(provider):
    provider.model = ['{"text": "fine"}', calling("recall", query="plums", ref=0, offset=0), '{"text": "fine"}']
    agent = bot(provider, response_format=ProviderStrategy(Answer))
    agent.invoke({"messages": ["Hello", "The plums are in the attic"]}, THREAD)
    ask(agent, "Where?")
    assert "attic" in provider.requests[-1].messages[-1].text


def test_a_model_given_by_name_is_managed(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.openai_url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    chat(bot(provider, context(summary_model="openai:gpt-4o-mini"), model="openai:gpt-4o"), 8)
    assert {request.model for request in summaries(provider)} == {"gpt-4o-mini"} and not provider.refused


def test_a_switch_to_a_smaller_model_of_another_provider_fits_at_once(provider):
    provider.window, models = {"m": 50_000, "small": WINDOW}, [model(provider)]
    switch = wrap_model_call(lambda request, handler: handler(request.override(model=models[-1])), name="Switch")
    agent = bot(provider, switch, context(context_limit=provider.window))
    ask(agent, LONG)
    models.append(model(provider, "small", "messages"))
    assert ask(agent, "Hello") == "Noted."
    assert answers(provider, "m")[-1].tokens > WINDOW and not provider.refused


def test_time_travel_sends_what_was_sent_then_and_nothing_later(provider):
    agent = bot(provider)
    chat(agent, 7)
    then, before = agent.get_state(THREAD).config, provider.requests[-1]
    ask(agent, "The word is SECRET-plum")
    chat(agent, 7, start=7)
    assert "SECRET-plum" in provider.requests[-1].text
    ask(agent, "Hello", then)
    assert provider.requests[-1].extends(before) and "SECRET-plum" not in provider.requests[-1].text


def test_a_removed_message_leaves_the_plan_too(provider):
    agent = bot(provider)
    chat(agent, 1)
    ask(agent, "The word is SECRET-plum")
    chat(agent, 8, start=1)
    agent.update_state(THREAD, {"messages": [RemoveMessage(agent.get_state(THREAD).values["messages"][2].id)]})
    ask(agent, "Hello")
    assert "SECRET-plum" not in repr(agent.get_state(THREAD).values) + provider.requests[-1].text


@pytest.mark.parametrize("own_checkpoints", [None, True])
def test_as_a_subgraph_it_keeps_its_summary_from_turn_to_turn(provider, own_checkpoints):
    chat(bot(provider), 12)
    alone = [request.text for request in provider.requests]
    provider.requests.clear()
    forget_everything()
    graph = StateGraph(MessagesState).add_node("agent", bot(provider, checkpointer=own_checkpoints))
    chat(graph.add_edge(START, "agent").compile(checkpointer=InMemorySaver()), 12)
    assert [request.text for request in provider.requests] == alone


def test_a_chained_responses_model_resends_its_history(provider):
    assert ask(bot(provider, model=model(provider, api="responses", use_previous_response_id=True)), LONG) == "Done."
    assert not provider.refused and not any("previous_response_id" in r.body for r in provider.requests)


def test_an_applications_own_recall_keeps_its_name(provider):
    def recall(query: str) -> str:
        """Look in the CRM."""
        return "From the CRM."

    ask(bot(provider, tools=[recall]), "recall plums")
    assert provider.requests[-1].tools == ["recall", "recall_history"]
    assert provider.requests[-1].messages[-1].text == "From the CRM."


def test_looking_shows_the_next_request_and_changes_nothing(provider):
    agent = bot(provider, system_prompt="Be brief.")
    chat(agent, 7)
    before = agent.get_state(THREAD), len(provider.requests)
    view = conversation(agent, THREAD).view()
    assert (agent.get_state(THREAD), len(provider.requests)) == before
    ask(agent, "Hi")
    assert [message.text for message in view] == [message.text for message in provider.requests[-1].messages[1:-1]]


def test_a_compaction_between_turns_is_saved_and_read_from_the_cache(provider):
    agent = bot(provider, context(context_limit=50_000), system_prompt="Be brief.")
    chat(agent, 4)
    assert on_the_loop(conversation(agent, THREAD).acompact())
    assert summaries(provider)[0].extends(answers(provider)[-1]) and not agent.get_state(THREAD).next
    forget_everything()
    ask(agent, "Hello")
    assert NOTES in provider.requests[-1].text and len(summaries(provider)) == 1


@pytest.mark.parametrize("by", ["runtime", "config"])
def test_a_tool_can_look_and_pin(provider, by):
    seen = []

    def check(runtime: ToolRuntime) -> str:
        """Check."""
        handle = conversation(runtime) if by == "runtime" else conversation(agent, runtime.config)
        seen.extend([handle.is_visible(1), handle.is_visible(runtime.state["messages"][-2])])
        handle.pin("Answer in Dutch.")
        return "Checked."

    agent = bot(provider, tools=[page, check])
    chat(agent, 7)
    ask(agent, "call check")
    assert seen == [False, True] and "Answer in Dutch." in provider.requests[-1].text


def test_a_sync_tool_in_an_async_run_can_compact(provider):
    def tidy(runtime: ToolRuntime) -> str:
        """Tidy."""
        return str(conversation(runtime).compact())

    agent = bot(provider, context(context_limit=50_000), tools=[tidy])
    chat(agent, 4)
    on_the_loop(agent.ainvoke({"messages": ["call tidy"]}, THREAD))
    assert NOTES in provider.requests[-1].text


def test_a_model_that_is_managed_too_is_reported(provider, caplog):
    chat(bot(provider), 1)
    assert "managed twice" not in caplog.text
    chat(bot(provider, model=manage(model(provider))), 2)
    assert caplog.text.count("managed twice") == 1


def test_a_handle_says_what_it_lacks(provider):
    with pytest.raises(ValueError, match="messages="):
        conversation(bot(provider, checkpointer=None))
    with pytest.raises(ValueError, match="thread_id"):
        conversation(bot(provider))
    with pytest.raises(ValueError, match="thread_id"):
        conversation(bot(provider), "1")


def test_a_handle_asks_for_the_context_that_a_middleware_reads(provider):
    prompt = dynamic_prompt(lambda request: f"You serve {request.runtime.context['name']}.")
    agent = bot(provider, prompt, context())

    with pytest.raises(TypeError, match="pass context="):
        conversation(agent, THREAD).status()
    assert conversation(agent, THREAD, context={"name": "Ada"}).status().system


def test_a_handle_on_an_unmanaged_agent_calls_no_model(provider):
    other = wrap_model_call(lambda request, handler: handler(request), name="Other")
    with pytest.raises(TypeError, match="ContextMiddleware"):
        conversation(bot(provider, other), THREAD).status()
    assert not provider.requests


def bedrock():
    keys = {"aws_access_key_id": "unused", "aws_secret_access_key": "unused"}
    return ChatBedrockConverse(model="us.amazon.nova-pro-v1:0", region_name="us-east-1", base_url=NOWHERE, **keys)


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: ChatOpenAI(model="openai/gpt-4o", base_url=f"{NOWHERE}/openrouter/v1", api_key="unused"), 128_000),
        (lambda: ChatGroq(model="llama-3.3-70b-versatile", base_url=NOWHERE, api_key="unused"), 131_072),
        (bedrock, 300_000),
        (lambda: ChatOllama(model="llama3.1:8b", base_url=NOWHERE), 128_000),
        (lambda: ChatOllama(model="llama3.1:8b", base_url=NOWHERE, num_ctx=16_384), 16_384),
    ],
)
def test_the_limit_is_found_behind_other_providers(provider, make, limit):
    """A status makes no call."""
    assert conversation(bot(provider, ContextMiddleware(), model=make()), THREAD).status().limit == limit


def test_a_model_that_is_edited_in_place_is_read_again(provider):
    provider.window, edited = {"m": 50_000, "small": WINDOW}, model(provider)
    agent = bot(provider, context(context_limit=provider.window), model=edited)
    ask(agent, LONG)
    edited.model_name = "small"
    assert ask(agent, "read 1") == "Done."
    assert provider.requests[-1].model == "small" and not provider.refused


def test_tools_and_settings_that_are_edited_in_place_are_sent_as_they_are_now(provider):
    extra, settings = [], {"extra_body": {"mood": "calm"}}

    @wrap_model_call
    def add(request, handler):
        return handler(request.override(tools=[*request.tools, *extra], model_settings=settings))

    agent = bot(provider, add, context())
    ask(agent, "read 1")
    extra.append({"type": "function", "function": {"name": "weigh", "parameters": {"type": "object"}}})
    ask(agent, "read 1")
    assert "weigh" in provider.requests[-1].tools
    extra[0]["function"]["name"], settings["extra_body"]["mood"] = "recall", "keen"
    ask(agent, "read 1")
    last = provider.requests[-1]
    assert last.body["mood"] == "keen" and list(last.tools).count("recall") == 1 and "weigh" not in last.tools


@pytest.mark.parametrize("part", ["tools", "model_settings"])
def test_what_a_later_middleware_edits_for_one_thread_is_not_sent_for_another(provider, part):
    @wrap_model_call
    def add(request, handler):
        tool = {"type": "function", "function": {"name": "weigh", "parameters": {"type": "object", "examples": []}}}
        return handler(request.override(**{part: [tool] if part == "tools" else {"extra_body": {"examples": []}}}))

    @wrap_model_call
    def fill_in(request, handler):
        holder = request.tools[0]["function"]["parameters"] if part == "tools" else request.model_settings["extra_body"]
        holder["examples"].append(request.messages[-1].text)
        return handler(request)

    agent, names = bot(provider, add, context(), fill_in, tools=[]), ["PELICAN", "WALRUS", "OTTER"]
    for name in names:
        ask(agent, name, {"configurable": {"thread_id": name}})
        assert [each for each in names if each in str(provider.requests[-1].body)] == [name]


def test_limits_that_are_edited_in_place_are_followed(provider):
    provider.window, limits = 50_000, {"m": 50_000}
    agent = bot(provider, context(context_limit=limits))
    ask(agent, LONG)
    assert provider.requests[-1].tokens > WINDOW
    limits["m"] = WINDOW
    ask(agent, "Hello")
    assert provider.requests[-1].tokens < WINDOW
