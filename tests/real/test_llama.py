"""Each adapter against a real server: real token counts, a real overflow error, and summaries by a weak model."""

import anthropic
import pytest

from tests.conformance.world import kinds, prose
from tests.hosts import HOSTS
from tests.hosts.process import finish_background_work
from tests.real import servers

WINDOW = 1_024
TURNS = 34
RULE = "My name is Ottoline. Never answer in French."
UNKNOWN, WRONG = None, 8 * WINDOW
CASES = [
    ("langchain", "chat", "sync", UNKNOWN),
    ("langchain", "chat", "async", WRONG),
    ("agno", "chat", "sync", UNKNOWN),
    ("agno", "chat", "stream", WRONG),
    ("chat_model", "chat", "sync", UNKNOWN),
    ("chat_model", "chat", "astream", WRONG),
    ("openai_chat", "chat", "sync", UNKNOWN),
    ("openai_responses", "responses", "async", WRONG),
    ("anthropic", "messages", "sync", UNKNOWN),
    ("anthropic", "messages", "stream", WRONG),
]


@pytest.fixture(scope="module")
def server():
    with servers.llama(window=WINDOW) as server:
        yield server


def tokens_in(text, server):
    with anthropic.Anthropic(base_url=server.url, api_key="unused") as client:
        return client.messages.count_tokens(
            model=server.model, messages=[{"role": "user", "content": text}]
        ).input_tokens


def ask(bot, question, retries=2):
    """The server hangs up after a stream, at times as the next request is sent, and the bots never retry."""
    try:
        bot.ask(question)
    except Exception as error:
        if not (retries and "Connection" in str(error)):
            raise
        ask(bot, question, retries - 1)


@pytest.mark.timeout(1_800)
@pytest.mark.parametrize(("name", "api", "mode", "limit"), CASES)
def test_a_chat_of_ten_times_the_window_goes_on_and_keeps_the_users_rule(server, name, api, mode, limit):
    host, events = next(host for host in HOSTS if host.name == name), []
    # The server has one slot, whose cache a summary in the background would take from the chat.
    options = {"context_limit": limit, "on_event": events.append, "background": False}
    bot = host(server, api, mode, model=server.model, max_tokens=24, options=options)
    questions = [RULE, *(f"Note {turn}:\n{prose(turn, 320)}\nSay OK." for turn in range(TURNS))]

    for question in questions:
        ask(bot, question)
    finish_background_work()

    assert tokens_in("\n".join(questions), server) >= 10 * WINDOW
    assert [message.text for message in bot.history() if message.role == "user"] == questions
    assert bot.conversation().status().limit == WINDOW
    assert RULE in str(bot.conversation().view())
    assert 1 <= kinds(events).count("recovery") <= 4  # the limit is learned, not met again on every turn
