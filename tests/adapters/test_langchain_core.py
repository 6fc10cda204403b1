import subprocess
import sys

import pydantic
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.language_models import FakeListChatModel, ParrotFakeChatModel
from langchain_core.load import dumpd
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import ConfigurableField
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import create_react_agent

from ctxmw.engine import effects
from ctxmw.integrations._langchain_messages import read_reply
from ctxmw.integrations.langchain_core import conversation, manage, recall_tool
from ctxmw.testing import Failure, Message, Reply, ToolCall
from tests.adapters.sdks import long_talk
from tests.conformance.world import WINDOW, answered, breaks, chat, last, prose, summaries
from tests.hosts.bot import APIS, MODES
from tests.hosts.langchain_core_loop import ChatModelBot
from tests.hosts.process import forget_everything, on_the_loop

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::PendingDeprecationWarning")

OPTIONS = {"context_limit": WINDOW, "background": False}
THREAD = {"configurable": {"thread_id": "t1"}, "recursion_limit": 200}


class Verdict(pydantic.BaseModel):
    fine: bool


def plain(provider, api="chat", name="test-model"):
    return ChatModelBot(provider, api, options=None).make_model(name)


def call(runnable, mode, given, config=None):
    """The pieces of the answer."""

    async def acall():
        if mode == "async":
            return [await runnable.ainvoke(given, config)]
        return [piece async for piece in runnable.astream(given, config)]

    if mode.startswith("a"):
        return on_the_loop(acall())
    return [runnable.invoke(given, config)] if mode == "sync" else list(runnable.stream(given, config))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("api", APIS)
def test_a_chain_recovers_and_shows_nothing_of_the_summary(provider, api, mode):
    provider.overflow = "stream"
    prompt = ChatPromptTemplate([("system", "Be brief."), ("placeholder", "{history}")])
    chain = prompt | manage(plain(provider, api)) | StrOutputParser()

    assert "".join(call(chain, mode, {"history": long_talk()})) == "Done."
    assert provider.refused and last(provider).system == "Be brief."


@pytest.mark.parametrize("mode", MODES)
def test_message_history_carries_the_plan_over_a_restart(provider, mode):
    history, config = InMemoryChatMessageHistory(), {"configurable": {"session_id": "s1"}}

    def ask(text):
        call(RunnableWithMessageHistory(manage(plain(provider), **OPTIONS), lambda _: history), mode, text, config)

    while not summaries(provider):
        ask(prose(len(history.messages), 300))
    before = last(provider)
    forget_everything()
    ask("And now?")

    assert last(provider).extends(before) and len(summaries(provider)) == 1
    assert "ctxmw" not in str(last(provider).body)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("excerpt", [1, 3])
def test_a_stored_reply_to_another_prompt_costs_no_summary(provider, excerpt, restarts):
    """As in retrieval graphs, where one node reads the history and the next answers from a prompt of its own."""
    chat_model, history = manage(plain(provider), **OPTIONS), []

    def turn():
        history.append(HumanMessage(prose(len(history), 300)))
        history.append(chat_model.invoke(history, THREAD))
        request = last(provider)
        history.append(chat_model.invoke([*history[-excerpt:-1], "Answer from these passages."], THREAD))
        return request

    while not summaries(provider):
        before = turn()
    if restarts:
        forget_everything()

    assert turn().extends(before) and len(summaries(provider)) == 1


@pytest.mark.parametrize("api", APIS)
def test_a_react_agent_outlasts_the_window_and_can_recall(provider, model, api):
    tools = [*model.tools, recall_tool()]
    agent = create_react_agent(manage(plain(provider, api), **OPTIONS), tools, checkpointer=InMemorySaver())
    agent.invoke({"messages": ["read doc x20"]}, THREAD)
    assert "middle of doc1\n" not in last(provider).text
    model.script = [Reply(calls=[ToolCall("recall", {"query": "middle of doc1"})])]

    agent.invoke({"messages": ["What was in it?"]}, THREAD)

    assert "middle of doc1\n" in last(provider).messages[-1].text and not provider.refused


