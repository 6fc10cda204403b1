"""What ctxmw leaves in Agno's db, and the handle on a session."""

import pytest
from agno.db.sqlite import AsyncSqliteDb
from agno.media import Image
from agno.run.base import RunContext, RunStatus
from agno.workflow import Workflow

from ctxmw.integrations.agno import conversation, manage
from ctxmw.memory import Memory
from ctxmw.testing import Failure, FakeProvider
from tests.adapters.agno_bots import OPTIONS, WINDOW, chat, database, plain, remembering, run, stored
from tests.adapters.playing import NOTES, answers, calling, chatter, page, reader, summaries
from tests.hosts.process import forget_everything, on_the_loop
from tests.memory import bots as memory_bots


@pytest.fixture
def provider():
    with FakeProvider(reader, window=WINDOW) as provider:
        yield provider


def delete_run(agent, run_id):
    if hasattr(agent.db, "delete_run"):
        agent.db.delete_run(run_id)
    else:
        session = agent.get_session("s")
        session.runs = [each for each in session.runs if each.run_id != run_id]
        agent.db.upsert_session(session)


@pytest.mark.parametrize("settings", [{}, {"store_history_messages": True}, {"cache_session": True}])
def test_the_db_holds_two_copies_of_the_summary_at_most(provider, tmp_path, settings):
    agent = remembering(provider, tmp_path, **settings)
    chat(agent, 14)
    assert 1 <= stored(remembering(provider, tmp_path)).count(NOTES) <= 2
    assert [each.input.input_content for each in agent.get_session("s").runs] == list(map(chatter, range(14)))


@pytest.mark.parametrize("mode", ["sync", "astream"])
def test_a_deleted_run_does_not_live_on_in_old_stamps(provider, tmp_path, mode):
    agent = remembering(provider, tmp_path)
    chat(agent, 1)
    secret = run(agent, "The word is SECRET-plum")
    chat(agent, 10, start=1)
    delete_run(agent, secret.run_id)
    assert "SECRET-plum" in stored(agent)
    run(agent, "Hello", mode)
    assert "SECRET-plum" not in stored(agent) + provider.requests[-1].text


def test_a_failed_run_costs_no_summary(provider, tmp_path):
    agent = remembering(provider, tmp_path)
    chat(agent, 7)
    before, count = answers(provider)[-1], len(summaries(provider))
    provider.model = [calling("missing"), Failure(500)]
    assert agent.run("Hello", session_id="s").status == RunStatus.error
    forget_everything()
    provider.model = reader
    run(remembering(provider, tmp_path), "Hello")
    assert NOTES in before.text and provider.requests[-1].extends(before) and len(summaries(provider)) == count


def test_a_db_assigned_after_manage_keeps_the_plan(provider, tmp_path):
    agent = manage(plain(provider), full_history=True, **OPTIONS)
    agent.db = database(tmp_path)
    chat(agent, 7)
    conversation(agent, "s").pin("Answer in Dutch.")
    forget_everything()
    run(remembering(provider, tmp_path), "Hello")
    assert NOTES in provider.requests[-1].text and "Answer in Dutch." in provider.requests[-1].text


def test_nothing_is_stored_of_tool_messages_that_agno_drops(provider, tmp_path):
    agent = remembering(provider, tmp_path, {"prune": False}, store_tool_messages=False)
    run(agent, "read 12")
    assert NOTES in provider.requests[-1].text
    assert NOTES not in stored(agent)


def test_dropped_tool_messages_are_not_taken_for_a_rewritten_history(provider, tmp_path, caplog):
    agent = remembering(provider, tmp_path, store_tool_messages=False)
    chat(agent, 7)
    for _ in range(5):
        run(agent, "read 1")
    assert NOTES in provider.requests[-1].text and "rewritten" not in caplog.text


def test_nothing_is_stored_of_media_that_agno_drops(provider, tmp_path):
    agent = remembering(provider, tmp_path, {"prune": False}, store_media=False)
    run(agent, "read 12", images=[Image(content=b"not much of a picture", format="png")])
    assert any(message.media for message in summaries(provider)[0].messages)
    assert NOTES not in stored(agent)


def test_two_dbs_with_one_session_id_share_nothing(provider, tmp_path):
    one, other = (remembering(provider, tmp_path / name) for name in ("one", "other"))
    conversation(one, "s").pin("SECRET-plum")
    run(other, "Hello")
    run(one, "Hello")
    assert ["SECRET-plum" in request.text for request in provider.requests] == [False, True]


