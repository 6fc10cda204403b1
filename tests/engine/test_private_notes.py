import time

import pytest

from ctxmw.engine.effects import Reply
from ctxmw.memory import Memory
from ctxmw.runtime.drivers import run
from ctxmw.runtime.host import Scope
from tests.engine.agent import NOTES, Agent, page


def test_a_summary_begun_with_private_notes_in_view_is_not_used_once_another_user_has_joined(tmp_path):
    memory, held = Memory(f"sqlite:///{tmp_path}/memory.db"), []
    memory.remember("I prefer to keep my diagnosis private.", user="ann")
    agent = Agent(8_000, memory=memory)
    agent.scope = Scope("group", "ann")
    agent.in_background = lambda steps: held.append(steps) or (lambda: True)
    while not held:
        agent.say("Tell me more.", speaker="ann")
        agent.answer(page(f"talk{len(agent.messages)}", 400))
    assert "diagnosis" in agent.text
    agent.say("Hello, I have just joined.", speaker="bob")
    agent.answer()

    agent.summary_script = [Reply(text="[]"), Reply(text="## Findings\nAnn has a diagnosis.")]
    run(held[0])
    agent.say("What do you know?", speaker="bob")

    assert not agent.summary_script and "diagnosis" not in agent.text


@pytest.mark.parametrize("first", ["a call", "a digest"])
def test_a_summary_written_with_a_note_in_view_goes_when_the_user_is_erased(tmp_path, first):
    memory = Memory(f"sqlite:///{tmp_path}/memory.db")
    memory.remember("I take lithium daily.", user="ann", durable=True)
    agent = Agent(8_000, memory=memory)
    agent.scope, agent.manager.now = Scope("chat", "ann"), time.time()
    agent.summary_script = [Reply(text="[]"), Reply(text="## Findings\nAnn is on lithium.")]
    while not (agent.requests and "is on lithium" in agent.text):
        agent.chat(1, 400)

    memory.erase(user="ann")
    if first == "a digest":
        assert "lithium" not in agent.conversation.digest().text
    agent.chat(1, 10)
    assert "lithium" not in agent.text + str(agent.stored)

    agent.summary_script = []
    agent.conversation.compact()
    agent.chat(3, 10)
    assert NOTES in agent.text and agent.requests[-1].messages[0] == agent.requests[-3].messages[0]
