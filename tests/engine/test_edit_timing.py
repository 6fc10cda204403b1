"""An edit is made when it pays, and where it loses the least of the cache."""

from itertools import pairwise

import pytest

from ctxmw import Prices
from ctxmw.runtime.host import Target
from tests.engine.agent import NOTES, Agent, busy, page

NO_CACHE = Prices(cache_read=1, cache_write=1)


def with_stale_output(thinking=0, model="test-model", **options):
    """Removing "stale" would mean writing the long message after it to the cache again."""
    agent = busy(compact=False, **options)
    agent.target = Target(model)
    agent.come_back()
    agent.thinking = thinking
    with agent.earlier():
        agent.shell("stale", 5_000)
    agent.thinking = 0
    agent.say(page("specification", 8_000))
    agent.write("scratch")
    return agent


def steps_to_edit(agent):
    return agent.work_until(lambda: not agent.shows("stale"), tokens=300)


def test_the_dearer_a_cache_read_the_sooner_stale_text_goes():
    prices = [NO_CACHE, Prices(cache_read=0.1), Prices(cache_read=0.025)]
    none, usual, cheap = (steps_to_edit(with_stale_output(prices=price)) for price in prices)
    assert none < usual < cheap


def test_the_dearer_a_cache_write_the_later_stale_text_goes():
    usual, dear = (steps_to_edit(with_stale_output(prices=Prices(cache_write=price))) for price in (1, 3))
    assert usual < dear


def test_thinking_that_an_edit_would_spoil_puts_it_off():
    plain, thoughtful = with_stale_output(), with_stale_output(thinking=20_000)
    assert steps_to_edit(plain) < steps_to_edit(thoughtful)
    assert not any(message.thinking for message in thoughtful.sent)


def after_a_turn(**options):
    """A user who has paused before has just had an answer, drawn from "stale"."""
    agent = busy(compact=False, **options)
    agent.come_back()
    agent.answer()
    agent.wait()
    agent.say("Go on.")
    with agent.earlier():
        agent.shell("stale", 60_000)
    agent.say(page("remark", 7_000))
    agent.answer()
    return agent


@pytest.mark.parametrize(("pause", "goes"), [(50, False), (70, True)])
def test_notes_written_at_the_end_of_a_turn_let_text_go_once_the_cache_has_expired(pause, goes):
    agent = after_a_turn(prices=Prices(cache_seconds=60))
    assert agent.notes[-1].messages[: len(agent.sent)] == agent.sent and agent.shows("stale")
    agent.wait(pause)
    agent.say("Thanks.")
    assert agent.shows("stale") != goes
    assert ("cold" in agent.events[-1].reason) == goes


def test_text_with_notes_goes_at_once_when_the_system_prompt_changes():
    agent = after_a_turn()
    agent.system = "It is noon."
    agent.say("Thanks.")
    assert not agent.shows("stale")


def test_a_cold_cache_hides_nothing_that_has_no_notes():
    agent = with_stale_output()
    agent.wait()
    agent.work(1, 3_000)
    assert agent.shows("stale")


def test_no_notes_are_written_for_a_pause_in_a_conversation_that_has_had_none():
    agent = Agent()
    agent.say("What do the logs say?")
    agent.work(5, 10_000)
    assert not agent.notes and not agent.summaries


def test_an_event_says_that_an_edit_was_overdue():
    agent = with_stale_output()
    steps_to_edit(agent)
    assert [event.kind for event in agent.events[-2:]] == ["notes", "prune"]
    assert "spent text had cost" in agent.events[-1].reason


def test_a_free_edit_still_waits_for_enough_to_remove():
    agent = busy()
    agent.come_back()
    agent.come_back()
    before = agent.edits
    for _ in range(40):
        agent.wait()
        agent.work(1, 300)
    assert 2 <= agent.edits - before <= 10


def test_stale_text_goes_before_a_request_reaches_a_dearer_tier():
    def largest(**tier):
        agent, sizes = with_stale_output(prices=Prices(cache_read=0.001, **tier)), []
        for _ in range(40):
            agent.work(1)
            sizes.append(agent.size)
        return max(sizes)

    assert largest(tier_tokens=30_000, tier_factor=2) < 30_000 < largest()


