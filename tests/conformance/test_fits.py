"""It fits: a run never dies of its context."""

import pytest

from ctxmw import ContextOverflowError
from ctxmw.testing import Message, Reply, ToolCall
from tests.conformance.world import (
    WINDOW,
    answered,
    breaks,
    chat,
    kinds,
    last,
    page,
    png,
    prose,
    said_by,
    summaries,
    work,
)
from tests.hosts.bot import APIS, MODES


@pytest.mark.matrix(api=APIS, mode=MODES)
def test_a_long_run_keeps_the_promises_on_every_api_and_in_every_mode(make_bot, provider, model, events):
    bot, earlier = make_bot(), [*chat(20), *work(2)]
    bot.add(earlier)
    model.page_tokens, model.thinking = 500, "Let me see."

    assert bot.ask("Never delete a page. Now read doc x6 by 2") == "Done."
    edits = sum(kind in ("prune", "checkpoint", "fallback") for kind in kinds(events))
    assert breaks(answered(provider)) <= edits
    assert bot.ask("Thank you.") == "Done."

    assert not provider.refused
    assert sorted(model.ran) == [f"doc{number}" for number in range(6)]
    assert "These are notes number" in said_by("assistant", last(provider))
    assert "Never delete a page." in said_by("user", last(provider))
    assert "Tell me about topic-0." in said_by("user", last(provider))
    stored = bot.history()
    assert stored[: len(earlier)] == earlier
    assert [m.text for m in stored[len(earlier) :] if m.role == "tool"] == [page(f"doc{n}", 500) for n in range(6)]


def test_without_ctxmw_the_same_history_overflows(make_bot, provider):
    bot = make_bot(options=None)
    bot.add(chat(28))
    with pytest.raises(Exception, match=r"too long|maximum context"):
        bot.ask("Hello again.")


@pytest.mark.parametrize("conversation_id", ["stored", None])
def test_a_conversation_five_times_the_window_just_continues(make_bot, provider, conversation_id):
    bot = make_bot(conversation_id=conversation_id)
    bot.add([*chat(70), *work(30)])

    assert bot.ask("Where were we?") == "Done."
    read, calls = "".join(request.text for request in summaries(provider)), len(summaries(provider))
    assert bot.ask("And then?") == "Done."

    assert not provider.refused
    assert all(f"On topic-{turn}:" in read + last(provider).text for turn in range(70))
    assert len(summaries(provider)) == calls
    assert last(provider).extends(answered(provider)[-2])


@pytest.mark.parametrize("window", [2_000, 16_000])
def test_sizes_scale_with_the_window(make_bot, provider, model, window):
    provider.window, model.page_tokens = window, window // 4
    assert make_bot().ask("read doc x8") == "Done."
    assert not provider.refused
    assert max(request.tokens for request in provider.requests) > window // 2


def test_the_system_prompt_counts_before_any_usage_is_known(make_bot, provider):
    provider.window = 10_000
    bot = make_bot(system=prose("system", 7_000))
    bot.add(chat(22))
    bot.ask("Hello again.")
    assert not provider.refused
    assert "[Checkpoint" in last(provider).text


@pytest.mark.matrix(api=APIS)
def test_cached_tokens_count_once_and_spend_is_not_size(make_bot, provider, events):
    bot = make_bot()
    bot.add(chat(12))
    for turn in range(8):
        bot.ask(f"Question {turn}?")
    assert last(provider).cached_tokens > WINDOW // 2
    assert breaks(provider.requests) == 0
    assert not events
    if bot.has_handle:
        assert bot.on_demand("status").used == pytest.approx(last(provider).tokens, rel=0.05)


def test_usage_from_before_a_compaction_does_not_start_another(make_bot, provider):
    bot = make_bot(background=False)
    bot.add(chat(14))
    bot.ask("Measure this.")
    bot.add(chat(6, topic="more"))
    for turn in range(4):
        bot.ask(f"Line {turn}.")
    assert len(summaries(provider)) == 1


def test_a_large_image_counts_as_an_image(make_bot, provider, events):
    provider.window = 20_000
    bot = make_bot()
    bot.ask("What is this?", images=[png(1, 700)])
    bot.ask("Are you sure?")
    assert [message.media for message in last(provider).messages].count(1) == 1
    assert not events


def test_dense_scripts_are_not_undercounted(make_bot, provider):
    provider.count = lambda text: len(text.encode()) // 4
    bot = make_bot()
    bot.add([Message(role, "今天的会议讨论了明年的预算和人员安排。" * 15) for role in ("user", "assistant") * 12])
    bot.ask("继续。")
    assert not provider.refused
    assert "[Checkpoint" in last(provider).text


def test_a_tokenizer_far_from_the_estimate_is_learned_from_usage(make_bot, provider, model):
    provider.count = lambda text: len(text) // 2
    model.page_tokens = 250
    make_bot().ask("read doc x16")
    assert not provider.refused
    assert "start of doc0" not in last(provider).text


def test_a_provider_that_reports_no_usage_is_managed_by_estimate(make_bot, provider):
    provider.report_usage = False
    assert make_bot().ask("read doc x16") == "Done."
    assert not provider.refused


def test_a_result_larger_than_the_window_keeps_its_head_and_tail(make_bot, provider, model):
    model.page_tokens = WINDOW * 5
    make_bot().ask("read doc x1")
    result = last(provider).messages[-1].text
    assert not provider.refused
    assert result.startswith("start of doc0") and result.endswith("end of doc0")
    assert "characters cut; recall ref=2" in result


def test_parallel_results_share_one_budget(make_bot, provider, model):
    model.page_tokens = WINDOW // 2
    make_bot().ask("read doc x6 by 6")
    assert not provider.refused
    assert all(f"end of doc{number}" in last(provider).text for number in range(6))


def test_a_users_message_is_cut_only_if_it_cannot_fit(make_bot, provider):
    bot, fitting = make_bot(), prose(1, WINDOW * 6 // 10)
    bot.ask(fitting)
    assert last(provider).messages[-1].text == fitting
    bot.ask(f"Here is a log.\n{prose(2, WINDOW * 3)}\nWhat went wrong?")
    asked = last(provider).messages[-1].text
    assert not provider.refused
    assert asked.startswith("Here is a log.") and asked.endswith("What went wrong?") and "characters cut" in asked


def test_arguments_larger_than_the_window_are_cut(make_bot, provider, model):
    model.pages[huge := prose(1, WINDOW * 2)] = "Found."
    model.script = [Reply(calls=[ToolCall("read", {"name": huge})])]
    assert make_bot().ask("Go.") == "Done."
    assert not provider.refused


@pytest.mark.parametrize("overflow", ["numbers", "plain", "stop"])
def test_a_system_prompt_that_leaves_no_room_is_one_typed_error(make_bot, provider, overflow):
    provider.overflow = overflow
    bot = make_bot(system=prose("system", WINDOW * 2))
    bot.add(earlier := chat(2))
    with pytest.raises(ContextOverflowError, match="Shorten the system prompt") as caught:
        bot.ask("Hello.")
    assert caught.value.size >= caught.value.fixed > caught.value.limit
    assert caught.value.limit == WINDOW
    assert len(provider.requests) <= 4
    assert bot.history()[:4] == earlier
