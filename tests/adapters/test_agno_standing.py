"""Agno's standing text, and what its tools declare."""

import functools

import pytest
from agno.skills import LocalSkills, Skills
from agno.team import Team
from agno.tools import tool
from agno.tools.function import Function
from agno.tools.user_control_flow import UserControlFlowTools
from agno.tools.user_feedback import UserFeedbackTools
from pydantic import BaseModel

from ctxmw.integrations.agno import manage
from ctxmw.testing import FakeProvider
from tests.adapters import standing
from tests.adapters.agno_bots import database, model, plain, remembering, run
from tests.adapters.playing import calling, page, summaries
from tests.adapters.standing import WORDS, assert_outlasts, playing
from tests.hosts.process import on_the_loop

OPTIONS = {"context_limit": standing.WINDOW, "background": False}
has_annotations = pytest.mark.skipif("annotations" not in Function.model_fields, reason="this Agno has no annotations")


@pytest.mark.parametrize(
    "step",
    [
        calling("get_skill_instructions", skill_name="crates"),
        calling("get_skill_reference", skill_name="crates", reference_path="labels.md"),
    ],
    ids=["instructions", "reference"],
)
def test_a_skill_stays(tmp_path, step):
    (tmp_path / "crates/references").mkdir(parents=True)
    (tmp_path / "crates/SKILL.md").write_text(f"---\nname: crates\ndescription: Shipping.\n---\n{WORDS}")
    (tmp_path / "crates/references/labels.md").write_text(WORDS)
    with playing(step) as provider:
        agent = remembering(provider, tmp_path, OPTIONS, skills=Skills([LocalSkills(str(tmp_path / "crates"))]))
        run(agent, "Get ready.")
        assert_outlasts(provider, functools.partial(run, agent))


def ship(crate: str, note: str = "") -> str:
    """Ship a crate."""
    return f"Shipped. {note}"


FIELD = {"field_name": "note", "field_type": "str", "field_description": "Anything to mind?"}
QUESTION = {"question": "Which?", "header": "Yard", "options": [{"label": "North"}, {"label": "South"}]}
PAUSES = {
    "refusal": (
        lambda: [page, tool(requires_confirmation=True)(ship)],
        calling("ship", crate="c1"),
        lambda pause: pause.reject(WORDS),
    ),
    "a tool's field": (
        lambda: [page, tool(requires_user_input=True, user_input_fields=["note"])(ship)],
        calling("ship", crate="c1"),
        lambda pause: pause.provide_user_input({"note": WORDS}),
    ),
    "input": (
        lambda: [page, UserControlFlowTools()],
        calling("get_user_input", user_input_fields=[FIELD]),
        lambda pause: pause.provide_user_input({"note": WORDS}),
    ),
    "feedback": (
        lambda: [page, UserFeedbackTools()],
        calling("ask_user", questions=[QUESTION]),
        lambda pause: pause.provide_user_feedback({"Which?": [WORDS]}),
    ),
}


@pytest.mark.parametrize("from_factory", [False, True])
@pytest.mark.parametrize("pause", PAUSES)
def test_what_a_person_says_in_a_pause_stays(tmp_path, pause, from_factory):
    make_tools, step, answer = PAUSES[pause]
    with playing(step) as provider:
        agent = remembering(provider, tmp_path, OPTIONS, tools=make_tools if from_factory else make_tools())
        paused = agent.run("Ship it.", session_id="s")
        answer(paused.requirements[0])
        agent.continue_run(run_id=paused.run_id, requirements=paused.requirements, session_id="s")
        assert_outlasts(provider, functools.partial(run, agent))


def test_a_teams_tasks_stay(tmp_path):
    steps = calling("create_task", title="Crates", description=WORDS), calling("mark_all_complete", summary="Planned.")
    with playing(*steps) as provider:
        settings = {"mode": "tasks", "max_iterations": 1, "tools": [page], "db": database(tmp_path), "telemetry": False}
        team = Team(members=[plain(provider, name="porter")], model=model(provider), **settings)
        run(manage(team, full_history=True, **OPTIONS), "Plan it.")
        assert_outlasts(provider, functools.partial(run, team))


async def research(provider, tools):
    agent = plain(provider, tools=[standing.source, tools])
    await manage(agent, context_limit=standing.LARGE_WINDOW, background=False).arun("Compare the depots.")
    assert provider.accepted[-1].messages[-1].text == "Fine."


@has_annotations
@pytest.mark.parametrize(("name", "stays"), [("stock", True), ("restock", False)])
def test_an_mcp_servers_annotations_decide_whether_a_turn_has_acted(name, stays):
    from agno.tools.mcp import MCPTools
    from mcp import Client

    async def connect_and_research():
        async with Client(standing.depot_server(), mode="legacy") as client, MCPTools(session=client.session) as tools:
            await research(provider, tools)

    with standing.researching(name) as provider:
        on_the_loop(connect_and_research())
    assert standing.has_all_findings(provider) == stays


@has_annotations
def test_a_functions_own_annotations_say_that_a_turn_has_acted():
    @tool(annotations={"destructiveHint": True})
    def restock(depot: str) -> str:
        """Restock a depot."""
        return "Fine."

    with standing.researching("restock") as provider:
        on_the_loop(research(provider, restock))
    assert not standing.has_all_findings(provider)


def test_a_tool_that_stops_the_run_gives_an_answer(tmp_path):
    @tool(stop_after_tool_call=True, show_result=True)
    def respond(text: str) -> str:
        """Answer the user."""
        return text

    with standing.answering(lambda text: calling("respond", text=text), 3, standing.LARGE_WINDOW) as provider:
        options = {"context_limit": standing.LARGE_WINDOW}
        agent = remembering(provider, tmp_path, options, tools=[standing.source, respond])
        standing.assert_answers_end_turns(provider, functools.partial(run, agent))


def test_the_answers_of_a_team_that_routes_are_dialogue(tmp_path):
    delegate = calling("delegate_task_to_member", member_id="clerk", task="Answer.")
    offers = FakeProvider([standing.offer(turn) for turn in range(30)])
    with offers, standing.answering(lambda text: delegate) as provider:
        members = [plain(offers, id="clerk")]
        team = Team(model=model(provider), members=members, mode="route", db=database(tmp_path), telemetry=False)
        manage(team, full_history=True, context_limit=standing.WINDOW, background=False)
        standing.assert_answers_are_dialogue(provider, functools.partial(run, team))


class Answer(BaseModel):
    text: str


@pytest.mark.parametrize("schema", [None, Answer])
def test_notes_that_would_miss_the_cache_are_bought_later(tmp_path, schema):
    with standing.short_task('{"text": "Done."}') as provider:
        options, tools = {"context_limit": standing.LARGE_WINDOW}, [standing.source, standing.write_file]
        run(remembering(provider, tmp_path, options, tools=tools, output_schema=schema), "File them.")
    assert bool(summaries(provider)) == (schema is None)
