"""A request for a summary fits its model too: in its input, its output allowance and its number of calls."""

import re

import pytest

from ctxmw.engine.effects import Reply, Usage
from ctxmw.engine.tokens import estimate
from ctxmw.runtime.host import Target
from tests.engine.agent import NOTES, STATED, UNSTATED, Agent, page
from tests.engine.test_summary_calls import chat_until_a_summary, overgrown, transcripts

NO_ROOM_FOR_OUTPUT = "The prompt plus max_tokens exceeds the context window."
WITH_FIGURES = "input length and max_tokens exceed context limit: {size} + {allowance} > {window}, decrease either"


class Reserving(Agent):
    """Its window must hold the output allowance as well as the prompt."""

    def __init__(self, window, allowance, refusal=WITH_FIGURES, **options):
        super().__init__(window, **options)
        self.window, self.objection, self.target = window, refusal, Target("test-model", max_output=allowance)
        self.objections = []

    def send(self, request, messages):
        size, allowance = self._count(request), request.max_output or self.target.max_output
        if size + allowance > self.window:
            self.objections.append(request)
            raise ValueError(self.objection.format(size=size, allowance=allowance, window=self.window))
        return (yield from super().send(request, messages))


def failures(agent):
    return [event.reason for event in agent.events if event.kind == "compaction_failed"]


@pytest.mark.parametrize("refusal", [WITH_FIGURES, NO_ROOM_FOR_OUTPUT], ids=["stated", "unstated"])
def test_an_allowance_that_was_refused_once_is_lowered_for_summaries_too(refusal):
    agent = Reserving(10_000, 6_000, refusal)
    agent.chat(30, 500)
    assert agent.summaries and not transcripts(agent)
    assert not any(request.aside for request in agent.objections)
    assert min(request.max_output for request in agent.summaries) > 1_000


@pytest.mark.parametrize("refusal", [WITH_FIGURES, NO_ROOM_FOR_OUTPUT], ids=["stated", "unstated"])
def test_a_flat_part_that_is_refused_for_its_allowance_is_sent_again_as_large_with_a_lower_one(refusal):
    agent = Reserving(10_000, 6_000, refusal)
    with agent.earlier():
        agent.chat(40, 500)
    agent.say("Hello again.")
    (refused,) = (request for request in agent.objections if request.aside)
    assert agent.summaries[0].messages == refused.messages
    assert NOTES in agent.text


@pytest.mark.parametrize("refusal", [WITH_FIGURES, NO_ROOM_FOR_OUTPUT], ids=["stated", "unstated"])
def test_a_summary_that_is_the_first_to_be_refused_for_its_allowance_is_still_read_from_the_cache(refusal):
    agent = Reserving(20_000, 1, refusal)
    agent.chat(8, 500)
    agent.target = Target("test-model", max_output=20_000 - agent.size)
    agent.conversation.compact()
    assert len(agent.objections) == 1 and not transcripts(agent)


def test_an_allowance_that_was_refused_once_is_lowered_for_notes_too():
    agent = Reserving(40_000, 30_000)
    agent.say("Look at the logs.")
    agent.get_busy()
    agent.work_until(lambda: agent.notes)
    assert not agent.notes[0].bare and not any(request.aside for request in agent.objections)


@pytest.mark.parametrize("flat", [False, True], ids=["cached", "flat"])
@pytest.mark.parametrize(("allowance", "raised"), [(None, False), (100, True), (4_000, False)])
def test_an_allowance_is_changed_only_if_a_summary_would_not_fit_in_it(flat, allowance, raised):
    agent = overgrown() if flat else Agent(10_000)
    agent.target = Target("test-model", max_output=allowance)
    chat_until_a_summary(agent)
    request = agent.summaries[0]
    assert request.bare == flat
    assert request.max_output > 1_000 if raised else request.max_output is None


@pytest.mark.parametrize("allowance", [100, 2_000])
def test_a_summary_that_used_its_whole_allowance_is_cut_off_though_nothing_says_so(allowance):
    class Silent(Agent):
        def send(self, request, messages):
            reply = yield from super().send(request, messages)
            return Reply(text=NOTES, usage=Usage(output=request.max_output or allowance)) if request.aside else reply

    agent = Silent(10_000)
    agent.target = Target("test-model", max_output=allowance)
    chat_until_a_summary(agent)
    assert "cut off" in failures(agent)[0]


def test_words_beside_a_tool_call_are_not_a_summary():
    agent = overgrown()
    agent.summary_script = [Reply(text="Let me look that up first.", calls=[{}])] * 9
    agent.say("Hello again.")
    assert "look that up" not in agent.text


def test_another_model_gets_a_flat_transcript_and_none_of_the_agents_allowance():
    agent = Agent(10_000)
    agent.target, agent.summary_target = Target("test-model", max_output=100), Target("cheap-model")
    chat_until_a_summary(agent)
    assert {(request.bare, request.max_output) for request in agent.summaries} == {(True, None)}


def test_each_flat_part_leaves_room_for_the_notes_so_far_and_for_the_answer():
    agent = overgrown()
    agent.summary_script = [Reply(text=page("notes", 3_000))] * 24
    agent.say("Hello again.")
    assert not failures(agent)
    assert 6_000 < max(map(estimate, transcripts(agent))) < 7_200


