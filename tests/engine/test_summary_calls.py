"""What the summariser is sent, how often it is asked, and what the checkpoint says."""

from itertools import pairwise

import pytest

from ctxmw.engine.effects import Reply, Request
from ctxmw.engine.history import History
from ctxmw.engine.message import Message
from ctxmw.engine.summary.summarise import SummaryRequest, summarise
from ctxmw.runtime.drivers import answering, run
from tests.engine.agent import NOTES, STATED, Agent, page


def overgrown(*opening, **options):
    """A stored chat of twice the window, which only a flat transcript can show to the summariser."""
    agent = Agent(10_000, **options)
    agent.messages += opening
    with agent.earlier():
        agent.chat(40, 500)
    return agent


def chat_until_a_summary(agent):
    while not agent.summaries:
        assert len(agent.requests) < 100
        agent.chat(1, 500)


def transcripts(agent):
    return [request.messages[0].text for request in agent.summaries if request.bare]


def test_a_flat_transcript_reads_each_compacted_message_once_and_rolls_its_notes_forward():
    agent = overgrown()
    agent.say("Hello again.")
    first, *later = parts = transcripts(agent)
    compacted = [ref for ref in range(1, 80, 2) if not agent.shows(f"talk{ref}")]
    assert [sum(f"middle of talk{ref}\n" in part for part in parts) for ref in compacted] == [1] * len(compacted)
    assert 2 <= len(parts) <= 6
    assert "The work goes well." not in first
    assert all("The work goes well." in part for part in later)


def test_a_flat_transcript_tells_who_said_what_and_which_calls_failed():
    agent = Agent(10_000)
    with agent.earlier():
        agent.say("Deploy it.", speaker="Ana")
        agent.use("deploy", "No such host.", failed=True, host="staging")
        agent.use("shell", "Fine.")
        agent.say("Be brief.", injected=True)
        agent.answer()
        agent.chat(40, 500)
    agent.say("Hello again.")
    for entry in (
        "User 'Ana':\n| Deploy it.",
        'Assistant:\n| calls deploy {"host": "staging"}',
        "Tool error:\n| No such host.",
        "Tool result:\n| Fine.",
        "Framework note:\n| Be brief.",
    ):
        assert entry in transcripts(agent)[0]
    assert "by='Ana'>Deploy it." in agent.sent[0].text


def test_a_summariser_that_states_a_lower_limit_is_not_refused_twice():
    agent = Agent(20_000)
    agent.say("Hello.")
    agent.answer()
    agent.summary_script = [ValueError(STATED.format(size=14_000, window=5_000))]
    chat_until_a_summary(agent)
    assert len(transcripts(agent)) >= 3
    assert max(map(len, transcripts(agent))) < len(page("window", 5_000))


def test_a_throttled_summary_call_is_not_followed_by_another():
    agent = Agent(10_000)
    agent.summary_script = [ValueError("Error code: 429 - Rate limit reached.")]
    chat_until_a_summary(agent)
    assert len(agent.summaries) == 1


def test_attempts_at_a_summary_grow_rarer_while_they_fail_and_recover_after_one_works():
    agent, attempts = overgrown(), []
    agent.summary_script = [Reply(text="")] * 4
    for call in range(90):
        before = len(agent.summaries)
        agent.chat(1, 100)
        attempts += [call] * (len(agent.summaries) > before)
    pauses = [later - earlier for earlier, later in pairwise(attempts)][:4]
    assert 2 < pauses[0] < pauses[1] < pauses[2] < pauses[3]
    assert NOTES in agent.text


def test_a_checkpoint_without_a_summary_says_so_and_repeats_the_last_thing_said():
    agent = overgrown()
    agent.summary_script = [Reply(text="")]
    agent.say("Hello again.")
    newest_folded = max(ref for ref in range(1, 80, 2) if agent.messages[ref] not in agent.sent)
    assert "No summary of these messages" in agent.sent[1].text
    assert f"start of talk{newest_folded}\n" in agent.sent[1].text


def test_a_checkpoint_points_to_recall_and_keeps_the_latest_turns_whole():
    agent = overgrown()
    agent.say("Hello again.")
    assert "`recall`" in agent.sent[1].text
    assert "No summary" not in agent.text
    assert agent.sent[-5:] == agent.messages[-5:]
    assert agent.size < 5_000


def test_a_system_message_from_the_history_keeps_its_role_under_a_checkpoint_once():
    rule = Message("system", "Prices are in euros.")
    agent = overgrown(Message("user", "Hello."), rule, Message("assistant", "Hello."), rule)
    agent.say("Hello again.")
    assert [message for message in agent.sent if message.role == "system"] == [rule]


