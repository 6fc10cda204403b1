"""The standing text of LangChain and deepagents, and what their tools declare."""

import functools

import pytest
from langchain.agents import create_agent, middleware
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core import messages
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from ctxmw.testing import FakeProvider, Reply, ToolCall
from tests.adapters import standing
from tests.adapters.langchain_bots import THREAD, ask, bot, context, model
from tests.adapters.playing import answers, calling, filler, page, summaries
from tests.adapters.standing import WORDS, assert_outlasts, playing
from tests.hosts.process import finish_background_work, on_the_loop

marks_decisions = pytest.mark.skipif(
    not hasattr(messages, "add_notification_metadata"), reason="this LangChain does not mark a reviewer's words"
)
ours = functools.partial(context, context_limit=standing.WINDOW)


def ship(crate: str) -> str:
    """Ship a crate."""
    return "Shipped."


def test_the_latest_todo_list_stays_and_the_one_before_goes():
    older = ["Count the crates in the north yard.", "Count those in the south yard.", "Borrow a forklift."]
    lists = [[{"content": text, "status": "pending"} for text in texts] for texts in (older, [WORDS])]
    with playing(*(calling("write_todos", todos=todos) for todos in lists)) as provider:
        agent = bot(provider, middleware.TodoListMiddleware(), ours())
        ask(agent, "Plan it.")
        assert_outlasts(provider, functools.partial(ask, agent))
    assert "forklift" not in answers(provider)[-1].text


@marks_decisions
@pytest.mark.parametrize(
    "decision",
    [
        {"type": "reject", "message": WORDS},
        {"type": "respond", "message": WORDS},
        {"type": "edit", "edited_action": {"name": "ship", "args": {"crate": WORDS}}},
    ],
    ids=lambda decision: decision["type"],
)
def test_a_reviewers_decision_stays(decision):
    review = middleware.HumanInTheLoopMiddleware({"ship": True}, edit_notice="The foreman changed this.")
    with playing(calling("ship", crate="c1")) as provider:
        agent = bot(provider, review, ours(), tools=[page, ship])
        ask(agent, "Ship it.")
        agent.invoke(Command(resume={"decisions": [decision]}), THREAD)
        assert_outlasts(provider, functools.partial(ask, agent))


def test_the_answer_to_a_tools_own_interrupt_stays():
    def foreman(topic: str) -> str:
        """Check with the foreman."""
        return interrupt(topic)

    with playing(calling("foreman", topic="crates")) as provider:
        agent = bot(provider, ours(), tools=[page, foreman])
        ask(agent, "Check first.")
        agent.invoke(Command(resume=WORDS), THREAD)
        assert_outlasts(provider, functools.partial(ask, agent))


@pytest.mark.skipif(not hasattr(middleware, "ToolSearchMiddleware"), reason="this LangChain has no tool search")
def test_the_definitions_that_a_renamed_tool_search_found_stay():
    hidden = StructuredTool.from_function(ship, description=f"Ship a crate. {WORDS}")
    search = middleware.ToolSearchMiddleware(searchable_tools=["ship"], search_tool_name="catalog", loading="dispatch")
    with playing(calling("catalog", query="ship a crate")) as provider:
        agent = bot(provider, search, ours(), tools=[page, hidden])
        ask(agent, "Find a way.")
        assert_outlasts(provider, functools.partial(ask, agent))


def test_a_reference_that_loads_a_deferred_tool_stays():
    def catalog() -> list:
        """Load more."""
        return [{"type": "tool_reference", "tool_name": "ship"}]

    deferred = tool(extras={"defer_loading": True})(ship)
    with playing(calling("catalog")) as provider:
        agent = bot(provider, ours(), model=model(provider, api="messages"), tools=[page, catalog, deferred])
        ask(agent, "Find a way.")
        assert_outlasts(provider, functools.partial(ask, agent), text="")
    assert all("tool_reference" in str(request.body["messages"]) for request in answers(provider)[1:])


def deep_agent(provider, folder, **settings):
    deepagents = pytest.importorskip("deepagents")
    (folder / "skills/crates").mkdir(parents=True)
    (folder / "skills/crates/SKILL.md").write_text(f"---\nname: crates\ndescription: Shipping.\n---\n{WORDS}\nThe end.")
    (folder / "AGENTS.md").write_text(WORDS)
    backend = deepagents.backends.FilesystemBackend(root_dir=folder, virtual_mode=True)
    settings |= {"backend": backend, "middleware": [ours()], "checkpointer": InMemorySaver()}
    return deepagents.create_deep_agent(model(provider), [page, ship], system_prompt="Be brief.", **settings)


