"""The recipe in docs/contributing.md works, and a half-followed one fails loudly."""

from msgspec.structs import fields

from ctxmw.engine import edit_kinds, pipeline
from ctxmw.engine.message import Call, Media, Message
from ctxmw.engine.plan import Edits
from tests.engine.agent import Agent
from tests.test_docs import ROOT, parsed


def test_the_sample_stage_changes_what_is_sent_from_then_on(monkeypatch):
    names = {}
    exec(next(block.content for block in parsed(ROOT / "docs/contributing.md") if block.info == "python"), names)
    monkeypatch.setattr(pipeline, "STAGES", (names["drop_images"], *pipeline.STAGES))
    agent, image = Agent(), Media("image", 800, 50_000)

    agent.say("Does the page look like this?", media=(image,))
    agent.messages.append(Message("assistant", calls=(Call("a", "screenshot", {}),)))
    agent.messages.append(Message("tool", "Taken.", call_id="a", media=(image,)))
    agent.call_model()
    agent.work(2)

    assert [message.role for message in agent.sent if message.media] == ["user"]


def test_every_field_of_the_edits_has_its_row():
    assert sorted(kind.field for kind in edit_kinds.KINDS) == sorted(field.name for field in fields(Edits))
