"""What an Agno application's clients, db and metrics show of ctxmw."""

import json
from importlib.metadata import version
from unittest.mock import Mock

import pytest
from agno.os import AgentOS
from agno.team import Team
from agno.tools import tool
from fastapi.testclient import TestClient

from ctxmw.integrations.agno import conversation, manage
from ctxmw.testing import FakeProvider, Reply, ToolCall
from tests.adapters.agno_bots import OPTIONS, WINDOW, chat, database, model, plain, remembering, run, stored
from tests.adapters.playing import NOTES, calling, chatter, reader, summaries
from tests.hosts.process import forget_everything, on_the_loop


@pytest.fixture
def provider():
    with FakeProvider(reader, window=WINDOW) as provider:
        yield provider


@pytest.mark.parametrize("stream", ["true", "false"])
def test_no_response_of_agentos_holds_the_summary(provider, tmp_path, stream):
    agent = remembering(provider, tmp_path, id="bot")
    client = TestClient(AgentOS(agents=[agent], telemetry=False).get_app())
    forms = [{"message": chatter(turn), "session_id": "s", "stream": stream} for turn in range(9)]
    responses = [client.post("/agents/bot/runs", data=form) for form in forms]
    responses += [client.get(f"/sessions{path}", params={"type": "agent"}) for path in ("", "/s", "/s/runs")]
    assert NOTES in provider.requests[-1].text and all(response.is_success for response in responses)
    assert not any(NOTES in response.text or '"ctxmw"' in response.text for response in responses)


def test_a_member_that_starts_afresh_leaves_no_plan_in_the_teams_reply(provider, tmp_path):
    leader = FakeProvider([calling("delegate_task_to_member", member_id="a", task="read 12"), "Done."])
    with leader:
        members = [plain(provider, id="a")]
        team = Team(model=model(leader), members=members, db=database(tmp_path), telemetry=False)
        team.store_member_responses = True
        output = run(manage(team, full_history=True, prune=False, **OPTIONS), "Go.")
    assert NOTES in provider.requests[-1].text and output.member_responses
    assert NOTES not in json.dumps(output.to_dict(), default=str) + stored(team)


def delegate(request):
    last = request.messages[-1]
    return calling("delegate_task_to_member", member_id="a", task=last.text) if last.role == "user" else "Done."


def test_a_member_with_a_history_has_its_plan_in_the_teams_session(provider, tmp_path):
    with FakeProvider(delegate) as leader:
        member = plain(provider, id="a", add_history_to_context=True)
        team = Team(model=model(leader, "leader"), members=[member], db=database(tmp_path), telemetry=False)
        outputs = chat(manage(team, full_history=True, context_limit={"m": WINDOW}, background=False), 9)
        assert NOTES in provider.requests[-1].text and NOTES in stored(team)
        assert not any('"ctxmw"' in json.dumps(output.to_dict(), default=str) for output in outputs)

        other = Team(model=model(leader), members=[member], db=database(tmp_path / "other"), telemetry=False)
        run(manage(other, full_history=True, **OPTIONS), "Hello")
    assert NOTES not in provider.requests[-1].text + stored(other)


@tool(requires_confirmation=True)
def deploy() -> str:
    """Deploy."""
    return "Deployed."


def continued(target, mode, **keywords):
    async def collect():
        return [event async for event in target.acontinue_run(stream=True, yield_run_output=True, **keywords)]

    return {
        "sync": lambda: target.continue_run(**keywords),
        "async": lambda: on_the_loop(target.acontinue_run(**keywords)),
        "astream": lambda: on_the_loop(collect())[-1],
    }[mode]()


needs_agno_3 = pytest.mark.skipif(
    version("agno").startswith("2."), reason="it can't regenerate, and continues without the history"
)


@needs_agno_3
@pytest.mark.parametrize("mode", ["sync", "async", "astream"])
@pytest.mark.parametrize("kind", ["paused team", "regenerated team", "regenerated agent"])
def test_a_run_that_another_process_continues_has_its_plan_and_its_options(provider, tmp_path, kind, mode):
    def bot():
        if "agent" in kind:
            return remembering(provider, tmp_path, id="bot")
        team = Team(id="bot", model=model(provider), members=[], tools=[deploy], db=database(tmp_path), telemetry=False)
        team.instructions = "Be brief."
        return manage(team, full_history=True, **OPTIONS)

    last, how = chat(bot(), 7)[-1], {"regenerate": True}
    if "paused" in kind:
        last = bot().run("call deploy", session_id="s")
        last.requirements[0].confirm()
        how = {"requirements": last.requirements}
    bought = len(summaries(provider))
    forget_everything()
    options = {"ctxmw": {"pinned": ["Answer in Dutch."]}}
    output = continued(bot(), mode, run_id=last.run_id, session_id="s", dependencies=options, **how)
    assert NOTES in provider.requests[-1].text and len(summaries(provider)) == bought
    assert "Answer in Dutch." in provider.requests[-1].text
    assert NOTES not in json.dumps(output.to_dict(), default=str)


