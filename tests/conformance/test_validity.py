"""Every request is valid for its provider, and the stored history is never changed to make it so."""

import pytest

from ctxmw.testing import Message, Reply, ToolCall
from tests.conformance.world import answered, chat, exchange, last, said_by, summaries, work
from tests.hosts.bot import APIS

ASKED, REPLIED = Message("user", "Look it up."), Message("assistant", "That is all.")
NAMELESS, ANONYMOUS = ToolCall("read", {"name": "a"}), Message("tool", "A page.", call_id="")
DAMAGED = {
    "unanswered call": [ASKED, exchange("a")[0]],
    "half-answered batch": [ASKED, *exchange("a", "b")[:2]],
    "orphan result": [ASKED, REPLIED, exchange("a")[1], ASKED, REPLIED],
    "orphan first": [exchange("a")[1], ASKED, REPLIED],
    "repeated id": [ASKED, *exchange("a"), *exchange("a"), REPLIED],
    "repeated result": [ASKED, *exchange("a"), exchange("a")[1], REPLIED],
    "late result": [ASKED, exchange("a")[0], ASKED, exchange("a")[1], REPLIED],
    "calls without ids": [ASKED, Message("assistant", calls=(NAMELESS, NAMELESS)), ANONYMOUS, ANONYMOUS, REPLIED],
    "empty turns": [Message("user", ""), Message("assistant", ""), ASKED, Message("assistant", " ")],
}


@pytest.mark.matrix(api=APIS)
@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_history_is_repaired_in_the_view_alone(make_bot, provider, damage):
    bot = make_bot()
    bot.add(DAMAGED[damage])
    assert bot.ask("Go on.") == "Done."
    assert not provider.refused
    assert bot.history()[:-2] == DAMAGED[damage]


def test_an_interrupted_call_is_said_to_be_so_also_across_a_compaction(make_bot, provider):
    bot = make_bot()
    bot.add([*chat(28), ASKED, exchange("a")[0]])
    bot.ask("Go on.")
    assert not provider.refused
    assert summaries(provider)
    assert "interrupted" in said_by("tool", last(provider))


@pytest.mark.matrix(api=APIS)
def test_a_cut_never_parts_a_batch_from_its_results(make_bot, provider, model):
    model.page_tokens = 250
    make_bot(prune=False, background=False).ask("read doc x24 by 3")
    assert not provider.refused
    assert len(summaries(provider)) > 1
    assert [message.text.split()[2] for message in last(provider).messages[-3:]] == ["doc21", "doc22", "doc23"]


@pytest.mark.matrix(api=["chat"])
def test_checkpoints_and_summary_calls_suit_the_strictest_role_order(compacted, provider):
    provider.strict_roles = True
    compacted(prune=False).ask("read doc x16 by 2")
    assert not provider.refused
    assert len(summaries(provider)) > 1


@pytest.mark.matrix(api=["chat"])
def test_two_user_turns_in_a_row_are_mended_once_a_server_objects(make_bot, provider):
    provider.strict_roles = True
    bot = make_bot()
    bot.add([ASKED])
    assert bot.ask("Hello?") == bot.ask("Good.") == "Done."
    assert len(provider.refused) == 1


@pytest.mark.matrix(api=["messages", "responses"])
def test_stale_thinking_is_left_out_and_newer_thinking_is_kept(make_bot, provider, model):
    bot = make_bot(background=False)
    model.thinking = "An old thought."
    bot.ask("read doc x2")
    bot.add(chat(12))
    bot.ask("read more x6")
    assert summaries(provider) or "tokens cleared" in last(provider).text
    model.thinking = "A new thought."
    bot.ask("Think again.")
    if bot.keeps_plan:
        bot.restart()
    bot.ask("And now?")
    assert not provider.refused
    if not bot.model.startswith("gpt"):  # OpenAI drops stale reasoning itself
        assert not any(request.dropped_thinking for request in provider.requests)
    assert last(provider).extends(answered(provider)[-2])
    if bot.api == "messages":
        assert "A new thought." in last(provider).text


