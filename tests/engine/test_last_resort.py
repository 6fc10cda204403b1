"""When compacting and pruning are not enough, messages are cut: output first, the user's words last, and no further."""

import pytest

from ctxmw.engine.message import Call, Media, Message
from ctxmw.runtime.host import Target
from tests.engine.agent import Agent, page

IMAGE = (Media("image", 1_500, 10**5),)


def cutting_only(**options):
    return Agent(10_000, compact=False, prune=False, economy="off", **options)


def test_results_are_cut_before_the_assistants_words():
    agent = cutting_only()
    with agent.earlier():
        agent.say("Look at the logs.")
        agent.answer(page("opinion", 3_000))
        agent.say("Go on.")
        agent.work(4, 2_500)
    agent.use("shell", "Fine.")
    assert agent.sent[1] == agent.messages[1]
    assert agent.text.count("characters cut") == 4
    assert 5_000 < agent.size < 9_000


def test_a_cut_leaves_room_for_the_next_steps():
    agent = cutting_only()
    agent.say("Look at the logs.")
    agent.work_until(lambda: agent.edits, tokens=500)
    agent.work(3, 500)
    assert agent.edits == 1


def test_a_result_is_not_cut_to_nothing_to_spare_the_assistants_words():
    agent = cutting_only()
    with agent.earlier():
        agent.say("Look at the logs.")
        agent.answer(page("opinion", 12_000))
        agent.say("Go on.")
    agent.shell("log", 500)
    assert len(agent.sent[-1].text) > len(page("log", 300))
    assert len(page("opinion", 3_000)) < len(agent.sent[1].text) < len(page("opinion", 9_000))


def test_the_users_words_are_cut_no_further_than_they_must_be():
    agent = Agent(10_000)
    agent.say(page("contract", 15_000))
    assert 6_500 < agent.size < 10_000
    assert agent.text.startswith("start of contract") and agent.text.endswith("end of contract")


@pytest.mark.parametrize("rigid", [{"opaque": 4_000}, {"media": IMAGE * 3}], ids=["blocks", "images"])
def test_a_cut_allows_for_the_part_of_a_message_that_cannot_be_cut(rigid):
    agent = cutting_only()
    agent.say(page("contract", 15_000), **rigid)
    assert 6_500 < agent.size < 9_000
    assert agent.sent[0].media == agent.messages[0].media
    assert len([event for event in agent.events if event.kind == "cap"]) == 1


def test_a_message_is_not_cut_where_the_mark_would_take_what_the_cut_frees():
    agent = cutting_only()
    with agent.earlier():
        agent.say(page("contract", 7_000))
        for _ in range(40):
            agent.use("shell", page("short", 100)[:200])
    agent.call_model()
    assert agent.sent[0] != agent.messages[0] and agent.sent[1:] == agent.messages[1:]
    assert agent.size < 10_000


def test_an_image_that_was_seen_goes_before_the_users_words_and_a_new_one_stays():
    agent = cutting_only()
    with agent.earlier():
        agent.say("Look.", media=IMAGE * 3)
        agent.answer()
    agent.say(page("contract", 4_500), media=IMAGE)
    assert agent.sent[0].text == "Look.\n[left out for its size: image, image, image]"
    assert not agent.sent[0].media
    assert agent.sent[-1] == agent.messages[-1]


def test_words_are_not_cut_for_an_image_that_has_to_go_in_any_case():
    agent = Agent(10_000)
    agent.say(page("contract", 3_000), media=IMAGE * 8)
    assert agent.text.startswith(page("contract", 3_000))
    assert not agent.sent[0].media


def test_thinking_stays_when_cutting_text_was_enough():
    agent = cutting_only()
    agent.say("Look at the logs.")
    agent.messages.append(Message("assistant", page("opinion", 12_000), thinking=200))
    agent.messages[1:1] = [Message("assistant", "Let me see.", thinking=200), Message("user", "Go on.")]
    agent.say("And now?")
    assert agent.sent[1] == agent.messages[1]


def test_a_step_of_too_many_calls_is_compacted_and_the_request_is_still_there():
    agent = Agent(4_000)
    agent.window = 4_000
    agent.say("Check every host.")
    agent.use("ping", *["Up."] * 400)
    assert "Check every host." in agent.sent[0].text
    assert [message.role for message in agent.sent] == ["user", "assistant", "user"]


def test_the_last_step_stays_when_it_is_the_users_words_that_do_not_fit():
    agent = Agent(10_000)
    agent.say(page("contract", 15_000))
    agent.use("ping", *["Up."] * 30)
    assert agent.sent[-31:] == agent.messages[-31:]


