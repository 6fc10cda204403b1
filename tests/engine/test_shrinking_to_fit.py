"""A request that does not fit loses what is least missed, and no more than it must."""

import pytest

from ctxmw.engine.effects import ContextOverflowError, Reply, Usage
from ctxmw.engine.message import Media, Message
from ctxmw.engine.tokens import estimate
from ctxmw.runtime.host import Target, Tool
from tests.engine.agent import NOTES, UNSTATED, Agent, page
from tests.engine.test_summary_calls import overgrown


def without_summaries(limit=10_000, **options):
    agent = Agent(limit, **options)
    agent.summary_script = [Reply(text="")] * 100
    return agent


def test_no_summary_is_waited_for_when_clearing_old_results_is_enough():
    agent = Agent(economy="off")
    agent.window = 20_000
    with agent.earlier():
        agent.say("Look at the logs.")
        agent.work(30)
    agent.work(1)
    assert not agent.summaries
    assert "[Checkpoint" not in agent.text


def test_with_no_summary_to_be_had_recent_results_go_before_the_dialogue_is_compacted():
    agent = without_summaries()
    with agent.earlier():
        agent.chat(5)
        agent.say("Look at the files.")
        for name in ("parser", "lexer", "tree", "codes"):
            agent.read(name, 900)
    agent.shell("log", 1_000)
    assert agent.sent[:11] == agent.messages[:11]
    assert agent.sent[-1] == agent.messages[-1]


def test_with_no_summary_to_be_had_a_chat_is_compacted_far_enough_to_last_and_keeps_its_latest_turns():
    agent = without_summaries()
    while not agent.edits:
        agent.chat(1, 500)
    assert agent.sent[-5:] == agent.messages[-6:-1]
    agent.chat(8, 500)
    assert agent.edits == 1


def test_a_checkpoint_shrinks_so_that_a_new_message_can_stay_whole():
    agent = overgrown()
    agent.summary_script = [Reply(text=page("notes", 1_500))] * 20
    agent.say("Hello again.")
    agent.answer()
    agent.say(page("contract", 7_300))
    assert agent.sent[-1] == agent.messages[-1]
    assert agent.size < 8_500
    assert "start of notes" in agent.text


def test_the_users_earlier_words_are_not_given_up_for_a_message_that_is_cut_in_any_case():
    agent = Agent(10_000)
    with agent.earlier():
        agent.say(page("request", 350))
        agent.answer()
        agent.chat(20, 500)
    agent.say(page("contract", 15_000))
    assert page("request", 350) in agent.sent[0].text


def test_nothing_is_compacted_if_the_checkpoint_would_be_larger_than_what_it_replaces():
    agent = without_summaries(cap=False)
    with agent.earlier():
        agent.say("Hello.")
        agent.answer()
    agent.say(page("contract", 9_500))
    assert agent.sent == agent.messages
    assert not any(event.refs for event in agent.events)


@pytest.mark.parametrize(
    ("target", "tokens", "is_whole"),
    [
        (Target("gpt-4o", "openai", limit=10_000), 14_000, True),
        (Target("gpt-4o", "openai", limit=10_000), 20_000, False),
        (Target("test-model", limit=10_000), 14_000, False),
    ],
    ids=["it may fit", "it cannot fit", "the server may cut silently"],
)
def test_a_document_a_little_over_the_limit_is_tried_whole_only_where_a_refusal_would_tell(target, tokens, is_whole):
    agent = Agent(None)
    agent.target = target
    agent.say(page("contract", tokens))
    assert (agent.sent == agent.messages) == is_whole


def test_a_document_that_was_refused_is_not_tried_whole_again_and_nor_is_the_next():
    agent = Agent(None)
    agent.window = 10_000
    agent.say(page("contract", 15_000))
    agent.answer()
    agent.say(page("appendix", 15_000))
    assert len(agent.tried) == 3


def test_the_tools_take_their_share_of_the_window():
    class WellEquipped(Agent):
        tools = (Tool.of("shell", {"description": page("manual", 5_000)}),)

        def _count(self, request):
            return super()._count(request) + self.tools[0].tokens

    agent = WellEquipped(10_000)
    with agent.earlier():
        agent.chat(8)
    agent.say("And now?")
    assert agent.size < 10_000


