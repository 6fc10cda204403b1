"""Short scripts in which the machine once found a promise broken. Every call in them is judged by all nine."""

import pytest

from tests.conformance.world import is_summary
from tests.stress.machine import World
from tests.stress.texts import filler
from tests.stress.wires import WIRES


@pytest.fixture(params=WIRES)
def world(request):
    return World(wire=request.param)


def sent(world):
    return world.provider.requests[-1]


def test_a_step_with_more_calls_than_fit_is_folded_and_the_run_goes_on(world):
    world.say()
    world.work(width=80, size=0.7)
    world.call(width=1)
    assert "Calls already made" in sent(world).text
    world.call()
    assert sent(world).messages[-1].text.startswith("tag_t80x")


def test_a_user_can_speak_after_a_failed_call_that_folded_everything(world):
    world.say()
    world.work(width=80, size=0.7)
    world.call(fails=True)
    world.say(size=1.5)
    world.call()
    assert "Carry on with my request" not in sent(world).text


@pytest.mark.parametrize("arguments", ["list", "keys"])
def test_arguments_that_are_long_without_any_long_text_are_cut(world, arguments):
    world.say()
    world.work(size=0.03, arguments="none")
    call = "big", "read", world.arguments(arguments, 2)
    world.store("a", "", world.wire.step("", [call]) + world.wire.result("big", "Saved."))
    world.add_stray_result()
    world.call()
    assert sent(world).messages[-1].text == "Saved."


def test_the_current_request_stays_when_a_frameworks_note_follows_the_cut(world):
    world.call()
    world.say(size=1.5)
    world.work(steps=2, size=0.1)
    world.add("f")
    world.work(size=0.1)
    world.call()
    assert any(message.text.startswith("tag_u1x") for message in sent(world).messages)


def test_a_short_first_request_stays_whole_in_the_smallest_checkpoint():
    world = World(claimed=0.5, cap=False)
    world.say(size=0.015)
    world.chat(3, 0.1)
    world.work(size=0.35)
    world.call()
    assert f"<said ref=0>{world.branch.entries[0].text}</said>" in sent(world).text


def test_a_pin_is_shown_though_no_user_has_spoken(world):
    world.work()
    world.toggle_pin("Answer in French.")
    world.call()
    assert "Answer in French." in sent(world).messages[1].text


def test_a_late_result_does_not_leave_the_request_ending_on_the_assistant(world):
    world.say()
    world.work(results="none")
    world.say()
    world.add("a")
    world.add_stray_result(late=True)
    world.call()
    assert sent(world).messages[-1].role == "user"


def test_results_follow_their_calls_when_empty_ids_are_replaced(world):
    world.say()
    world.work(width=2, ids="empty")
    world.call()
    step, *results = sent(world).messages[-3:]
    assert [call.id for call in step.calls] == [result.call_id for result in results] != ["", ""]


def test_no_summary_is_paid_for_that_could_free_nothing(world):
    world.say(size=1.5)
    world.work(width=20, results="none")
    world.add("f")
    world.call()
    assert not any(map(is_summary, world.provider.requests))


def test_an_image_that_was_seen_goes_before_the_users_words_are_cut():
    world = World(compact=False, report_usage=False)
    world.provider.media_tokens = 0
    world.say(images=12)
    world.call()
    world.say(size=0.5)
    world.call()
    assert world.branch.entries[-2].text in sent(world).text


@pytest.mark.parametrize("overflow", ["numbers", "plain"])
def test_an_attachment_far_larger_than_it_looked_is_left_out(overflow):
    world = World(window=64_000, image_tokens=90_000, overflow=overflow)
    world.say(images=1)
    world.call()
    assert sent(world).messages[-1].text == "tag_u0x is the subject.\n[left out for its size: image]"


def test_thinking_goes_before_the_step_that_it_came_with():
    world = World(wire="messages")
    world.call(width=1, thinking=1.5)
    world.call()
    assert sent(world).messages[-1].text == "tag_t0x is the subject."


def test_a_summary_is_asked_for_with_the_tools_that_the_thinking_was_made_with():
    world = World(wire="messages", has_tools=False)
    world.call(thinking=0.2)
    world.call(width=1, size=0.3, style="hashes")
    world.chat(turns=3, size=0.01)
    world.work(steps=6)
    world.recall(where=0.2)
    assert [request.tools for request in world.provider.requests if is_summary(request)] == [[]]


def test_the_users_words_are_not_cut_for_an_image_that_has_to_go_anyway():
    world = World(image_tokens=2_500, claimed=None)
    world.say(size=0.05, images=1)
    world.call()
    assert world.branch.entries[0].text in sent(world).text


def test_a_rule_in_the_middle_of_a_message_that_is_cut_stays(world):
    rule, around = "Never deploy on a Friday.", filler("prose", 3_000)
    text = f"tag_u0x is the subject.\n{around}\n{rule}\n{around}"
    world.store("u", text, world.wire.turn("user", text))
    world.call()
    assert "characters cut" in sent(world).text
    assert rule in sent(world).text


def test_a_conversation_with_no_id_is_recognised_after_many_turns_that_went_elsewhere():
    world = World(wire="messages", claimed=None, overflow="plain", storage="none")
    world.call(width=1, size=1.5)
    world.call(thinking=0.01)
    world.chat(turns=20, size=0)
    before = len(world.provider.requests)
    world.call()
    assert len(world.provider.requests) == before + 1, "what the first refusal had shown was forgotten"