def test_a_tier_that_no_edit_can_get_under_changes_nothing():
    tiered = with_stale_output(prices=Prices(tier_tokens=5_000, tier_factor=2))
    assert steps_to_edit(tiered) == steps_to_edit(with_stale_output())


def test_an_edit_before_the_breakpoint_loses_the_whole_cache_and_so_waits_longer():
    def steps(opt_in_cache):
        agent = busy(compact=False)
        agent.opt_in_cache = opt_in_cache
        agent.answer()
        agent.say(page("manual", 12_000))
        agent.get_busy()
        agent.read("stale", 10_000)
        agent.write("stale")
        agent.work(1, 3_000)
        agent.come_back()
        return agent.work_until(lambda: not agent.shows("stale"), tokens=500)

    assert steps(opt_in_cache=False) < steps(opt_in_cache=True)


def test_an_edit_starts_late_so_that_the_prompt_before_it_stays_cached():
    agent = busy(compact=False)
    agent.come_back()
    agent.shell("early", 300)
    agent.answer(page("explanation", 20_000))
    with agent.earlier():
        agent.say("Go on.")
    agent.get_busy()
    agent.call_model()
    cached = agent.sent
    agent.shell("late", 8_000)
    agent.work_until(lambda: not agent.shows("late"))
    assert agent.sent[: len(cached)] == cached
    agent.work(1, 3_000)
    agent.come_back()
    assert not agent.shows("early")


def bill(agent, prices):
    """What a provider with a prefix cache would charge for the input of the agent's calls."""
    total = 0
    for earlier, later in pairwise(agent.requests):
        pairs = zip(earlier.messages, later.messages, strict=False)
        shared = next((n for n, (a, b) in enumerate(pairs) if a != b), len(earlier.messages))
        total += sum(len(message.text) for message in later.messages[:shared]) * prices.cache_read
        total += sum(len(message.text) for message in later.messages[shared:]) * prices.cache_write
    return total


@pytest.mark.parametrize("prices", [Prices(), Prices(cache_read=0.5, cache_write=1), NO_CACHE], ids=["0.1", "0.5", "1"])
def test_a_long_run_costs_less_the_thriftier_it_is(prices):
    agents = [busy(economy=economy, prices=prices) for economy in ("thrifty", "cautious", "off")]
    for agent in agents:
        agent.work(60)
    needs_recall, cautious, off = (bill(agent, prices) for agent in agents)
    assert needs_recall < cautious < off
    assert needs_recall < off / 2


def test_most_calls_of_a_long_run_extend_the_one_before():
    agent = busy()
    agent.work(60, 500)
    assert 2 <= agent.edits <= 15


def test_a_long_run_of_stubs_is_summarised_from_the_cache_far_below_the_limit():
    agent = busy()
    agent.work_until(lambda: agent.summaries, tokens=600, most=400)
    assert agent.size < 40_000
    assert agent.summaries[0].messages[: len(agent.sent)] == agent.sent
    before = agent.size
    agent.work(1, 600)
    assert NOTES in agent.text
    assert agent.size < before / 2
    agent.work(30, 600)
    assert len(agent.summaries) == 1


def test_dear_output_puts_a_summary_off():
    usual, dear = agents = busy(), busy(prices=Prices(output=100))
    for agent in agents:
        with agent.earlier():
            agent.work(150, 100)
    usual.work_until(lambda: usual.summaries, most=100)
    dear.work(len(usual.requests))
    assert not dear.summaries


def test_no_summary_is_asked_for_while_the_cache_is_cold():
    agent = busy()
    with agent.earlier():
        agent.work(400, 100)
    for _ in range(5):
        agent.come_back()
    assert not agent.summaries
    agent.work_until(lambda: agent.summaries, most=10)