def test_looking_shows_the_next_request_and_changes_nothing(provider, tmp_path):
    hooks = []
    agent = remembering(provider, tmp_path, instructions="Be brief.", pre_hooks=[lambda: hooks.append(1)])
    chat(agent, 7)
    before = stored(agent), len(provider.requests), len(hooks)
    handle = conversation(agent, "s")
    view, status = handle.view(), handle.status()
    conversation(agent, "new").status()
    assert (stored(agent), len(provider.requests), len(hooks)) == before and not agent.get_session("new")
    run(agent, "Hi")
    sent = provider.requests[-1]
    assert [message.content for message in view] == [message.text for message in sent.messages[1:-1]]
    assert status.used == pytest.approx(sent.tokens, rel=0.05)


def test_a_compaction_between_runs_is_saved_and_read_from_the_cache(provider, tmp_path):
    agent = remembering(provider, tmp_path, {"context_limit": 50_000}, instructions="Be brief.")
    chat(agent, 4)
    assert conversation(agent, "s").compact()
    assert summaries(provider)[0].extends(answers(provider)[-1])
    forget_everything()
    run(remembering(provider, tmp_path, {"context_limit": 50_000}, instructions="Be brief."), "Hello")
    assert NOTES in provider.requests[-1].text and len(summaries(provider)) == 1


def test_an_async_db_is_read_and_written(provider, tmp_path):
    async def talk():
        db = AsyncSqliteDb(db_file=str(tmp_path / "agno.db"))
        agent = manage(plain(provider, db=db), full_history=True, **OPTIONS)
        for turn in range(10):
            await agent.arun(chatter(turn), session_id="s")
        await conversation(agent, "s").apin("Answer in Dutch.")
        await db.db_engine.dispose()

    on_the_loop(talk())
    text = stored(remembering(provider, tmp_path))
    assert "Answer in Dutch." in text and 1 <= text.count(NOTES) <= 2


@pytest.mark.parametrize("mode", ["sync", "async", "stream", "astream"])
def test_a_tool_sees_the_run_that_called_it(provider, tmp_path, mode):
    seen = []

    def check(run_context: RunContext) -> str:
        """Check."""
        handle = conversation(agent, run_context.session_id)
        seen.extend([handle.is_visible(1), handle.view()[-1].content])
        handle.pin("Answer in Dutch.")
        return "Checked."

    agent = remembering(provider, tmp_path, tools=[page, check])
    chat(agent, 7)
    run(agent, "call check", mode)
    assert seen == [False, "call check"]
    assert "Answer in Dutch." in provider.requests[-1].text and "Answer in Dutch." in stored(agent)


def test_a_history_kept_by_the_application_can_be_compacted(provider):
    agent = manage(plain(provider), context_limit=50_000)
    history = [
        message
        for turn in range(4)
        for message in ({"role": "user", "content": chatter(turn)}, {"role": "assistant", "content": "Noted."})
    ]
    assert conversation(agent, messages=history).compact()
    run(agent, [*history, {"role": "user", "content": "Hello"}], session_id=None)
    assert NOTES in provider.requests[-1].text


def test_a_handle_needs_a_managed_agent_and_a_session(provider):
    with pytest.raises(TypeError, match=r"given to manage\(\)"):
        conversation(plain(provider), "s")
    with pytest.raises(ValueError, match="session_id"):
        conversation(manage(plain(provider)))


@pytest.mark.parametrize("stored", [False, True])
def test_few_shot_examples_are_never_compacted_nor_taken_for_the_users_words(provider, tmp_path, stored):
    said = [("user", "I forgot my password."), ("assistant", "Here is a reset link.")]
    examples = [{"role": role, "content": text, "add_to_agent_memory": stored} for role, text in said]
    chat(remembering(provider, tmp_path, additional_input=examples), 14)
    sent = answers(provider)[-1]
    assert [(message.role, message.text) for message in sent.messages[:2]] == said
    assert NOTES in sent.text and sent.text.count("I forgot my password.") == 1


@pytest.mark.parametrize("replays", [True, False])
@pytest.mark.parametrize("is_async", [False, True])
def test_the_end_of_a_session_reads_the_runs_that_agno_no_longer_replays(provider, tmp_path, replays, is_async):
    provider.model, memory = memory_bots.model, Memory(f"sqlite:///{tmp_path}/memory.db")
    agent = manage(plain(provider, db=database(tmp_path), add_history_to_context=replays), memory=memory, **OPTIONS)
    for text in ("I prefer trains.", "One.", "Two.", "Three.", "Four."):
        run(agent, text, user_id="ada")
    handle = conversation(agent, "s", "ada")

    assert (on_the_loop(handle.aend()) if is_async else handle.end()) == 1

    run(agent, "Five.", user_id="ada")
    assert "One." not in provider.requests[-1].text


def test_a_handle_says_what_to_use_instead(provider, tmp_path):
    agent = plain(provider, db=AsyncSqliteDb(db_file=str(tmp_path / "agno.db")))
    workflow = manage(Workflow(steps=[agent], telemetry=False))

    with pytest.raises(TypeError, match="one of its steps"):
        conversation(workflow, "s")
    with pytest.raises(TypeError, match="astatus"):
        conversation(agent, "s").status()
