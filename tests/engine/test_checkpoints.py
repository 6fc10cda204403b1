"""Where a checkpoint ends, what it holds, and what lasts across it."""

from itertools import pairwise

import pytest

from ctxmw.engine.detect.declarations import NOTHING_DECLARED
from ctxmw.engine.effects import Reply
from ctxmw.engine.history import History
from ctxmw.engine.message import OURS, Call, Media, Message
from ctxmw.engine.plan import Checkpoint, Edits
from ctxmw.engine.summary import checkpoint
from ctxmw.memory import Memory
from tests.engine.agent import NOTES, Agent, busy, page
from tests.engine.test_summary_calls import chat_until_a_summary, overgrown


def test_the_current_request_stands_once_between_the_earlier_words_and_the_notes():
    agent = overgrown()
    with agent.earlier():
        agent.say("Now check the logs.")
        agent.work(10, 500)
    agent.work(1, 500)
    assert agent.text.count("Now check the logs.") == 1
    assert agent.text.index("Tell me more.") < agent.text.index("Now check the logs.") < agent.text.index(NOTES)
    assert "language" in [message.text for message in agent.sent if message.role == "user"][-1]


@pytest.mark.parametrize("in_the_request", [False, True])
def test_retained_instructions_and_steps_stand_at_their_places_and_the_roles_take_turns(in_the_request):
    reminded = "<system-reminder>Indent by two.</system-reminder>"
    history = History(
        [
            Message("user", "Use tabs.", injected=True),
            Message("user", "Fix the parser."),
            Message("assistant", calls=(Call("a", "open", {}),)),
            Message("tool", "The parser.", call_id="a"),
            Message("assistant", "Fixed."),
            Message("user", f"Now the lexer.{reminded}"),
            Message("assistant", calls=(Call("b", "open", {}),)),
            Message("tool", "The lexer.", call_id="b"),
        ]
    )
    stored = Checkpoint(history.end, 10_000, 1_000)
    retained = [(ref, history.messages[ref]) for ref in (0, 2, 6)]
    if in_the_request:
        retained.append((5, Message("user", reminded)))
    shown = checkpoint.build(history, Edits(checkpoint=stored), stored, "", NOTHING_DECLARED, sorted(retained))
    assert [ref for ref, _ in shown if ref != OURS] == [0, 2, 5, 6]
    assert "Fix the parser." in shown[[ref for ref, _ in shown].index(2) - 1][1].text
    assert dict(shown)[5] == history.messages[5]
    assert all(a.role != b.role or a.calls for (_, a), (_, b) in pairwise(shown))


def test_a_first_request_that_is_still_being_worked_on_opens_the_view_as_it_was():
    agent = Agent(10_000, prune=False)
    agent.say("Check the logs.")
    agent.work_until(lambda: agent.edits, tokens=500)
    assert agent.sent[0] == agent.messages[0]
    assert agent.sent[2].text.startswith("Carry on")


def test_a_checkpoint_between_turns_repeats_no_request_and_has_no_empty_section():
    agent = overgrown()
    agent.say(page("contract", 2_500))
    assert "Carry on with" not in agent.text and "Calls already made" not in agent.text


def test_a_message_that_is_quoted_in_part_is_marked_as_an_excerpt():
    rule = Message("user", f"{page('preamble', 1_500)}\nNever deploy on a Friday.")
    agent = overgrown(Message("user", "Hello."), Message("assistant", "Hello."), rule, Message("assistant", "Noted."))
    agent.say("Hello again.")
    assert "<said ref=0>Hello.</said>" in agent.sent[0].text
    assert "<said ref=2 excerpt>" in agent.sent[0].text


def test_the_last_thing_said_is_the_assistants_own_words_and_never_a_tools():
    agent = Agent(10_000, prune=False)
    agent.summary_script = [Reply(text="")] * 50
    with agent.earlier():
        agent.say("Hello.")
        agent.answer(page("plan", 3_000))
        agent.say("Go on.")
        agent.work(20, 500)
    agent.work(1, 500)
    said = agent.text.partition("The last thing I said in them:\n")[2]
    assert said.startswith("start of plan") and "middle of plan" not in said