def test_a_chat_is_not_summarised_to_save_money_though_it_uses_a_tool_now_and_then():
    agent = Agent()
    for _ in range(25):
        agent.chat(3)
        agent.say("Check that.")
        agent.shell(f"check{len(agent.messages)}", 3_000)
        agent.answer()
    agent.say("Thanks.")
    assert agent.edits
    assert not agent.summaries
    assert all(message.text in agent.text for message in agent.messages if message.role != "tool")


def test_a_chat_is_summarised_when_it_nears_the_limit():
    agent = Agent(60_000)
    while not agent.summaries and len(agent.requests) < 80:
        agent.chat(1)
    assert 30_000 < agent.size < 50_000
    assert agent.summaries
    assert not agent.edits


def test_without_thrift_results_go_only_when_the_window_is_nearly_full():
    agent = Agent(30_000, economy="off")
    agent.say("Fix it.")
    sizes = []
    agent.work_until(lambda: sizes.append(agent.size) or agent.edits, tokens=500)
    assert 20_000 < max(sizes) < 25_000
    assert agent.size < max(sizes) * 0.6
    assert not agent.summaries


def test_a_stale_file_ahead_of_much_text_goes_once_its_rent_has_added_up():
    agent = busy(compact=False)
    agent.come_back()
    agent.read("stale", 5_000)
    agent.answer()
    agent.say(page("manual", 30_000))
    agent.get_busy()
    assert agent.work_until(lambda: not agent.shows("stale"), tokens=500) > 40


def test_a_second_summary_to_save_money_takes_about_as_long_to_pay_as_the_first():
    agent = busy()
    first = agent.work_until(lambda: agent.summaries, tokens=600, most=400)
    second = agent.work_until(lambda: len(agent.summaries) > 1, tokens=600, most=400)
    assert second == pytest.approx(first, rel=0.25)


def test_a_summary_that_would_rewrite_more_of_the_cache_comes_later():
    def steps(protected):
        agent = busy(protected_tools=["policy"])
        with agent.earlier():
            agent.use("policy", page("refunds", protected))
            agent.work(90, 100)
        return agent.work_until(lambda: agent.summaries, tokens=300, most=300)

    assert steps(100) < steps(20_000)


def test_a_few_stubs_are_not_worth_a_summary_however_long_they_have_been_carried():
    agent = busy(prices=Prices(cache_read=1, cache_write=1, output=0))
    agent.work(40)
    assert agent.edits
    assert not agent.summaries


def test_a_chat_with_many_small_steps_is_not_summarised_to_save_money():
    agent = Agent(prices=NO_CACHE)
    with agent.earlier():
        for _ in range(40):
            agent.chat(1)
            agent.say("Check that.")
            agent.work(5, 100)
            agent.answer()
    agent.say("Now fix it.")
    agent.get_busy()
    agent.work(25)
    assert agent.edits
    assert not agent.summaries


def test_thinking_that_is_not_bound_to_its_prefix_outlasts_an_edit():
    agent = with_stale_output(2_000, "claude-3-7-sonnet-latest")
    steps_to_edit(agent)
    assert any(message.thinking for message in agent.sent)


def test_results_are_not_pruned_a_crumb_at_a_time_when_words_fill_the_window():
    agent = Agent(40_000, economy="off", compact=False)
    agent.say(page("contract", 21_500))
    agent.work_until(lambda: agent.edits, tokens=300)
    agent.work(25, 300)
    assert agent.edits <= 3


def test_without_the_prune_stage_a_summary_is_written_though_pruning_would_have_done():
    agent = Agent(30_000, economy="off", prune=False)
    agent.say("Fix it.")
    agent.work(40)
    assert NOTES in agent.text
    assert not any("cleared" in message.text for request in agent.requests for message in request.messages)


def test_a_checkpoint_made_to_save_money_keeps_every_file_in_use():
    agent = busy()
    with agent.earlier():
        agent.work(150, 100)
        for number in range(3):
            agent.read(f"part{number}", 3_000)
        agent.work(2, 3_000)
    agent.work_until(lambda: NOTES in agent.text, tokens=300)
    assert all(agent.shows(f"part{number}") for number in range(3))