@needs_agno_3
@pytest.mark.parametrize(("mode", "restarts"), [("sync", False), ("sync", True), ("async", True), ("astream", True)])
def test_a_member_that_agno_continues_without_its_history_keeps_its_summary(provider, tmp_path, mode, restarts):
    def bot():
        member = plain(provider, id="a", add_history_to_context=True, tools=[deploy])
        team = Team(id="t", model=model(leader, "leader"), members=[member], db=database(tmp_path), telemetry=False)
        return manage(team, full_history=True, context_limit={"m": WINDOW}, background=False)

    with FakeProvider(delegate) as leader:
        chat(team := bot(), 7)
        paused = team.run("call deploy", session_id="s")
        paused.requirements[0].confirm()
        bought = len(summaries(provider))
        if restarts:
            forget_everything()
            team = bot()
        output = continued(team, mode, run_id=paused.run_id, session_id="s", requirements=paused.requirements)
        forget_everything()
        run(bot(), "Hello")
    assert NOTES in provider.requests[-1].text and len(summaries(provider)) == bought
    assert '"ctxmw"' not in json.dumps(output.to_dict(), default=str)


def test_a_run_that_goes_without_its_history_leaves_the_summary_and_pins_alone(provider, tmp_path):
    chat(agent := remembering(provider, tmp_path), 7)
    conversation(agent, "s").pin("Answer in Dutch.")
    bought = len(summaries(provider))
    run(agent, "Name a colour.", add_history_to_context=False)
    run(agent, "Hello")
    assert NOTES in provider.requests[-1].text and "Answer in Dutch." in provider.requests[-1].text
    assert len(summaries(provider)) == bought


def test_history_that_each_run_asks_for_keeps_its_plan_in_the_session(provider, tmp_path):
    def turn(text):
        forget_everything()
        agent = manage(plain(provider, db=database(tmp_path), num_history_runs=100), **OPTIONS)
        return run(agent, text, add_history_to_context=True)

    outputs = [turn(chatter(number)) for number in range(7)]
    bought = len(summaries(provider))
    turn("Hello")
    assert NOTES in provider.requests[-1].text and len(summaries(provider)) == bought
    assert NOTES not in json.dumps([output.to_dict() for output in outputs], default=str)


def test_an_agent_that_borrows_the_model_in_a_tool_leaves_the_sessions_plan_alone(provider, tmp_path):
    def consult(agent) -> str:
        """Ask a colleague."""
        return plain(provider, model=agent.model).run("Hello").content

    agent = remembering(provider, tmp_path, tools=[consult])
    run(agent, "call consult")
    assert len(provider.requests) == 3 and conversation(agent, "s").status().calls == 2


def test_with_a_store_agno_holds_no_summary(provider, tmp_path):
    options = {"store": f"sqlite:///{tmp_path}/plans.db"}
    chat(remembering(provider, tmp_path, options), 7)
    bought = len(summaries(provider))
    forget_everything()
    run(agent := remembering(provider, tmp_path, options), "Hello")
    assert NOTES in provider.requests[-1].text and len(summaries(provider)) == bought
    assert NOTES not in stored(agent)


def test_recall_is_answered_after_a_tool_that_took_long(tmp_path):
    def wait() -> str:
        """Wait."""
        forget_everything()  # as the caches do with time
        return "Waited."

    calls = Reply(calls=[ToolCall("wait", {}), ToolCall("recall", {"query": "locker"})])
    with FakeProvider([calls, "It is 4471."]) as provider:
        output = run(remembering(provider, tmp_path, tools=[wait]), "My locker is number 4471.")
    assert "4471" in output.tools[-1].result


def test_our_part_of_storage_is_small_and_needs_no_write_of_its_own(tmp_path):
    sizes, writes = [], []
    for name in "plain", "managed":
        with FakeProvider(reader, window=100_000) as provider:
            agent = plain(provider, db=database(tmp_path / name), add_history_to_context=True, num_history_runs=10**6)
            upserts = {name: Mock(wraps=getattr(agent.db, name)) for name in dir(agent.db) if name.startswith("upsert")}
            vars(agent.db).update(upserts)
            chat(manage(agent, **OPTIONS) if name == "managed" else agent, 14)
            assert bool(summaries(provider)) == (name == "managed")
        sizes.append(len(stored(agent)))
        writes.append(sum(upsert.call_count for upsert in upserts.values()))
    assert sizes[1] < 1.1 * sizes[0] and writes[0] == writes[1] > 0


def test_the_sessions_metrics_have_every_token(provider, tmp_path):
    agent = remembering(provider, tmp_path)
    chat(agent, 9)
    for _ in range(2):
        assert conversation(agent, "s").compact("Be brief.")
        assert agent.get_session_metrics("s").input_tokens == sum(request.tokens for request in provider.accepted)
        chat(agent, 1)


def test_a_reply_that_was_thrown_away_is_in_the_runs_metrics():
    with FakeProvider(reader, window=WINDOW, overflow="truncate") as provider:
        history = [{"role": ("user", "assistant")[turn % 2], "content": chatter(turn)} for turn in range(15)]
        output = run(manage(plain(provider), background=False, compact=False, context_limit=50_000), history)
    assert len(provider.accepted) > 1
    assert output.metrics.output_tokens > output.metrics.details["model"][0].output_tokens


def test_a_history_kept_as_a_list_needs_no_db_and_outlives_a_restart(provider):
    history = []
    for turn in range(12):
        forget_everything()
        output = run(manage(plain(provider), **OPTIONS), [*history, {"role": "user", "content": chatter(turn)}])
        history = json.loads(json.dumps([m.to_dict() for m in output.messages if m.role != "system"]))
    assert [message["content"] for message in history[::2]] == list(map(chatter, range(12)))
    assert 1 <= len(summaries(provider)) <= 3 and not provider.refused
    assert json.dumps(history).count(NOTES) <= 2