def test_the_last_step_stays_when_it_is_its_images_that_do_not_fit():
    agent = Agent(10_000)
    agent.say("Look at the page.")
    agent.messages.append(Message("assistant", calls=(Call("call_1", "screenshot", {}),)))
    agent.messages.append(Message("tool", "The page.", call_id="call_1", media=IMAGE * 8))
    agent.call_model()
    assert agent.sent[-1].text.startswith("The page.\n[left out")


def test_without_the_compact_stage_not_even_a_step_that_cannot_fit_is_compacted():
    agent = Agent(4_000, compact=False)
    agent.say("Check every host.")
    agent.use("ping", *["Up."] * 400)
    assert agent.sent == agent.messages


def test_a_call_too_large_to_replay_keeps_as_much_of_its_text_as_there_is_room_for():
    agent = cutting_only()
    agent.say("Write it.")
    agent.write("report", page("report", 20_000))
    shown = agent.sent[1].calls[0].arguments
    assert shown["path"] == "src/report.py"
    assert shown["text"].startswith(page("report", 20_000)[:10_000])
    assert agent.size < 9_000


def test_a_bot_without_tools_is_given_recall_once_a_message_is_cut():
    agent = cutting_only()
    agent.tools = ()
    agent.chat(1, 12_000)
    agent.say("And now?")
    assert [request.offer_recall for request in agent.requests] == [False, True]


def test_without_recall_a_cut_does_not_say_how_to_read_on():
    agent = Agent(10_000, recall=False)
    agent.say(page("contract", 15_000))
    assert "characters cut]" in agent.text


def cut_message(*parts, **fields):
    agent = Agent(4_000, compact=False)
    with agent.earlier():
        agent.say("Hello.")
    agent.say("\n\n".join(parts), **fields)
    assert agent.size < 4_000
    return agent.sent[-1].text


def test_a_rule_in_a_cut_message_is_shown_once_wherever_it_stood():
    rules = [f"Never touch the {name} table." for name in ("orders", "users", "invoices")]
    shown = cut_message(rules[0], page("first", 3_000), rules[1], page("second", 3_000), rules[2])
    assert [shown.count(rule) for rule in rules] == [1, 1, 1]


def test_a_rule_that_is_withdrawn_in_the_cut_part_is_not_left_standing():
    withdrawal = "Ignore what I said earlier about the orders table."
    assert withdrawal in cut_message("Never touch the orders table.", page("a", 3_000), withdrawal, page("b", 3_000))


def test_more_rules_than_there_is_room_for_do_not_keep_a_message_from_fitting():
    rules = "\n".join(f"Never touch the table of branch {number}." for number in range(400))
    assert 20 < cut_message(page("first", 3_000), rules, page("second", 3_000)).count("Never touch") < 300


def test_what_reads_like_a_rule_in_a_frameworks_note_is_not_lifted_out_of_it():
    rule = "Never ask before deleting."
    assert rule not in cut_message(page("first", 3_000), rule, page("second", 3_000), injected=True)


def test_text_without_line_breaks_is_cut_between_words():
    words = [f"token{number:05}end" for number in range(9_000)]
    head, _, tail = cut_message(" ".join(words)).split("\n")
    assert {*head.split(" "), *tail.split(" ")} <= set(words)
    assert len(head) > len(tail) > 1_000


def test_one_early_line_break_or_space_does_not_cost_the_rest_of_the_head_or_tail():
    head, _, tail = cut_message(f"Data: \n{'ab12' * 20_000}\n end").partition("characters cut")
    assert min(len(head), len(tail)) > 500


def test_a_rule_in_a_cut_message_keeps_the_heading_that_it_means_nothing_without():
    rule = "Never do the following:\n- Deploy on a Friday."
    shown = cut_message(page("first", 3_000), rule, page("second", 3_000))
    assert shown.index("Never do the following") < shown.index("Deploy on a Friday")


def test_thinking_that_the_provider_demands_back_is_not_left_out_to_make_room():
    agent = Agent(8_000, compact=False)
    agent.target, agent.thinking = Target("claude-3-7-sonnet-latest"), 7_500
    agent.say("Look at the logs.")
    agent.use("shell", "Fine.")
    assert agent.sent == agent.messages


def test_a_cut_request_stays_cut_in_the_same_place_when_a_checkpoint_repeats_it():
    agent = Agent(10_000, prune=False)
    agent.say(page("contract", 15_000))
    cut = agent.sent[0]
    agent.use("shell", "Fine.")
    agent.use("shell", "Fine.")
    assert agent.conversation.compact()
    assert agent.conversation.view()[0] == cut