def test_a_fork_with_no_id_offers_its_summary_to_the_other_branch():
    world = World(storage="none")
    world.call(width=1)
    world.chat(turns=1, size=0)
    world.call()
    world.work(size=0.3)
    world.work()
    world.fork(where=0.9)
    world.say(size=0.7)
    world.call()
    world.switch_branch()
    world.call()
    assert "We spoke of" in sent(world).text
    assert sum(map(is_summary, world.provider.requests)) == 1


def test_a_413_is_not_blamed_on_many_small_images():
    world = World(claimed=None, overflow="413")
    world.work(width=40, images=1)
    world.call()
    assert not sent(world).refusal


def test_a_system_message_is_not_cut_with_the_frameworks_note_beside_it():
    world = World(window=8_000)
    world.say()
    world.add("s", size=0.6)
    world.add("f", size=1.5)
    world.call()
    assert "characters cut" in sent(world).text
    assert world.branch.entries[1].text in sent(world).text


def test_sentences_that_only_resemble_the_first_request_do_not_crowd_out_a_rule():
    world = World()
    world.say(size=0.1)
    world.say(rule=True)
    world.say(size=1.5)
    world.say(size=0.7, style="hashes")
    world.call()
    assert "Never touch the file" in sent(world).text


def test_a_pin_is_shown_though_the_history_has_nothing_to_carry_it():
    world = World()
    world.add("s")
    world.toggle_pin("Answer in French.")
    world.add_stray_result()
    world.call()
    assert "Answer in French." in sent(world).text


def test_a_short_request_is_the_last_to_be_cut():
    world = World(window=8_000, max_output=4_000, prune=False, compact=False)
    world.chat(turns=8, size=0.1)
    world.say(size=0.03, style="cjk")
    request = world.branch.entries[-1].text
    world.work(steps=6, width=3, images=3)
    world.call()
    assert request in sent(world).text


def test_a_short_request_is_not_cut_for_a_limit_that_its_image_made_look_tiny():
    world = World(image_tokens=2_500, overflow="plain")
    world.chat(turns=8, size=0.1)
    world.call()
    world.say()
    world.say(images=1, rule=True, reminder=True)
    world.call()
    assert "characters cut" not in sent(world).messages[-1].text


def test_a_small_request_that_is_refused_loses_its_old_images_and_none_of_its_words():
    world = World(window=8_000, image_tokens=2_500, overflow="413")
    world.chat(turns=3, size=0)
    world.say(size=0.01, images=4)
    world.say(size=0.03, style="cjk")
    world.call()
    assert all(entry.text in sent(world).text for entry in world.branch.entries)


def test_standing_text_stays_under_its_checkpoint_when_later_messages_are_taken_back(world):
    world.say()
    world.stand(kind="skill")
    world.chat(turns=12, size=0.1)
    world.call()
    world.work(steps=6, size=0.15)
    world.call()
    world.rewind(where=0.8)
    world.call()
    assert "[Checkpoint" in sent(world).text and "point number 0" in sent(world).text


def test_standing_text_beside_a_block_that_cannot_fit_is_not_carried():
    world = World(wire="responses")
    world.call(unknown=1.5)
    world.stand(kind="to-do list")
    world.call()
    assert "write_todos ref=" in sent(world).text


def test_images_that_cost_far_more_than_they_seem_do_not_push_out_standing_text():
    world = World(window=8_000, image_tokens=2_500)
    world.stand(kind="AGENTS.md", size=0.03)
    world.work(width=5, images=1)
    world.chat(turns=1, size=0)
    world.call()
    assert "point number 0" in sent(world).text


def test_standing_text_just_past_the_budget_of_its_checkpoint_is_named():
    world = World(claimed=1.5, max_output=300)
    world.stand(kind="skill", size=0.3)
    world.say(size=1.5)
    world.add("a")
    world.call()
    assert "load_skill ref=1" in sent(world).text


def test_reasoning_that_the_provider_skips_beside_its_own_tool_is_no_sign_of_a_cut_prompt():
    world = World(wire="responses", claimed=None, window=2_100)
    world.call()
    world.call(thinking=1.5, unknown=0.01)
    world.delete(where=0)
    world.say(size=0.95)
    before = len(world.provider.requests)
    world.call()
    assert len(world.provider.requests) == before + 1


def test_retained_standing_text_that_a_newer_piece_pushes_out_is_named():
    world = World(window=100_000, density=0.8, max_output=4_000)
    world.stand(kind="answer", size=0.01)
    world.stand(kind="answer", size=0.01)
    world.go_on(turns=4)
    world.stand(kind="AGENTS.md", size=0.3)
    world.chat(turns=1, size=0.3)
    world.work(size=0.3, arguments="body")
    world.call()
    world.stand(kind="answer", size=0.3)
    world.call()
    assert "instructions ref=" in sent(world).text


def test_recall_comes_back_at_once_if_the_retry_without_it_was_rejected_too():
    world = World(wire="messages", window=64_000, storage="id only")
    world.call(thinking=0.01)
    world.edit_in_place(where=0.7)
    world.query()
    world.call(thinking=0.2)
    world.query(times=5, size=0.3)
    world.call()
    world.work(width=40)
    world.fork(where=0.6)
    world.call()
    assert "recall" not in sent(world).tools
    world.call()
    assert "recall" in sent(world).tools


def test_a_skill_that_the_application_loads_after_a_reply_too_large_to_send_stays_whole():
    world = World(wire="responses")
    world.call(width=3, size=0.1, thinking=1.5, unknown=0.3)
    world.stand(kind="skill", size=0.03)
    world.call()
    assert "point number" in sent(world).text and "characters cut" not in sent(world).text