def test_system_messages_under_a_checkpoint_share_a_budget_that_the_newest_get():
    agent = overgrown(Message("user", "Hello."), *(Message("system", page(f"note{n}", 400)) for n in range(20)))
    agent.say("Hello again.")
    *older, newest = (message.text for message in agent.sent if message.role == "system")
    assert newest == page("note19", 400)
    assert 0 < len(older) < 4 and "characters cut" in older[0]


@pytest.mark.parametrize("size", [300, 700, 1_100])
def test_a_checkpoint_never_parts_a_request_from_the_notes_that_came_before_it(size):
    agent = Agent(10_000, prune=False)
    for turn in range(25):
        agent.messages.append(Message("user", page(f"references{turn}", size), injected=True))
        agent.say(f"Question {turn}?")
        agent.answer(page(f"answer{turn}", 200))
        assert agent.sent[-2:] == agent.messages[-3:-1]
        shown = [message for message in agent.sent if message in agent.messages]
        assert all(a.injected for a, b in pairwise(shown) if b.text.startswith("Question") and a is not shown[0])
    assert NOTES in agent.text


def test_one_huge_request_is_not_summarised_again_on_every_step():
    agent = Agent(10_000)
    agent.say(page("contract", 6_500))
    agent.work(12, 100)
    assert len(agent.summaries) <= 1
    assert agent.shows("contract")


def test_a_summary_is_read_from_the_cache_though_the_last_request_left_no_room_for_one():
    agent = Agent(10_000)
    agent.chat(10, 500)
    agent.say(page("contract", 4_400))
    (request,) = agent.summaries
    assert not request.bare
    assert request.messages[:10] == agent.messages[:10]
    assert all(a.role != b.role for a, b in pairwise(request.messages))


def test_a_summary_is_offered_the_tools_of_the_request_that_is_cached():
    agent = Agent(10_000)
    agent.tools = ()
    agent.chat(30, 500)
    assert [request.offer_recall for request in agent.summaries[:2]] == [False, True]


def test_a_result_that_was_capped_stays_the_same_across_a_checkpoint():
    agent = Agent(40_000, economy="off", prune=False)
    agent.chat(20, 1_000)
    with agent.earlier():
        agent.say("Look at the log.")
    agent.shell("huge", 40_000)
    capped = agent.sent[-1]
    agent.call_model()
    assert NOTES in agent.text
    assert "characters cut" in capped.text
    assert capped in agent.sent


def until_a_checkpoint(agent, mid_turn):
    """It repeats the last request, or else leaves that and a later one after it."""
    if mid_turn:
        agent.work_until(lambda: NOTES in agent.text, tokens=500)
    else:
        agent.answer()
        agent.say("Thanks.")
        assert agent.conversation.compact()
        agent.call_model()


@pytest.mark.parametrize("mid_turn", [True, False])
def test_an_image_that_was_refused_does_not_come_back_with_a_checkpoint(mid_turn):
    agent = Agent(10_000, prune=False)
    agent.chat(3)
    agent.script = [ValueError("Error code: 413 - Request Entity Too Large")]
    agent.say("What is this?", media=(Media("image", 100, 10**7),))
    until_a_checkpoint(agent, mid_turn)
    assert "What is this?\n[left out" in agent.text
    assert not any(message.media for message in agent.sent)


def test_results_that_were_cleared_stay_cleared_after_a_checkpoint_that_ends_before_them():
    agent = busy()
    with agent.earlier():
        agent.chat(12)
        agent.say("Go on.")
        agent.write("scratch")
        agent.work(10)
    agent.come_back()
    hidden = [message for message in agent.messages if message not in agent.sent]
    assert agent.conversation.compact()
    agent.work(1, 50)
    assert NOTES in agent.text
    assert not any(message in agent.sent for message in hidden)


def test_the_stored_plan_does_not_grow_with_what_checkpoints_have_compacted():
    agent, sizes = Agent(10_000), []
    for turn in range(60):
        agent.script = [ValueError("Error code: 413 - Request Entity Too Large")]
        agent.say("Look at the log.", media=(Media("image", 10, 10**7),))
        agent.use("shell", f"parse_header{turn}\n{page('huge', 8_000)}")
        agent.answer(page("opinion", 700))
        sizes.append(sum(len(part) for part in agent.stored["edits"].values() if isinstance(part, list)))
    assert max(sizes[30:]) < 1.5 * max(sizes[:30])