def test_a_small_summariser_is_given_notes_that_it_has_room_for():
    agent = Agent(40_000)
    agent.summary_target = Target("cheap-model", limit=3_000)
    agent.summary_script = [Reply(text=page("notes", 1_200))] * 24
    with agent.earlier():
        agent.chat(20, 2_000)
    agent.say("Hello again.")
    assert "end of notes" in transcripts(agent)[-1]
    assert max(map(estimate, transcripts(agent))) < 2_400


@pytest.mark.parametrize("refusal", [STATED, UNSTATED], ids=["stated", "unstated"])
def test_flat_parts_shrink_to_what_the_model_takes_and_no_further(refusal):
    agent = overgrown()
    agent.window, agent.refusal = 4_500, refusal
    agent.say("Hello again.")
    refused, *parts = map(estimate, transcripts(agent))
    assert 2_000 < max(parts) < 4_500 < refused
    assert NOTES in agent.text


def test_a_summariser_that_refuses_every_size_is_asked_only_a_few_times_and_each_time_for_less():
    agent = overgrown()
    agent.summary_script = [ValueError(STATED.format(size=200_000, window=100_000))] * 50
    agent.say("Hello again.")
    sizes = list(map(len, transcripts(agent)))
    assert 2 < len(sizes) < 8
    assert sizes[0] > sizes[1] > sizes[2]
    assert len(failures(agent)) == 1


def test_a_history_of_many_windows_is_read_to_its_end_and_results_give_way_before_words():
    agent = Agent(10_000)
    with agent.earlier():
        for number in range(150):
            agent.say(page(f"request{number}", 150))
            agent.use("shell", page("log", 1_000))
            agent.answer()
    agent.say("Hello again.")
    read = "\n".join(transcripts(agent))
    assert len(transcripts(agent)) <= 16
    assert all(f"middle of request{number}\n" in read for number in range(140))
    assert read.count("start of log") >= 140
    assert "No summary" not in agent.text


def test_a_chat_of_many_windows_has_the_start_of_every_message_read():
    agent = Agent(4_000)
    with agent.earlier():
        agent.chat(100, 1_000)
    agent.say("Hello again.")
    read = "\n".join(transcripts(agent))
    assert all(f"start of talk{ref}\n" in read for ref in range(1, 190, 2))
    assert 6 <= len(transcripts(agent)) <= 24


def test_the_parts_that_were_summarised_before_a_failure_are_not_paid_for_again():
    agent = overgrown()
    agent.summary_script = [Reply(text=NOTES), RuntimeError("The server is down.")]
    agent.say("Hello again.")
    assert NOTES in agent.text and "No summary of the latest" in agent.text
    agent.chat(8, 10)
    assert "No summary" not in agent.text
    assert sum("middle of talk1\n" in part for part in transcripts(agent)) == 1


@pytest.mark.parametrize(
    ("earlier", "later", "kept"), [(1_000, 500, "later"), (1_000, 50, "earlier"), (70, 0, "later")]
)
def test_a_summary_may_be_shorter_than_the_last_but_may_not_wipe_out_a_long_one(earlier, later, kept):
    agent = Agent(10_000)
    agent.summary_script = [Reply(text=page("earlier", earlier))]
    chat_until_a_summary(agent)
    agent.summary_script = [Reply(text=page("later", later) if later else "## Goal\nmiddle of later\nFine.")] * 30
    agent.chat(14, 500)
    assert [name for name in ("earlier", "later") if agent.shows(name)] == [kept]


def test_a_rule_that_one_summary_quoted_stays_though_the_next_ones_do_not_quote_it():
    rule = "The blue folder belongs upstairs."
    agent = Agent(10_000)
    agent.say("Hello.")
    agent.answer()
    agent.say(f"{page('opening', 600)}\n{rule}\n{page('closing', 600)}")
    agent.answer()
    agent.summary_script = [Reply(text=f"{NOTES}\n## Rules\n> {rule}")]
    agent.chat(40, 500)
    assert len(agent.summaries) > 2
    assert rule in agent.sent[0].text
    assert not agent.shows("opening")


def test_a_summariser_with_a_small_window_is_asked_for_fewer_words():
    def words(limit):
        agent = overgrown()
        agent.summary_target = Target("cheap-model", limit=limit)
        agent.say("Hello again.")
        return int(re.search(r"at most (\d+) words", transcripts(agent)[0])[1])

    assert words(2_000) < words(10_000)


def test_a_short_transcript_that_is_refused_is_not_sent_again_as_it_was():
    agent = Agent()
    agent.chat(10, 500)
    agent.summary_script = [ValueError(UNSTATED)]
    agent.conversation.digest()
    refused, *parts = map(len, transcripts(agent))
    assert max(parts) < refused


def test_a_digest_may_be_longer_than_a_short_conversation():
    agent = Agent()
    agent.chat(1, 5)
    agent.summary_script = [Reply(text=page("digest", 200))]
    assert "middle of digest" in agent.conversation.digest().text
