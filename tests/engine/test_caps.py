"""A huge result is shortened before it is first sent, which costs no cache."""

import json
import re

import pytest

from ctxmw.engine.message import Call, Message
from ctxmw.engine.tokens import estimate
from tests.engine.agent import Agent, busy, page


def test_a_huge_output_keeps_whole_lines_of_head_and_tail_and_says_where_to_read_on():
    agent, whole = busy(), page("huge", 120_000)
    agent.shell("huge", 120_000)
    mark = r"\n\[… [\d,]+ lines, ([\d,]+) characters cut; recall ref=(\d+) offset=(\d+)\]\n"
    head, cut, ref, offset, tail = re.split(mark, agent.sent[-1].text)
    assert whole.startswith(f"{head}\n") and whole.endswith(f"\n{tail}")
    assert (int(ref), int(offset)) == (len(agent.messages) - 1, len(head))
    assert int(cut.replace(",", "")) == len(whole) - len(head) - len(tail)
    assert len(whole) / 10 < len(head + tail) < len(whole) / 2


def test_a_capped_result_is_sent_the_same_on_the_next_call():
    agent = busy()
    agent.shell("huge", 90_000)
    agent.work(1, 50)
    assert agent.sent[-3] == agent.requests[-2].messages[-1] != agent.messages[-3]


@pytest.mark.parametrize("acted", [False, True])
def test_one_rule_holds_for_every_kind_of_turn_and_result(acted):
    for use in Agent.shell, Agent.read:
        for tokens, is_whole in (50_000, True), (100_000, False):
            agent = busy() if acted else Agent()
            agent.say("Have a look.")
            use(agent, "huge", tokens)
            assert (agent.sent[-1] == agent.messages[-1]) is is_whole
            assert len(agent.sent[-1].text) > 0.8 * len(page("huge", 50_000))


@pytest.mark.parametrize(
    "options", [{"economy": "off"}, {"recall": False}, {"cap": False}, {"protected_tools": ["shell"]}], ids=str
)
def test_a_result_that_fits_is_not_cut_when_thrift_is_ruled_out(options):
    agent = busy(context_limit=400_000, **options)
    agent.shell("huge", 100_000)
    assert agent.sent[-1] == agent.messages[-1]


def test_parallel_results_are_each_whole_while_the_step_fits_with_ease():
    agent = busy(context_limit=1_000_000)
    agent.use("shell", *(page(f"report{n}", 40_000) for n in range(8)))
    assert agent.sent[-8:] == agent.messages[-8:]


def test_parallel_results_share_a_small_window_and_small_ones_leave_their_room_to_the_large():
    alone, together = Agent(32_000), Agent(32_000)
    alone.say("Look.")
    together.say("Look.")
    alone.shell("huge", 30_000)
    together.use("shell", page("huge", 30_000), *(page(f"small{n}", 100) for n in range(6)), page("vast", 60_000))
    huge, *small, vast = (len(message.text) for message in together.sent[-8:])
    assert together.sent[-7:-1] == together.messages[-7:-1]
    assert huge == pytest.approx(vast, rel=0.1)
    assert huge + sum(small) + vast == pytest.approx(len(alone.sent[-1].text), rel=0.1)


def test_a_protected_result_is_the_last_of_its_step_to_be_cut():
    agent = Agent(32_000, protected_tools=["policy"])
    agent.say("Look.")
    agent.messages += [
        Message("assistant", calls=(Call("a", "policy", {}), Call("b", "shell", {}, 1))),
        Message("tool", page("policy", 18_000), call_id="a"),
        Message("tool", page("log", 18_000), call_id="b"),
    ]
    agent.call_model()
    assert agent.shows("policy") and "characters cut" in agent.sent[-1].text


def test_a_users_long_message_is_not_cut_to_save_money():
    agent = busy()
    agent.answer()
    agent.say(page("contract", 90_000))
    assert agent.sent[-1] == agent.messages[-1]


def test_a_frameworks_long_note_is_capped_like_a_result():
    agent = busy()
    agent.say(page("references", 90_000), injected=True)
    assert "characters cut" in agent.sent[-1].text


def test_a_result_a_little_over_its_budget_is_not_worth_cutting():
    capped = busy()
    capped.shell("huge", 90_000)
    agent = busy()
    agent.use("shell", page("huge", 90_000)[: len(capped.sent[-1].text) * 21 // 20], command="cat log")
    assert agent.sent[-1] == agent.messages[-1]


def test_a_result_that_was_sent_whole_is_not_capped_later():
    agent = Agent()
    agent.say("Look at the logs.")
    agent.write("scratch")
    agent.shell("log", 30_000)
    agent.say(page("references", 10_000), injected=True)
    assert agent.sent == agent.messages


@pytest.mark.parametrize("note", ["склад закрыт до утра " * 9, "closed"], ids=["escaped", "indented"])
def test_json_that_is_too_large_even_when_laid_out_is_cut_to_the_same_size_as_any_result(note):
    agent = Agent(1_000_000)
    agent.say("List the depots.")
    agent.use("query", json.dumps([{"depot": n, "note": note} for n in range(20_000)], indent=4))
    assert estimate(agent.sent[-1].text) == pytest.approx(50_000, rel=0.1)


def test_a_skill_is_not_cut_to_save_money():
    agent = Agent(1_000_000)
    agent.say("Use the skill.")
    agent.use("read_file", page("skill", 100_000), path="skills/audit/SKILL.md")
    assert agent.sent[-1] == agent.messages[-1]
