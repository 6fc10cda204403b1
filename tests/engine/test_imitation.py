from tests.engine.test_what_goes import busy, page


def test_a_call_that_copies_our_mark_is_told_so_and_an_honest_one_is_not():
    agent = busy(compact=False)
    agent.use("put", "Saved.", path="notes/a.txt", text=page("body", 2_000))
    ref = len(agent.messages) - 2
    with agent.earlier():
        agent.work(60, 50)
    agent.come_back()

    agent.use("put", "Saved.", path="notes/b.txt", text="A real text.")
    agent.use("put", "Saved.", path="notes/c.txt", text=agent.sent[ref].calls[0].arguments["text"])

    honest, copied = (
        agent.sent[at].text for at, message in enumerate(agent.messages) if at > ref + 1 and message.text == "Saved."
    )
    assert honest == "Saved."
    assert "placeholder" in copied
    assert agent.sent[ref].calls[0].arguments["text"] == page("body", 2_000), "the model was shown the mark again"