@pytest.mark.parametrize("how", ["messages", "events"])
@pytest.mark.parametrize("summariser", [None, "small"])
def test_a_graphs_streams_carry_only_the_answer(provider, how, summariser):
    chat_model = manage(plain(provider), **OPTIONS, summary_model=summariser and plain(provider, name=summariser))

    async def node(state):
        return {"messages": [await chat_model.ainvoke(state["messages"])]}

    async def streamed():
        graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(InMemorySaver())
        if how == "messages":
            return [m.text async for m, _ in graph.astream({"messages": long_talk()}, THREAD, stream_mode="messages")]
        events = graph.astream_events({"messages": long_talk()}, THREAD)
        return [e["data"]["output"].text async for e in events if e["event"] == "on_chat_model_end"]

    assert "".join(on_the_loop(streamed())) == "Done."
    assert "These are notes" in last(provider).text


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
@pytest.mark.parametrize("managed_first", [True, False])
def test_structured_output_binds_the_answer_and_not_the_summary(provider, model, api, method, managed_first):
    model.script = ['{"fine": true}' if method == "json_schema" else Reply(calls=[ToolCall("Verdict", {"fine": True})])]
    chat_model = manage(plain(provider, api), **OPTIONS) if managed_first else plain(provider, api)
    judge = chat_model.with_structured_output(Verdict, method=method, include_raw=True)
    judge = judge if managed_first else manage(judge, **OPTIONS)

    assert judge.invoke(long_talk()[-37:])["parsed"] == Verdict(fine=True)
    (summary,) = summaries(provider)
    assert "json_schema" not in str(summary.body) and "tool_choice" not in summary.body


def test_each_fallback_is_managed_within_its_own_limit(provider, model):
    provider.window = limits = {"large": 4 * WINDOW, "small": WINDOW}
    both = (
        plain(provider, name="large").with_retry(stop_after_attempt=1).with_fallbacks([plain(provider, name="small")])
    )
    model.script = [Failure(500, "Down.")]

    assert manage(both, context_limit=limits).invoke(long_talk()).text == "Done."
    assert provider.requests[0].tokens > WINDOW and not provider.refused


def test_the_copy_is_the_same_model_to_langchain(provider):
    original = plain(provider)
    managed = manage(manage(original, context_limit=100_000), **OPTIONS)
    tunable = managed.configurable_fields(temperature=ConfigurableField("heat"))

    tunable.invoke(long_talk(), {"configurable": {"heat": 0.5}})

    assert last(provider).body["temperature"] == 0.5 and not provider.refused
    assert isinstance(managed, ChatOpenAI) and dumpd(managed) == dumpd(original)
    assert "ctxmw" not in original.invoke("Hello").response_metadata


def test_a_model_that_always_streams_gives_its_callbacks_only_the_answer(provider):
    class Tokens(BaseCallbackHandler):
        text = ""

        def on_llm_new_token(self, token, **_):
            self.text += token

    tokens = Tokens()
    streaming = ChatOpenAI(
        model="m", base_url=provider.openai_url, api_key="unused", streaming=True, callbacks=[tokens]
    )

    manage(streaming, **OPTIONS).invoke(long_talk())

    assert tokens.text == "Done." and summaries(provider)


@pytest.mark.parametrize("mode", MODES)
def test_a_model_with_only_some_of_the_methods_works_in_every_mode(mode):
    pieces = call(manage(ParrotFakeChatModel()), mode, [AIMessage("Hello")])

    assert "".join(piece.text for piece in pieces) == "Hello"
    assert sum("ctxmw" in piece.response_metadata for piece in pieces) == 1


def test_a_model_that_counts_its_own_calls_goes_on_counting():
    managed = manage(FakeListChatModel(responses=["one", "two"]))

    assert [managed.invoke("Hello").text for _ in range(2)] == ["one", "two"]


@pytest.mark.parametrize("mode", MODES)
def test_a_direct_call_is_known_by_its_config(provider, mode):
    managed = manage(plain(provider))
    conversation(managed, ["Hello"], THREAD).pin("Ada likes tea.")

    call(managed, mode, "Hello", THREAD)

    assert "Ada likes tea." in last(provider).text


def test_mistakes_are_named(provider):
    with pytest.raises(TypeError, match="no chat model in this StrOutputParser"):
        manage(StrOutputParser())
    with pytest.raises(TypeError, match="ContextMiddleware"):
        manage(create_react_agent(plain(provider), []))
    with pytest.raises(ValueError, match="takes a LangChain chat model"):
        manage(plain(provider), summary_model="small")
    with pytest.raises(TypeError, match="not a managed chat model"):
        conversation(plain(provider), [])


