"""Teams, workflows and AgentOS."""

import pytest
from agno.os import AgentOS
from agno.team import Team
from agno.workflow import Condition, Loop, Parallel, Router, Step, Steps, Workflow
from agno.workflow.agent import WorkflowAgent
from fastapi.testclient import TestClient

from ctxmw.integrations.agno import conversation, manage
from ctxmw.testing import FakeProvider
from tests.adapters.agno_bots import OPTIONS, WINDOW, chat, database, model, plain, run, stored
from tests.adapters.playing import NOTES, answers, calling, chatter, reader, summaries
from tests.conformance.world import is_summary
from tests.hosts.process import finish_background_work, forget_everything

LONG = "read 12"


def leader(request):
    """Hands each request to its one member, which has the id "worker" or "inner"."""
    last = request.messages[-1]
    if "delegate_task_to_member" in request.tools and last.role == "user" and not is_summary(request):
        return calling(
            "delegate_task_to_member", member_id="inner" if "inner" in request.system else "worker", task=last.text
        )
    return reader(request)


@pytest.fixture
def provider():
    with FakeProvider(leader, window=WINDOW) as provider:
        yield provider


def team(provider, members, **settings):
    return Team(**{"model": model(provider, "lead"), "members": members, "telemetry": False, **settings})


def worker(provider, **settings):
    return plain(provider, id="worker", **settings)


def assert_read_to_the_end(provider, times=1):
    assert sum(r.messages[-1].text.startswith("Page 1.") for r in provider.accepted) == times
    assert not provider.refused


@pytest.mark.parametrize("mode", ["sync", "async", "stream", "astream"])
@pytest.mark.parametrize(
    "members",
    [
        pytest.param(lambda provider: [worker(provider)], id="own model"),
        pytest.param(lambda provider: [worker(provider, model=None)], id="inherited model"),
        pytest.param(lambda provider: [team(provider, [worker(provider)], id="inner")], id="nested"),
        pytest.param(lambda provider: lambda: [worker(provider)], id="factory"),
    ],
)
def test_members_are_managed(provider, members, mode):
    run(manage(team(provider, members(provider)), **OPTIONS), LONG, mode)
    assert_read_to_the_end(provider)


def test_a_member_added_later_and_a_copy_of_the_team_are_managed(provider):
    crew = manage(team(provider, []), **OPTIONS)
    crew.members.append(worker(provider))
    run(crew.deep_copy(), LONG)
    assert_read_to_the_end(provider)


def test_each_model_of_a_team_has_its_own_limit(provider):
    provider.window = {"lead": WINDOW, "m": 50_000}
    run(manage(team(provider, [worker(provider)]), context_limit=provider.window), LONG)
    assert answers(provider, "m")[-1].tokens > WINDOW and not provider.refused


def test_a_members_own_options_come_first(provider):
    own, teams = [], []
    member = manage(worker(provider), on_event=own.append, **OPTIONS)
    run(manage(team(provider, [member]), on_event=teams.append, **OPTIONS), LONG)
    assert own and not teams


def test_a_members_conflicting_option_is_named(provider):
    with pytest.raises(ValueError, match="Remove compress_tool_results= from 'Ada'"):
        manage(team(provider, [worker(provider, name="Ada", compress_tool_results=True)]))


def test_leader_and_member_each_keep_their_plan_across_a_restart(provider, tmp_path):
    def build():
        member = worker(provider, add_history_to_context=True)
        return manage(team(provider, [member], id="crew", db=database(tmp_path)), full_history=True, **OPTIONS)

    chat(build(), 13)
    before, count = [answers(provider, name)[-1] for name in ("lead", "m")], len(summaries(provider))
    forget_everything()
    run(build(), "Hello")
    assert all(NOTES in request.text and answers(provider, request.model)[-1].extends(request) for request in before)
    assert len(summaries(provider)) == count and not provider.refused
    assert stored(build()).count(NOTES) <= 4


@pytest.mark.parametrize("replays", [False, True])
@pytest.mark.parametrize("pages", [4, 6, 8])
def test_a_members_background_summary_is_counted_once_even_if_never_used(provider, tmp_path, replays, pages):
    def build(folder):
        crew = team(provider, [worker(provider, add_history_to_context=replays)], db=database(folder))
        return manage(crew, context_limit={"lead": 50_000, "m": WINDOW}, full_history=True, prune=False)

    run(crew := build(tmp_path), f"read {pages}", user_id="ada")
    finish_background_work()
    provider.model = lambda request: "Bye."
    assert "ctxmw_model" not in run(build(tmp_path / "other"), "Bye.", user_id="ada").metrics.details
    elsewhere = provider.accepted[-1].tokens
    run(build(tmp_path), "Bye.", user_id="ada")
    assert summaries(provider)
    assert crew.get_session_metrics("s").input_tokens == sum(r.tokens for r in provider.accepted) - elsewhere