@pytest.mark.matrix(api=["messages", "responses"])
def test_thinking_is_kept_while_nothing_is_edited(make_bot, setup, provider, model):
    bot, model.thinking = make_bot(model="gpt-5" if setup[1] == "responses" else "test-model"), "A thought."
    bot.ask("read doc x2")
    bot.ask("Again.")
    assert sum(part.kind == "thinking" for part in last(provider).parts) == 3


@pytest.mark.matrix(api=["messages"])
def test_thinking_is_left_out_when_the_system_prompt_changes(make_bot, provider, model):
    bot, model.thinking = make_bot(), "A thought."
    bot.ask("Hello.")
    bot.system = "You are terse."
    bot.build()
    bot.ask("Again.")
    assert not provider.refused


@pytest.mark.matrix(api=["messages"], mode=["sync"])
def test_thinking_is_left_out_when_recall_is_first_offered(make_bot, provider, model):
    bot, model.thinking = make_bot(tools=[]), "A thought."
    bot.ask("Hello.")
    bot.ask(f"<system-reminder>{'Some context. ' * 2_000}</system-reminder>")
    assert not provider.refused


@pytest.mark.matrix(api=["messages"])
def test_thinking_made_before_ctxmw_was_added_costs_one_refusal_at_most(make_bot, provider, model):
    bot, model.thinking = make_bot(options=None), "A thought."
    bot.ask("read doc x1")
    bot.options = {"context_limit": provider.window}
    bot.restart()
    assert bot.ask("Hello.") == bot.ask("Again.") == "Done."
    assert len(provider.refused) <= 1


@pytest.mark.matrix(api=["responses"])
def test_a_server_side_chain_does_not_bring_the_old_history_back(make_bot, provider):
    bot = make_bot(chained=True, model="gpt-5")
    bot.ask("read doc x16")
    bot.ask("Thanks.")
    calls = len(summaries(provider))
    bot.ask("Bye.")
    assert not provider.refused
    assert len(summaries(provider)) == calls
    assert "middle of doc0" not in last(provider).text


@pytest.mark.matrix(api=["messages"])
def test_unknown_blocks_pass_through_untouched(make_bot, provider, model):
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "tides"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
    for bot in (make_bot(options=None, conversation_id="plain"), make_bot(cache_breakpoints=False)):
        model.script = [Reply("High at noon.", blocks=[search, found])]
        bot.ask("Tides?")
        bot.ask("Thanks.")
    assert provider.requests[3].body["messages"] == provider.requests[1].body["messages"]
    assert "srvtoolu_1" in provider.requests[3].text


def test_a_short_conversation_is_sent_as_it_would_be_without_ctxmw(make_bot, provider):
    for bot in (make_bot(options=None, conversation_id="plain"), make_bot()):
        bot.add([*chat(2), *work(2)])
        bot.ask("Hello again.")
    ours = dict.fromkeys(["tools", "toolConfig", "session_id"])  # the last is OpenRouter's routing key
    plain, managed = (request.body | ours for request in provider.requests)
    assert managed == plain


def test_taking_ctxmw_out_leaves_a_bot_that_works_as_before(compacted, provider):
    bot = compacted()
    stored = bot.history()
    provider.window, bot.options = 100_000, None
    bot.restart()
    bot.ask("Still there?")
    assert [message.text for message in last(provider).messages[1:-1]] == [message.text for message in stored]
    assert "ctxmw" not in str(last(provider).body)


def test_a_lone_surrogate_does_not_keep_a_summary_from_being_written(compacted, provider):
    compacted(ASKED, Message("assistant", "Half an emoji: \ud83d"), conversation_id=None)
    assert "These are notes" in last(provider).text


def test_control_characters_do_not_crash_a_compaction(make_bot, provider, model):
    model.pages["doc0"], model.summary = "nul \0 and \x1b[31m colour " * 50, "## Goal\nNotes with \0 in them."
    model.script = [Reply(calls=[ToolCall("read", {"name": "doc0"})])]
    bot = make_bot()
    bot.ask("Go \0 on.")
    bot.add(chat(28))
    assert bot.ask("And now?") == "Done."
    assert "Notes with  in them." in last(provider).text