def test_only_the_call_that_is_in_use_is_carried_from_a_compacted_step_and_none_of_its_talk():
    agent = Agent(30_000, economy="off")
    calls = Call("call_a", "open", {"path": "src/parser.py"}), Call("call_b", "shell", {"command": "ls"}, 1)
    agent.messages += [
        Message("user", "Fix it."),
        Message("assistant", "I shall look at both.", calls=calls),
        Message("tool", page("parser", 500), call_id="call_a"),
        Message("tool", page("listing", 500), call_id="call_b"),
    ]
    agent.answer(page("plan", 22_000))
    agent.chat(4, 2_000)
    assert NOTES in agent.text and agent.shows("parser")
    assert [(message.text, message.calls) for message in agent.sent if message.calls] == [("", calls[:1])]


def test_protected_results_are_carried_across_a_checkpoint_only_as_far_as_they_leave_room():
    agent = Agent(20_000, protected_tools=["policy"])
    agent.say("Read the policies.")
    with agent.earlier():
        for number in range(24):
            agent.use("policy", page(f"policy{number}", 1_000))
    agent.use("shell", "Fine.")
    shown = [agent.shows(f"policy{number}") for number in range(24)]
    assert shown == sorted(shown)
    assert 8 < sum(shown) < 15
    assert "No summary" not in agent.text and "characters cut" not in agent.text


def test_a_request_can_be_edited_without_losing_a_checkpoint_that_ends_just_before_it():
    agent = overgrown()
    agent.say(page("contract", 2_500))
    paid = len(agent.summaries)
    del agent.messages[-1]
    agent.say("On second thoughts, no.")
    assert [message.role for message in agent.sent] == ["user", "assistant", "user"]
    assert NOTES in agent.text and len(agent.summaries) == paid


def test_pinned_text_follows_a_system_message_and_takes_the_users_role_though_the_assistant_opens():
    agent = Agent(pinned=["Prices are in euros."])
    agent.messages += [Message("system", "It is noon."), Message("assistant", "How can I help?")]
    agent.say("Hello.")
    assert "Prices are in euros." in agent.sent.pop(1).text
    assert agent.sent == agent.messages


def test_a_summary_is_not_asked_for_twice_before_its_checkpoint_is_shown():
    agent = Agent(10_000)
    chat_until_a_summary(agent)
    agent.conversation.view()
    agent.chat(2, 50)
    assert len(agent.summaries) == 1
    assert [event.kind for event in agent.events if event.refs] == ["checkpoint"]


@pytest.mark.parametrize("mid_turn", [True, False])
def test_a_hint_from_memory_stays_with_its_message_across_a_checkpoint(tmp_path, mid_turn):
    memory = Memory(f"sqlite:///{tmp_path}/memory.db", single_user=True)
    agent = Agent(10_000, prune=False, memory=memory)
    agent.chat(3)
    memory.remember("The staging database is called heron.")
    agent.say("What is the staging database called?")
    hinted = agent.sent[-1]
    assert "heron" in hinted.text
    until_a_checkpoint(agent, mid_turn)
    assert hinted in agent.sent


def test_a_summary_says_after_which_of_the_following_steps_it_was_written():
    agent = Agent(20_000, prune=False)
    agent.say("Look at the logs.")
    agent.work_until(lambda: agent.summaries)
    last = agent.messages[-2].calls[0].arguments["command"]
    agent.work(1)
    assert f'I wrote them just after my call shell("{last}") below' in agent.text


def test_a_task_stays_whole_behind_the_reports_that_workers_add_in_the_users_role():
    agent = Agent(10_000)
    for subject in "roads", "ports":
        agent.say(task := f"Now survey the {subject}. {page(subject, 200)}")
        for number in range(50):
            agent.say(f"Number {number} is open. " * 40, speaker="researcher")
            assert task in agent.text