@pytest.mark.parametrize(
    ("model", "context_limit", "is_whole"),
    [("gpt-5", None, True), ("gpt-5", 250_000, False), ("test-model", None, False)],
)
def test_an_input_cap_needs_no_room_for_the_reply_but_a_window_does(model, context_limit, is_whole):
    agent = Agent(context_limit, economy="off")
    agent.target = Target(model, "openai", limit=272_000, max_output=100_000)
    agent.messages += [Message("user", "Go."), Message("assistant", "Done.", opaque=10_000)] * 20
    agent.say("And now?")
    assert (agent.sent == agent.messages) == is_whole


def test_endless_refusals_are_retried_only_a_few_times_however_much_could_still_go():
    agent = Agent(2_000_000, economy="off")
    agent.script = [ValueError("Error code: 413 - Request Entity Too Large")] * 100
    with agent.earlier():
        for _ in range(2_000):
            agent.say("Look.", media=(Media("image", 10, 10**5),))
    with pytest.raises(ContextOverflowError):
        agent.call_model()
    assert 3 < len(agent.tried) < 11


def test_a_limit_too_small_to_be_a_window_is_not_kept():
    agent = Agent()
    agent.script = [ValueError(UNSTATED)]
    agent.say(page("dense", 1_200))
    agent.answer()
    agent.say(page("contract", 5_000))
    assert agent.sent[-1] == agent.messages[-1]


def test_a_streamed_reply_that_filled_the_window_is_not_repeated_but_is_learned_from():
    agent = Agent(economy="off")
    agent.say("Look at the logs.")
    agent.work(10)
    full = agent.size
    agent.script = [Reply(text="As I was", window_full=True, delivered=True, usage=Usage(full, output=10))]
    agent.work(10)
    assert len(agent.tried) == 21
    assert max(agent.tried[12:]) < full


def test_a_checkpoint_without_a_summary_gets_one_when_the_model_is_back_though_there_is_room():
    agent = overgrown()
    agent.summary_script = [Reply(text="")]
    agent.say("Hello again.")
    agent.chat(8, 10)
    assert NOTES in agent.text


@pytest.mark.parametrize("background", [True, False])
def test_a_summary_comes_before_its_call_only_where_the_background_is_ruled_out(background):
    agent = Agent(10_000, background=background)
    while not agent.summaries:
        agent.chat(1, 500)
    assert (NOTES in agent.text) != background
    assert len(agent.summaries) == 1


def test_the_newest_results_that_were_read_are_cleared_before_anything_is_compacted_or_cut():
    agent = without_summaries()
    with agent.earlier():
        agent.say(page("request", 5_700))
        agent.read("parser", 1_900)
        agent.shell("log", 1_700)
    agent.shell("newest", 200)
    assert "cleared; recall" in agent.text
    assert (agent.sent[0], agent.sent[-1]) == (agent.messages[0], agent.messages[-1])
    assert len(agent.sent) == len(agent.messages)


def test_a_large_new_message_that_only_our_margin_stands_against_is_cut_once_it_has_been_refused():
    agent = Agent(10_000)
    agent.window, agent.refusal = 7_500, "The maximum context length is 10000 tokens. Please reduce the length."
    agent.say(page("contract", 9_500))
    assert len(agent.tried) == 2 and "characters cut" in agent.text


def test_a_cut_off_call_is_kept_when_nothing_can_be_removed():
    agent = Agent(cap=False, prune=False, compact=False)
    agent.script = [Reply(calls=[{}], window_full=True, usage=Usage(3_000, output=3))]
    agent.say(page("contract", 3_000))
    assert len(agent.tried) == 1


def test_the_text_of_calls_takes_its_share_of_the_window():
    agent = Agent(10_000, economy="off")
    agent.say("Write the chapters.")
    with agent.earlier():
        for number in range(20):
            agent.write(f"chapter{number}", page(f"chapter{number}", 1_000))
    agent.use("shell", "Fine.")
    assert sum(estimate(str(call.arguments)) for message in agent.sent for call in message.calls) < 10_000


def test_a_call_that_is_given_up_leaves_the_view_as_it_was():
    agent = Agent()
    agent.chat(6)
    agent.script = [ValueError(UNSTATED)] * 20
    with pytest.raises(ContextOverflowError):
        agent.say("And now?")
    assert agent.conversation.view() == agent.messages