def test_a_deepagents_skill_stays_when_its_next_page_is_read(tmp_path):
    pages = [calling("read_file", file_path="/skills/crates/SKILL.md", offset=line, limit=5) for line in (0, 5)]
    with playing(*pages) as provider:
        agent = deep_agent(provider, tmp_path, skills=["/skills/"])
        ask(agent, "Get ready.")
        assert_outlasts(provider, functools.partial(ask, agent))


def test_a_pinned_deepagents_skill_stays(tmp_path):
    with playing() as provider:
        agent = deep_agent(provider, tmp_path, skills=["/skills/"])
        agent.invoke({"messages": ["Get ready."], "pinned_skills": ["crates"]}, THREAD)
        assert_outlasts(provider, functools.partial(ask, agent))


def test_deepagents_memory_stays(tmp_path):
    with playing() as provider:
        assert_outlasts(provider, functools.partial(ask, deep_agent(provider, tmp_path, memory=["/AGENTS.md"])))


def test_a_refusal_at_a_deepagents_interrupt_stays(tmp_path):
    with playing(calling("ship", crate="c1")) as provider:
        agent = deep_agent(provider, tmp_path, interrupt_on={"ship": True})
        ask(agent, "Ship it.")
        agent.invoke(Command(resume={"decisions": [{"type": "reject", "message": WORDS}]}), THREAD)
        assert_outlasts(provider, functools.partial(ask, agent))


async def research(provider, tools):
    agent = bot(provider, context(context_limit=standing.LARGE_WINDOW), tools=[standing.source, *tools])
    await agent.ainvoke({"messages": ["Compare the depots."]}, {"recursion_limit": 500, **THREAD})


@pytest.mark.parametrize(("name", "stays"), [("stock", True), ("restock", False)])
def test_an_mcp_servers_annotations_decide_whether_a_turn_has_acted(name, stays):
    pytest.importorskip("fastmcp")
    from langchain.mcp import MCPAdapter

    async def connect_and_research():
        async with MCPAdapter(standing.depot_server()) as adapter:
            await research(provider, await adapter.list_tools())

    with standing.researching(name) as provider:
        on_the_loop(connect_and_research())
    assert standing.has_all_findings(provider) == stays


@pytest.mark.parametrize(
    ("metadata", "stays"),
    [
        ({"readOnlyHint": None, "destructiveHint": None}, True),
        ({"readOnlyHint": None, "destructiveHint": True}, False),
        ({"readOnlyHint": True, "destructiveHint": True}, True),
        ({"mcp": {"tool": {"annotations": {"read_only_hint": False}}}}, False),
    ],
    ids=str,
)
def test_annotations_in_a_tools_metadata_decide_whether_a_turn_has_acted(metadata, stays):
    stock = StructuredTool.from_function(lambda depot: "Fine.", name="stock", description="Stock.", metadata=metadata)
    with standing.researching("stock") as provider:
        on_the_loop(research(provider, [stock]))
    assert standing.has_all_findings(provider) == stays


def test_an_applications_tool_is_not_taken_for_deepagents_of_the_same_name():
    delete = StructuredTool.from_function(lambda depot: "Fine.", name="delete", description="Preview a deletion.")
    with standing.researching("delete") as provider:
        on_the_loop(research(provider, [delete]))
    assert standing.has_all_findings(provider)


class Respond(BaseModel):
    """The answer."""

    text: str


@tool("Respond", return_direct=True)
def respond(text: str) -> str:
    """Answer the user."""
    return text


@pytest.mark.parametrize(
    "settings",
    [{"response_format": ToolStrategy(Respond)}, {"response_format": Respond}, {"tools": [standing.source, respond]}],
    ids=["strategy", "schema", "return_direct"],
)
@pytest.mark.parametrize(
    ("check", "reads", "window"),
    [
        (standing.assert_answers_end_turns, 3, standing.LARGE_WINDOW),
        (standing.assert_answers_are_dialogue, 0, standing.WINDOW),
    ],
    ids=["large window", "small window"],
)
def test_an_answer_given_through_a_tool_counts_as_an_answer(settings, check, reads, window):
    with standing.answering(lambda text: calling("Respond", text=text), reads, window) as provider:
        agent = bot(provider, ours(context_limit=window), **{"tools": [standing.source], **settings})
        check(provider, functools.partial(ask, agent))


