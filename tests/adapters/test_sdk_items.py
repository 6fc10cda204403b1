"""Items and blocks of the SDKs' types that the fake provider doesn't play, as they come out in the view."""

import base64

import pytest
from openai.types.responses import ResponseInputItem
from pydantic import TypeAdapter

from tests.adapters.sdks import long_talk, make_bot
from tests.conformance.world import WINDOW, png, prose

ASKED = {"role": "user", "content": "Build it."}
WAITING = {"role": "assistant", "content": "It is under way."}
MORE = {"role": "user", "content": "And?"}
WAIT_TOOL = {"type": "wait_20261101", "name": "wait"}
USE = {"type": "tool_use", "id": "a", "name": "build", "input": {}}
ASYNC_CALL = {"type": "function_call", "call_id": "a", "name": "build", "arguments": "{}", "async": True}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "Built."}


@pytest.fixture
def handle(provider):
    def make(api, history, **request):
        bot = make_bot(provider, api, options={"context_limit": WINDOW, "cache_breakpoints": False})
        request |= {"input": history} if api == "responses" else {"messages": history, "max_tokens": 300}
        return bot.adapter.conversation(bot.client, model="test-model", **request)

    return make


def result(text, **fields):
    return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": text, **fields}]}


STARTED = [ASKED, {"role": "assistant", "content": [USE]}, result("Started.", status="running"), WAITING]


def test_every_result_of_a_running_call_is_sent_where_it_came(handle):
    history = [*STARTED, result("Halfway.", status="running"), WAITING, result("Built.")]

    assert handle("messages", history, tools=[WAIT_TOOL]).view() == history


def test_a_running_call_that_was_folded_comes_back_for_its_result(handle):
    history = [*STARTED, *long_talk()[:-1], MORE, WAITING, result("Built.")]

    view = handle("messages", history, tools=[WAIT_TOOL]).view()

    assert STARTED[2] not in view and view[-2:] == [STARTED[1], result("Built.")]


@pytest.mark.parametrize(
    "rest",
    [
        [ASYNC_CALL, WAITING, MORE],
        [ASYNC_CALL, WAITING, MORE, WAITING, OUTPUT],
        [WAITING, {"type": "function_call_output", "name": "alarm", "output": "It rang."}],
    ],
    ids=["still running", "late", "without a call"],
)
def test_an_asynchronous_exchange_is_not_repaired(handle, rest):
    assert handle("responses", [ASKED, *rest]).view() == [ASKED, *rest]


def test_an_asynchronous_call_that_was_folded_comes_back_for_its_output(handle):
    view = handle("responses", [ASKED, ASYNC_CALL, *long_talk()[:-1], MORE, WAITING, OUTPUT]).view()

    assert view[-2:] == [ASYNC_CALL, OUTPUT] and view.count(ASYNC_CALL) == 1


@pytest.mark.parametrize("kind", ["function", "custom_tool", "computer", "shell", "local_shell", "apply_patch"])
def test_an_interrupted_call_gets_a_result_of_its_own_kind(handle, kind):
    call = {"type": f"{kind}_call", "call_id": "a", "name": "build"}

    _, _, supplied, *_ = handle("responses", [ASKED, call, MORE]).view()

    assert TypeAdapter(ResponseInputItem).validate_python(supplied).type == f"{kind}_call_output"


def test_tools_that_were_added_along_the_way_outlast_a_fold(handle):
    added = {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "build"}]}

    view = handle("responses", [ASKED, WAITING, added, *long_talk()]).view()

    assert "[Checkpoint" in str(view) and added in view


def test_a_generated_picture_counts_as_a_picture(handle):
    drawn = {"type": "image_generation_call", "id": "ig", "result": base64.b64encode(png(1, 500)).decode()}

    assert 300 < handle("responses", [ASKED, drawn, MORE]).status().used < 600


SERVER_CALL = {"type": "server_tool_use", "id": "srv", "name": "code_execution", "input": {}}
SERVER_RESULT = {"type": "code_execution_tool_result", "tool_use_id": "srv", "content": {"stdout": "Built."}}
FROM_CODE = USE | {"caller": {"type": "code_execution_20260120", "tool_id": "srv"}}


@pytest.mark.parametrize("pause", ["pause_turn", "a call from code"])
def test_no_fold_parts_a_server_tool_from_its_result(handle, pause):
    begun = [{"type": "text", "text": prose(1, 900)}, SERVER_CALL]
    between = [result("Made.")] if pause == "a call from code" else []
    history = [
        *long_talk(),
        {"role": "assistant", "content": begun + [FROM_CODE] * len(between)},
        *between,
        {"role": "assistant", "content": [SERVER_RESULT, {"type": "text", "text": "Done."}]},
        MORE,
    ]

    view = str(handle("messages", history).view())

    assert "[Checkpoint" in view and (str(SERVER_RESULT) in view) == (str(SERVER_CALL) in view)
