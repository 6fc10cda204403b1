from ctxmw.engine.effects import Reply, Usage
from tests.engine.agent import Agent, busy, page


def test_a_file_that_was_cut_is_not_written_back_with_the_mark_in_it():
    agent = busy()
    agent.read("large", 90_000)
    copy, asked = Reply(calls=[{"path": "src/large.py", "text": agent.sent[-1].text}]), len(agent.requests)

    agent.script = [copy, copy, copy]
    agent.call_model()

    assert len(agent.requests) == asked + 2, "it is asked again, but only once"
    assert "A call was not run" in agent.sent[-1].text


def test_the_mark_in_a_call_is_taken_for_text_while_the_model_has_been_shown_none():
    agent, text = Agent(), "The docs say: …[sent whole, hidden here]"
    agent.say("Copy the docs.")
    agent.script = [Reply(calls=[{"text": text}], usage=Usage(agent.size))]
    agent.use("shell", "Fine.")
    assert len(agent.tried) == 2


def test_calls_that_are_shown_whole_again_do_not_make_the_request_too_large():
    agent = Agent(20_000, economy="off")
    agent.window = 20_000
    with agent.earlier():
        agent.say("Write the chapters.")
        for number in range(16):
            agent.write(f"chapter{number}", page(f"chapter{number}", 2_000))
    agent.use("shell", "Fine.")
    copied = agent.sent[1].calls[0].arguments
    agent.script = [Reply(calls=[copied], usage=Usage(agent.size))]
    agent.use("shell", "Fine.")
    assert len(agent.tried) == 3 and max(agent.tried) < 20_000
    assert "hidden here" not in str(agent.sent)