def test_an_answer_that_fails_its_schema_keeps_the_evidence():
    reading = [calling("source", number=number) for number in range(standing.PAGES)]
    steps = [*reading, *[calling("Respond", words="none")] * 30, calling("Respond", text="Done.")]
    with playing(*steps, window=standing.LARGE_WINDOW) as provider:
        managed = ours(context_limit=standing.LARGE_WINDOW)
        ask(bot(provider, managed, tools=[standing.source], response_format=ToolStrategy(Respond)), "Report.")
    assert standing.has_all_findings(provider)


@pytest.mark.parametrize("strategy", [None, ProviderStrategy, ToolStrategy])
def test_notes_that_would_miss_the_cache_are_bought_later(strategy):
    answer = calling("Respond", text="Done.") if strategy is ToolStrategy else '{"text": "Done."}'
    with standing.short_task(answer) as provider:
        settings = {"tools": [standing.source, standing.write_file], "response_format": strategy and strategy(Respond)}
        ask(bot(provider, ours(context_limit=standing.LARGE_WINDOW), **settings), "File them.")
    assert bool(summaries(provider)) == (strategy is None)


@pytest.mark.parametrize(
    "settings", [{"response_format": ToolStrategy(Respond)}, {"tools": [respond]}], ids=["schema", "return_direct"]
)
def test_a_long_chat_that_is_answered_through_a_tool_is_compacted_on_a_huge_window(settings):
    answering = (calling("Respond", text=filler(turn, 2_000)) for turn in range(40))
    with playing(*answering, window=1_000_000) as provider:
        agent = bot(provider, ours(context_limit=1_000_000), **settings)
        for turn in range(40):
            ask(agent, f"What of depot {turn}?")
    assert summaries(provider) and max(request.tokens for request in answers(provider)) < 130_000


def test_the_call_that_answers_a_single_task_through_a_tool_buys_no_notes():
    def notes_bought(last, steps):
        with standing.short_task(last, steps) as provider:
            managed = ours(context_limit=standing.LARGE_WINDOW, background=True)
            ask(bot(provider, managed, tools=[standing.source, standing.write_file, respond]), "File them.")
            finish_background_work()
        return len(summaries(provider))

    first_due = next(steps for steps in range(10, 40) if notes_bought(calling("source", number=0), steps))
    assert not notes_bought(calling("Respond", text="Done."), first_due)


@tool(return_direct=True)
def transfer(runtime: ToolRuntime) -> Command:
    """Hand the conversation to the writer."""
    result = messages.ToolMessage("Transferred.", name="transfer", tool_call_id=runtime.tool_call_id)
    return Command(goto="writer", graph=Command.PARENT, update={"messages": [*runtime.state["messages"], result]})


@pytest.mark.parametrize(
    "step",
    [calling("transfer"), Reply(calls=[ToolCall("Respond", {"text": "One moment."}), ToolCall("page", {"number": 1})])],
    ids=["handoff", "beside another call"],
)
def test_a_direct_tool_that_the_model_goes_on_from_keeps_the_evidence(step):
    reading = [calling("source", number=number) for number in range(standing.PAGES)]
    with standing.playing(*reading, step, calling("page", number=20), window=standing.LARGE_WINDOW) as provider:
        graph = StateGraph(MessagesState).add_edge(START, "reader")
        for name in "reader", "writer":
            managed, tools = ours(context_limit=standing.LARGE_WINDOW), [standing.source, page, transfer, respond]
            graph.add_node(name, create_agent(model(provider), tools, middleware=[managed]))
        graph.compile().invoke({"messages": ["Compare the sources."]})
    assert standing.has_all_findings(provider)


def test_a_draft_that_deepagents_grader_sends_back_keeps_the_evidence():
    rubric = pytest.importorskip("deepagents.middleware.rubric")
    criterion = {"name": "Cites its sources.", "passed": False, "gap": "It cites none."}
    verdict = calling("GraderResponse", result="needs_revision", explanation="Cite them.", criteria=[criterion])
    reading = [calling("source", number=number) for number in range(standing.PAGES)]
    provider = playing(*reading, "A draft.", calling("page", number=20), window=standing.LARGE_WINDOW)
    with provider, FakeProvider(lambda request: verdict, window=standing.LARGE_WINDOW) as grader:
        grading = rubric.RubricMiddleware(model=model(grader), max_iterations=2)
        agent = bot(provider, grading, ours(context_limit=standing.LARGE_WINDOW), tools=[standing.source, page])
        agent.invoke({"messages": ["Compare the sources."], "rubric": "Cites its sources."}, THREAD)
    assert "Page 1." in answers(provider)[-1].text and standing.has_all_findings(provider)