def test_a_team_has_a_handle(provider, tmp_path):
    member = worker(provider)
    crew = manage(team(provider, [member], db=database(tmp_path)), full_history=True, **OPTIONS)
    run(crew, "Hello")
    conversation(crew, "s").pin("Answer in Dutch.")
    forget_everything()
    run(crew, "Again")
    assert "Answer in Dutch." in answers(provider, "lead")[-1].text
    assert "Answer in Dutch." not in answers(provider, "m")[-1].text
    with pytest.raises(ValueError, match="give its team"):
        conversation(member, "s").status()


STEPS = {
    "agent": lambda agent: agent,
    "step": lambda agent: Step(name="a", agent=agent),
    "steps": lambda agent: Steps(name="a", steps=[Step(name="b", agent=agent)]),
    "loop": lambda agent: Loop(steps=[agent], max_iterations=1),
    "parallel": lambda agent: Parallel(Step(name="a", agent=agent)),
    "condition": lambda agent: Condition(evaluator=lambda step_input: True, steps=[agent]),
    "else": lambda agent: Condition(evaluator=lambda step_input: False, steps=[], else_steps=[agent]),
    "router": lambda agent: Router(selector=lambda step_input: "a", choices=[Step(name="a", agent=agent)]),
}


@pytest.mark.parametrize("kind", STEPS)
def test_every_kind_of_step_is_managed(provider, kind):
    run(manage(Workflow(steps=[STEPS[kind](worker(provider))], telemetry=False), **OPTIONS), LONG)
    assert_read_to_the_end(provider)


def test_a_team_added_later_to_a_copied_workflow_is_managed(provider):
    workflow = manage(Workflow(steps=[], telemetry=False), **OPTIONS).deep_copy()
    workflow.steps = [Step(name="a", team=team(provider, [worker(provider)]))]
    run(workflow, LONG, "async")
    assert_read_to_the_end(provider)


def test_a_workflows_own_agent_is_managed(provider, tmp_path):
    workflow = Workflow(agent=WorkflowAgent(model(provider)), steps=[], db=database(tmp_path), telemetry=False)
    manage(workflow, **OPTIONS).run(" ".join(map(chatter, range(10))))
    assert provider.accepted and not provider.refused


@pytest.mark.skipif("workflow" not in Step.__dataclass_fields__, reason="this Agno has no nested workflows")
def test_a_nested_workflow_is_managed(provider):
    inner = Workflow(name="inner", steps=[worker(provider)], telemetry=False)
    run(manage(Workflow(steps=[Step(name="a", workflow=inner)], telemetry=False), **OPTIONS), LONG)
    assert_read_to_the_end(provider)


@pytest.mark.parametrize("stream", [False, True])
def test_agent_os_serves_a_long_session_from_its_own_db(provider, tmp_path, stream):
    agent = manage(worker(provider), full_history=True, **OPTIONS)
    app = AgentOS(agents=[agent], db=database(tmp_path), telemetry=False).get_app()
    with TestClient(app, base_url="http://localhost") as client:
        for turn in range(10):
            form = {"message": chatter(turn), "session_id": "s", "stream": stream}
            assert "Noted." in client.post("/agents/worker/runs", data=form).text
    assert NOTES in provider.requests[-1].text and not provider.refused
    assert NOTES in stored(worker(provider, db=database(tmp_path)))


@pytest.mark.parametrize("kind", ["teams", "workflows"])
def test_agent_os_serves_teams_and_workflows(provider, tmp_path, kind):
    members = [worker(provider)]
    served = team(provider, members, id="x") if kind == "teams" else Workflow(id="x", steps=members, telemetry=False)
    app = AgentOS(**{kind: [manage(served, **OPTIONS)]}, db=database(tmp_path), telemetry=False).get_app()
    with TestClient(app, base_url="http://localhost") as client:
        assert client.post(f"/{kind}/x/runs", data={"message": LONG, "stream": False}).json()["content"] == "Done."
    assert_read_to_the_end(provider)
