"""Only new and changed messages are read, and the model is always sent what the host holds now."""

import copy
from collections import OrderedDict
from types import SimpleNamespace

import pytest

from ctxmw.engine.message import Message
from ctxmw.runtime.own_tools import DEFERRED
from tests.engine.agent import Agent, page


class Plain:
    """Messages are dicts, whose text is in two lists."""

    watched, make, reads = (), dict, 0

    def fields(self, message):
        return message

    def read(self, message):
        self.reads += 1
        fields = self.fields(message)
        return Message(fields["role"], "".join(map(str, fields["parts"] + fields["notes"])))

    def create(self, message):
        return self.make(role=message.role, parts=[message.text], notes=[])

    def rewrite(self, original, was, wanted):
        return self.create(wanted)


class Objects(Plain):
    watched, make, fields = ("parts", "notes"), SimpleNamespace, vars


class Mutable(Agent):
    def __init__(self, format, limit=10_000, length=10):
        super().__init__(limit, compact=False)
        self.format = format
        for number in range(length):
            self.add("assistant" if number % 2 else "user", f"Message {number}.")

    def add(self, role, text):
        self.messages.append(self.format.create(Message(role, text)))

    def turn(self):
        """How many messages it read."""
        before = self.format.reads
        self.add("user", "Go on.")
        self.call_model()
        self.add("assistant", "Done.")
        return self.format.reads - before

    def send(self, request, messages):
        self.handed = messages
        return (yield from super().send(request, map(type(self.format)().read, messages)))


@pytest.fixture(params=[Plain, Objects])
def agent(request):
    return Mutable(request.param())


def test_a_call_reads_only_what_is_new_and_so_does_the_one_after_a_rewind(agent):
    agent.turn()
    assert agent.turn() == 2
    del agent.messages[8:]
    agent.turn()
    assert agent.turn() == 2


def test_a_moving_breakpoint_has_only_its_messages_read_again_and_they_are_still_watched():
    agent = Mutable(Plain())
    agent.messages[3]["cache_control"] = {"type": "ephemeral"}
    agent.turn()
    agent.messages[5]["cache_control"] = agent.messages[3].pop("cache_control")
    assert agent.turn() == 4
    assert agent.turn() == 2
    agent.messages[5]["parts"].append(page("appendix", 12_000))
    agent.turn()
    assert agent.size < 10_000


@pytest.mark.parametrize("field", ["parts", "notes"])
@pytest.mark.parametrize("odd", ["", (1, 2), {"at": SimpleNamespace()}], ids=["json", "tuple", "object"])
def test_a_message_that_grows_in_place_is_measured_again(agent, field, odd):
    parts = agent.format.fields(agent.messages[3])[field]
    parts.append(odd)
    agent.turn()
    assert agent.turn() == 2
    parts.append(page("appendix", 12_000))
    agent.turn()
    assert agent.size < 10_000


@pytest.mark.parametrize(
    "edit",
    [
        lambda block, text: block.update(text=text),
        lambda block, text: block.update(more=text),
        lambda block, text: block["rows"][0].append(text),
        lambda block, text: block["rows"].__setitem__(0, [text]),
    ],
    ids=["value", "key", "item", "list"],
)
@pytest.mark.parametrize("was_copied", [False, True])
def test_an_edit_deep_inside_a_message_is_noticed(agent, edit, was_copied):
    parts = agent.format.fields(agent.messages[3])["parts"]
    parts.append({"text": "Short.", "rows": [[1]]})
    agent.turn()
    if was_copied:
        parts[-1] = copy.deepcopy(parts[-1])
        assert agent.turn() == 2
    edit(parts[-1], page("appendix", 12_000))
    agent.turn()
    assert agent.size < 10_000


@pytest.mark.parametrize(
    "edit",
    [
        lambda first, second: first[0].update(hidden=first[0].pop("ada@example.com")),
        lambda first, second: first[1].update(text="Redacted."),
        lambda first, second: first[2][0].clear(),
        lambda first, second: second.append(first.pop(0)),
        lambda first, second: second.insert(0, first.pop()),
    ],
    ids=["key", "subclass", "tuple", "first block moved", "last block moved"],
)
def test_what_is_read_follows_any_change_to_the_shape_of_a_message(agent, edit):
    first, second = (agent.format.fields(message)["parts"] for message in agent.messages[3:5])
    first[:] = {"ada@example.com": "owner"}, OrderedDict(text="A secret."), ({"text": "Another."},)
    agent.turn()
    edit(first, second)
    assert agent.turn() > 2


@pytest.mark.parametrize("position", [511, 512, 1_099])
def test_a_field_that_is_set_anywhere_in_a_long_history_is_noticed(position):
    agent = Mutable(Objects(), 30_000, length=1_100)
    agent.turn()
    agent.messages[position].parts = [page("appendix", 40_000)]
    agent.turn()
    assert agent.size < 30_000


def test_a_block_whose_class_cannot_copy_itself_is_read():
    class Block(OrderedDict):
        def __init__(self, *, text):
            super().__init__(text=text)

    agent = Mutable(Objects())
    agent.messages[3].parts.append(Block(text="Short."))
    agent.turn()
    assert agent.turn() == 2


def test_a_message_that_contains_itself_is_read():
    agent = Mutable(Objects())
    agent.messages[3].parts.append(tree := {"children": []})
    tree["children"] += [{"parent": tree} for _ in range(5)]
    agent.turn()
    assert agent.turn() == 2


@pytest.mark.parametrize("position", [0, 3, 5, 10])
def test_a_message_that_is_replaced_is_measured_again(agent, position):
    agent.turn()
    role = agent.format.fields(agent.messages[position])["role"]
    agent.messages[position] = agent.format.create(Message(role, page("appendix", 12_000)))
    agent.turn()
    assert agent.size < 10_000


def test_messages_that_are_loaded_anew_are_sent_in_place_of_the_old_objects(agent):
    agent.turn()
    old, agent.messages = agent.messages, copy.deepcopy(agent.messages)
    agent.format.fields(old[3])["parts"].append(" Scribbled on.")
    agent.turn()
    assert all(sent is held for sent, held in zip(agent.handed, agent.messages[:-1], strict=True))


def test_the_applications_word_makes_a_note_of_a_users_message_but_not_of_the_assistants():
    agent = Agent(10_000, is_injected=lambda message: "start of" in message.text, compact=False)
    agent.say("Hello.")
    agent.say(page("references", 4_000))
    agent.answer(page("opinion", 3_000))
    agent.chat(1, 2_500)
    agent.say("And now?")
    assert agent.sent[1].text.endswith("tokens cleared; recall ref=1]")
    assert agent.sent[2:] == agent.messages[2:]


@pytest.mark.parametrize(
    ("tool", "result", "is_answered"),
    [
        ("recall", DEFERRED, True),
        ("recall", f'{{"result": "{DEFERRED}"}}', True),
        ("recall", "Nothing was found.", False),
        ("recall", f"{DEFERRED}\n{page('quoting it', 300)}", False),
        ("shell", DEFERRED, False),
    ],
    ids=["placeholder", "in json", "an answer", "a quotation", "another tool"],
)
def test_only_recalls_own_placeholder_is_replaced_by_an_answer(tool, result, is_answered):
    agent = Agent()
    agent.say("The code word is heron.")
    agent.use(tool, result, ref=0)
    assert "heron" in agent.sent[-1].text if is_answered else agent.sent == agent.messages
