"""Agno's Gemini classes, whose requests are looked at just before they would be sent."""

import pytest
from agno.agent import Agent
from agno.models.message import Message
from agno.models.response import ModelResponse

from ctxmw.integrations.agno import manage
from tests.adapters.agno_bots import OPTIONS, chat, run
from tests.adapters.playing import NOTES, page

genai = pytest.importorskip("google.genai")
google = pytest.importorskip("agno.models.google")

NOWHERE = {"http_options": {"base_url": "http://127.0.0.1:9"}}
CALLS = [
    {"id": f"c{number}", "type": "function", "function": {"name": "page", "arguments": f'{{"number": {number}}}'}}
    for number in (1, 2)
]
ASKED = [Message(role="user", content="Read."), Message(role="assistant", tool_calls=CALLS)]


def results_sent(given, *replies):
    """The name and text of each function response in the last request, turn by turn."""
    agent = manage(
        Agent(model=google.Gemini(id="gemini", api_key="unused", client_params=NOWHERE), tools=[page], telemetry=False),
        **OPTIONS,
    )
    script, requests = [*replies, ModelResponse(content="Done.")], []

    def invoke(messages, **_):
        requests.append(agent.model._format_messages(messages)[0])
        return script.pop(0)

    agent.model.invoke = invoke
    run(agent, given)
    turns = [[part.function_response for part in turn.parts if part.function_response] for turn in requests[-1]]
    return [[(each.name, each.response["result"]) for each in turn] for turn in turns if turn]


def test_the_results_of_a_step_reach_the_model_together():
    assert results_sent("Read.", ModelResponse(tool_calls=CALLS)) == [[("page", page(1)), ("page", page(2))]]


def test_results_that_were_stored_in_one_message_are_sent():
    results = [{"tool_call_id": call["id"], "tool_name": "page"} for call in CALLS]
    stored = Message(role="tool", content=["One.", "Two."], tool_calls=results)

    assert results_sent([*ASKED, stored, Message(role="user", content="And?")]) == [
        [("page", "One."), ("page", "Two.")]
    ]


def test_an_interrupted_call_is_answered_by_name():
    (turn,) = results_sent([*ASKED, Message(role="user", content="And?")])

    assert [name for name, text in turn if "interrupted" in text] == ["page", "page"]


SEARCH = {"tools": [{"google_search": {}}]}


@pytest.mark.parametrize(
    "settings",
    [
        {"search": True},
        {"generation_config": SEARCH},
        {"generation_config": genai.types.GenerateContentConfig(**SEARCH)},
        {"generative_model_kwargs": SEARCH},
        {"request_params": {"config": SEARCH}},
    ],
)
def test_recall_is_not_offered_where_it_and_google_search_would_replace_each_other(settings):
    model = google.Gemini(id="gemini", api_key="unused", client_params=NOWHERE, **settings)
    agent, offered = manage(Agent(model=model, telemetry=False), full_history=True, **OPTIONS), []
    agent.model.invoke = lambda tools, **_: offered.append(tools) or ModelResponse(content=NOTES)

    chat(agent, 10)

    assert len(offered) > 10 and not any(offered)


@pytest.mark.skipif(not hasattr(google, "GeminiInteractions"), reason="this Agno has no Interactions API")
def test_an_interaction_is_not_chained():
    agent = manage(Agent(model=google.GeminiInteractions(id="gemini", api_key="unused"), telemetry=False))
    answer = Message(role="assistant", content="Yes.", provider_data={"interaction_id": "i1"})

    request = agent.model._get_request_kwargs([ASKED[0], answer, ASKED[0]])

    assert "previous_interaction_id" not in request and len(request["input"]) == 3