def test_it_needs_neither_langchain_nor_langgraph():
    code = """
import sys
sys.modules.update(langchain=None, langgraph=None)
from langchain_core.language_models import FakeListChatModel
from ctxmw.engine import effects
from ctxmw.integrations._langchain_messages import read_reply
from ctxmw.integrations.langchain_core import manage
print(manage(FakeListChatModel(responses=["works"])).invoke("Hello").text)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "works\n"


def test_a_result_for_a_call_that_only_the_server_holds_is_sent(provider, model):
    model.script = [Reply(calls=[ToolCall("read", {"name": "a"})])]
    chat_model = manage(plain(provider, "responses")).bind_tools(model.tools)
    asked = chat_model.invoke("Read a.")

    result = ToolMessage("Forty-two.", tool_call_id=asked.tool_calls[0]["id"])
    assert chat_model.invoke([result], previous_response_id=asked.response_metadata["id"]).text == "Done."
    assert last(provider).messages[-1].text == "Forty-two."


def test_a_result_that_goes_on_with_an_interaction_of_geminis_is_sent():
    assert (
        manage(ParrotFakeChatModel()).invoke([ToolMessage("42", tool_call_id="a")], previous_interaction_id="i").text
        == "42"
    )


def test_an_answer_that_is_a_legacy_call_gets_no_filler(provider):
    called = AIMessage("", additional_kwargs={"function_call": {"name": "f", "arguments": "{}"}})
    view = conversation(manage(plain(provider)), ["Go.", called, "Well?"]).view()
    assert view[1] == called


@pytest.mark.parametrize("mode", MODES)
def test_a_deleted_message_leaves_no_copy_in_the_plans_of_older_replies(provider, model, mode):
    model.summary = lambda request: (
        "## Goal\nThe code is PELICAN." if "PELICAN" in request.text else "## Goal\nNothing of note."
    )
    bot = ChatModelBot(provider, mode=mode, options=OPTIONS)
    bot.add([*chat(1), Message("user", "Go on."), Message("assistant", "The code is PELICAN."), *chat(28)])
    for _ in range(4):
        bot.ask("More.")
    bot.delete(2, 4)
    assert repr(bot.stored).count("PELICAN") > 1

    for _ in range(2):
        bot.ask("More.")

    assert "PELICAN" not in repr(bot.stored)


def test_a_message_removed_from_a_graph_leaves_no_copy_in_its_state(provider, model):
    model.summary = lambda request: (
        "## Goal\nThe code is PELICAN." if "PELICAN" in request.text else "## Goal\nNothing of note."
    )
    agent = create_react_agent(manage(plain(provider), **OPTIONS), [], checkpointer=InMemorySaver())
    agent.invoke({"messages": ["Hello.", AIMessage("The code is PELICAN.", id="secret"), *long_talk()]}, THREAD)
    assert repr(agent.invoke({"messages": ["More."]}, THREAD)).count("PELICAN") == 3

    agent.invoke({"messages": [RemoveMessage("secret"), "More."]}, THREAD)
    agent.invoke({"messages": ["More."]}, THREAD)

    assert "PELICAN" not in repr(agent.get_state(THREAD).values)


def test_a_plan_that_is_put_on_a_prefilled_reply_is_emptied_in_its_turn(provider):
    managed, history = manage(plain(provider), **OPTIONS), convert_to_messages(long_talk())
    for _ in range(8):
        history += [HumanMessage("More."), prefilled := AIMessage("Answer: ")]
        reply = managed.invoke(history, THREAD)
        prefilled.content += reply.content
        prefilled.response_metadata = reply.response_metadata

    assert not history[-11].response_metadata["ctxmw"].keys() - {"texts"}


def test_the_plan_is_found_after_a_message_is_inserted_before_it(provider):
    bot = ChatModelBot(provider, options=OPTIONS)
    bot.add(chat(28))
    for _ in range(4):
        bot.ask("More.")
    written = len(summaries(provider))

    bot.stored.insert(1, SystemMessage("The time is noon."))
    bot.ask("More.")

    assert len(summaries(provider)) == written > 0


def test_a_call_on_an_excerpt_costs_the_history_no_summary(provider):
    bot = ChatModelBot(provider, options=OPTIONS)
    bot.add(chat(28))
    for _ in range(4):
        bot.ask("More.")
        bot.bound.invoke(bot.stored[-4:])
        bot.restart()

    assert breaks(answered(provider)[::2]) == 0


def test_a_cached_response_stays_within_its_conversation(provider):
    managed = manage(plain(provider).model_copy(update={"cache": InMemoryCache()}))
    conversation(managed, ["Hello"], THREAD).pin("Ada likes tea.")

    replies = [managed.invoke("Hello", config) for config in (THREAD, THREAD, {"configurable": {"thread_id": "t2"}})]

    assert len(provider.requests) == 2 and "Ada" not in repr(replies[2])


@pytest.mark.parametrize(
    "details",
    [
        {"cache_read": 600, "cache_creation": 300},
        {"priority_cache_read": 600, "priority_cache_creation": 300, "priority": 100},
        {"cache_read": 600, "cache_creation": 0, "ephemeral_5m_input_tokens": 300, "ephemeral_1h_input_tokens": None},
    ],
)
def test_cache_figures_are_read_under_each_of_their_names(details):
    message = AIMessage("Yes.")
    message.usage_metadata = {"input_tokens": 1_000, "output_tokens": 5, "input_token_details": details}

    assert read_reply(effects.Reply(), message).usage == effects.Usage(1_000, 600, 5, 300)