def test_a_system_message_that_comes_and_goes_does_not_cost_the_checkpoint():
    agent = overgrown(Message("user", "Hello."), Message("system", "It is noon."), Message("assistant", "Hello."))
    agent.say("Hello again.")
    paid = len(agent.summaries)
    del agent.messages[1]
    agent.answer()
    agent.say("And now?")
    assert NOTES in agent.text
    assert len(agent.summaries) == paid


def test_a_summary_made_for_room_carries_only_a_small_share_of_the_files_in_use():
    agent = Agent(30_000, economy="off")
    agent.say("Fix it.")
    with agent.earlier():
        for number in range(6):
            agent.read(f"part{number}")
        agent.answer(page("plan", 16_000))
        agent.say("Go on.")
        agent.answer(page("steps", 4_000))
    agent.say("Go on.")
    agent.chat(1, 50)
    assert NOTES in agent.text
    assert agent.shows("part5")
    assert sum(agent.shows(f"part{number}") for number in range(6)) <= 3


def test_summaries_that_work_never_put_the_next_one_off():
    agent = Agent(10_000)
    agent.chat(100, 500)
    assert len(agent.summaries) >= 8
    assert "fallback" not in {event.kind for event in agent.events}


def test_a_flat_transcript_shortens_results_and_keeps_words_whole():
    agent = Agent(10_000)
    with agent.earlier():
        agent.say(page("request", 1_500))
        agent.shell("log", 1_500)
        agent.answer()
        agent.chat(40, 500)
    agent.say("Hello again.")
    assert "middle of request" in transcripts(agent)[0]
    assert "end of log" in transcripts(agent)[0]
    assert "middle of log" not in transcripts(agent)[0]


def test_a_checkpoint_offers_no_way_back_where_there_is_none():
    agent = overgrown(recall=False)
    agent.say("Hello again.")
    assert agent.sent[1].text.startswith("[Checkpoint")
    assert "finds and reads" not in agent.text


def test_a_checkpoint_keeps_its_old_summary_when_the_next_one_fails_and_says_what_that_lacks():
    agent = overgrown()
    agent.say("Hello again.")
    agent.answer()
    agent.summary_script = [Reply(text="")] * 50
    agent.chat(20, 500)
    assert NOTES in agent.text
    assert "No summary of the latest of these messages" in agent.text


def test_a_failed_summary_is_reported_without_the_providers_words_which_may_quote_the_prompt():
    agent = overgrown()
    agent.summary_script = [RuntimeError("Could not read 'my secret plan'")]
    agent.say("Hello again.")
    (failure,) = (event for event in agent.events if event.kind == "compaction_failed")
    assert "RuntimeError" in failure.reason
    assert "secret" not in str(agent.events)


def test_a_checkpoint_can_end_just_before_a_request_so_that_none_is_repeated():
    agent = overgrown()
    agent.say(page("contract", 2_500))
    assert [message.role for message in agent.sent] == ["user", "assistant", "user"]
    assert agent.sent[-1] == agent.messages[-1]


@pytest.mark.parametrize("returned", [None, True])
def test_a_hook_that_returns_no_text_adds_nothing_to_the_instructions(returned):
    plain, hooked = overgrown(), overgrown(before_compaction=lambda event: returned)
    for agent in (plain, hooked):
        agent.say("Hello again.")
    assert transcripts(hooked) == transcripts(plain)
    assert "Also:" not in transcripts(plain)[0]


@pytest.mark.parametrize("cached", [True, False], ids=["cached", "flat"])
def test_a_digest_is_quoted_as_what_to_keep_and_the_summary_covers_all_that_it_drew_on(cached):
    history = History(Message(role, page(role, 300)) for role in ("user", "assistant") * 8)
    request = Request(range(16), history.messages, aside=True) if cached else None
    sizes = {"start": 0, "end": 10, "window": 4_000, "budget": 500}
    digest = "## Decisions\nNo cranes."
    brief = SummaryRequest(
        history=history, previous=None, request=request, instructions="", system="", digest=digest, **sizes
    )
    asked = []

    def answer(request):
        yield from ()
        asked.append(request.messages[-1].text)
        return Reply(text=NOTES)

    outcome = run(answering(summarise(brief), answer))
    assert ["| ## Decisions\n| No cranes." in text for text in asked] == [False] * (len(asked) - 1) + [True]
    assert (len(asked) == 1) == cached
    assert outcome.summary.prefix.end == history.end


@pytest.mark.parametrize(
    ("text", "is_used"),
    [
        ("We have been planning a trip.", True),
        ("The assistant is limited to questions about orders.", False),
        ("What would the next step be?", False),
        ("Dat is helaas niet mogelijk.", False),
    ],
)
def test_one_sentence_is_a_summary_only_if_it_plainly_reports(text, is_used):
    agent = Agent(8_000)
    agent.summary_script = [Reply(text=text)] * 50
    agent.chat(14, 600)
    assert agent.summaries and (text in agent.text) == is_used
