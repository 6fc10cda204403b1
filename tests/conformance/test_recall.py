"""Nothing is out of reach: whatever the view hides, the model can find and read back."""

import re

import pytest

from ctxmw.testing import Message
from tests.conformance.world import WINDOW, answered, calling, chat, last, page, said_by, work
from tests.hosts.bot import APIS, MODES


def recalled(bot, model, tool="recall", **arguments):
    model.script = [calling(tool, **arguments)]
    bot.ask("Look it up.")
    return last(bot.provider).messages[-1].text


@pytest.mark.matrix(mode=MODES)
def test_a_stub_names_the_ref_that_reads_its_result_back(make_bot, provider, model):
    bot = make_bot()
    bot.add(work(14))
    bot.ask("Hello again.")
    stub = next(message for message in last(provider).messages if message.role == "tool")
    assert "middle of old0" not in last(provider).text
    assert page("old0", 300) in recalled(bot, model, ref=int(re.search(r"recall ref=(\d+)", stub.text)[1]))


def test_a_capped_result_can_be_read_back_exactly_piece_by_piece(make_bot, provider, model):
    model.page_tokens, pieces = WINDOW, []

    def read_on(request):
        pieces.append(answer := request.messages[-1].text)
        more = re.search(r"offset=(\d+)", answer)
        model.script += [read_on] if more else []
        return calling("recall", ref=2, offset=int(more[1])) if more else "Done."

    model.script = [calling("read", name="doc"), calling("recall", ref=2), read_on]
    make_bot().ask("Read it all.")
    bodies = ["\n".join(piece.split("\n")[1:-1]) for piece in pieces]
    assert "".join(bodies) == page("doc", WINDOW)
    assert max(map(len, pieces)) <= WINDOW


def test_a_search_finds_what_was_folded_also_after_a_restart(compacted, provider, model):
    bot = compacted(Message("user", "Where is the key?"), Message("assistant", "Under the blue flowerpot."))
    assert "flowerpot" not in last(provider).text
    bot.restart()
    assert "Under the blue flowerpot." in recalled(bot, model, query="flowerpot")


@pytest.mark.parametrize("arguments", [{}, {"ref": 9_999}, {"ref": -1}, {"query": '" OR * NEAR('}])
def test_a_bad_call_to_recall_gets_an_answer_and_the_run_goes_on(make_bot, provider, model, arguments):
    assert recalled(make_bot(), model, **arguments)
    assert last(provider).messages[-1].role == "tool"


def test_a_bot_with_tools_is_offered_recall_from_the_first_call(make_bot, provider):
    make_bot().ask("Hello.")
    assert sorted(last(provider).tools) == ["read", "recall"]


@pytest.mark.matrix(where=lambda host: host.is_agent)
def test_a_bot_without_tools_is_offered_recall_only_once_something_is_hidden(make_bot, provider, model):
    bot = make_bot(tools=[])
    bot.ask("Hello.")
    assert last(provider).tools == []
    bot.add(chat(28))
    assert "On topic-3:" in recalled(bot, model, query="topic-3")
    assert last(provider).tools == ["recall"]


@pytest.mark.matrix(api=APIS, where=lambda host: host.is_agent)
def test_a_model_that_refuses_tools_goes_without_recall(compacted, provider):
    provider.refuse_tools = True
    compacted(tools=[]).ask("And again.")
    assert len([request for request in provider.refused if request.messages[-1].text == "And again."]) == 0
    assert "These are notes" in last(provider).text
    assert "recall" not in last(provider).text


def test_the_applications_own_recall_keeps_its_name(make_bot, provider, model):
    def recall(topic: str) -> str:
        """Look in the notebook."""
        return f"The notebook has nothing on {topic}."

    bot = make_bot(tools=[*model.tools, recall])
    bot.add(work(14))
    assert recalled(bot, model, topic="tides") == "The notebook has nothing on tides."
    assert "middle of old0" in recalled(bot, model, "recall_history", ref=2)
    assert "cleared; recall_history ref=" in last(provider).text
    assert "; recall ref=" not in last(provider).text


@pytest.mark.parametrize(("options", "hides"), [({}, True), ({"recall": False}, False), ({"economy": "off"}, False)])
def test_only_what_can_be_recalled_is_hidden_to_save_money(make_bot, provider, options, hides):
    provider.window = 400_000
    bot = make_bot(background=False, **options)
    bot.add(work(5, tokens=8_000))
    bot.ask("Something else now.")
    assert any(f"middle of old{step}\n" not in last(provider).text for step in range(5)) == hides


def test_without_recall_no_stub_or_checkpoint_names_it(compacted, provider):
    compacted(recall=False).ask("read doc x14")
    assert any("tokens cleared]" in request.text for request in provider.requests)
    assert not any("recall" in request.text or "recall" in request.tools for request in provider.requests)


def test_protected_results_and_dialogue_are_never_pruned(make_bot, provider, model):
    def policy() -> str:
        """Read the policy."""
        return page("policy", 300)

    bot = make_bot(tools=[*model.tools, policy], protected_tools=["policy"], compact=False)
    bot.add(talk := chat(2))
    model.script = [calling("policy")]
    bot.ask("Mind the policy.")
    bot.ask("read doc x16")
    assert "middle of doc0" not in last(provider).text
    assert page("policy", 300) in said_by("tool", last(provider))
    assert all(message.text in last(provider).text for message in talk)


def test_every_result_is_shown_whole_before_it_is_pruned(make_bot, provider, model):
    model.page_tokens = 500
    make_bot().ask("read doc x12")
    assert [request.messages[-1].text for request in answered(provider)[1:]] == [
        page(f"doc{n}", 500) for n in range(12)
    ]
