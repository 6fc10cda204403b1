import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ctxmw.engine.effects import Usage
from ctxmw.formats import anthropic_messages, openai_responses
from ctxmw.formats.anthropic_messages import MESSAGES
from ctxmw.formats.openai_chat import CHAT
from ctxmw.formats.openai_responses import RESPONSES

MARK = {"cache_control": {"type": "ephemeral"}}
TEXT = {"type": "text", "text": "hello"}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "found"}
BLOCKS = [
    TEXT,
    RESULT,
    {"type": "tool_result", "tool_use_id": "b", "content": [TEXT], "is_error": True},
    {"type": "tool_use", "id": "a", "name": "read", "input": {}},
    {"type": "image", "source": {"type": "file", "file_id": "file_1"}},
    {"type": "search_result", "source": "s", "title": "t", "content": [TEXT]},
    {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
    {"type": "compaction", "content": "so far"},
    {"type": "not_yet_invented", "anything": [1]},
]
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x" * 60}
SAID = {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": "Let me."}]}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "read", "arguments": '{"name": "x"}'}
SEARCH = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
ITEMS = [
    REASONING,
    SAID,
    CALL,
    SEARCH,
    {"role": "user", "content": "hello"},
    {"role": "developer", "content": [{"type": "input_text", "text": "hello"}]},
    {"type": "function_call_output", "call_id": "a", "output": "found"},
    {"type": "compaction", "encrypted_content": "abc"},
    {"type": "mcp_approval_response", "approval_request_id": "r", "approve": True},
    {"type": "not_yet_invented"},
]
turns = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "assistant"]), "content": st.text() | st.lists(st.sampled_from(BLOCKS))}
)


@given(st.lists(turns))
def test_messages_come_back_as_they_were_with_one_result_to_a_unit(messages):
    units = anthropic_messages.split(messages)
    blocks = [block for m in messages if m["role"] == "user" for block in m["content"] if isinstance(block, dict)]

    assert anthropic_messages.join(units) == messages
    results = [unit for unit in units if unit["role"] == "user" and MESSAGES.read(unit).role == "tool"]
    assert len(results) == sum(block["type"] == "tool_result" for block in blocks)


@given(st.lists(st.sampled_from(ITEMS)))
def test_items_come_back_as_they_were_and_no_call_is_missed(items):
    units = openai_responses.split(items)

    assert openai_responses.join(units) == items
    assert sum(len(RESPONSES.read(unit).calls) for unit in units) == items.count(CALL)


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block["type"])
def test_a_breakpoint_changes_no_reading(block):
    role = "assistant" if block["type"] == "tool_use" else "user"
    assert MESSAGES.read({"role": role, "content": [block | MARK]}) == MESSAGES.read({"role": role, "content": [block]})


def test_a_turn_that_loses_its_first_result_is_still_a_turn():
    asked, answered = {"role": "assistant", "content": "?"}, {"role": "user", "content": [RESULT, RESULT, TEXT]}
    first, _, *rest = anthropic_messages.split([asked, answered])

    assert anthropic_messages.join([first, *rest]) == [asked, {"role": "user", "content": [RESULT, TEXT]}]


def test_items_lose_their_ids_with_their_reasoning():
    was = RESPONSES.read(answer := [REASONING, SAID, CALL])
    said, call = RESPONSES.rewrite(answer, was, replace(was, thinking=0))

    assert "id" not in said and RESPONSES.read([said]).text == "Let me."
    assert call == {key: value for key, value in CALL.items() if key != "id"}


def test_shortened_arguments_leave_the_rest_of_an_answer_alone():
    was = RESPONSES.read(answer := [REASONING, SEARCH, SAID, CALL])
    wanted = replace(was, calls=(replace(was.calls[0], arguments={"name": "y"}),))

    assert RESPONSES.rewrite(answer, was, wanted) == [REASONING, SEARCH, SAID, CALL | {"arguments": '{"name": "y"}'}]


def test_a_built_in_tools_result_keeps_its_shape_when_hidden():
    outcome = {"type": "exit", "exit_code": 1}
    shell = {
        "type": "shell_call_output",
        "call_id": "a",
        "output": [{"stdout": "a", "stderr": "b", "outcome": outcome}],
    }
    screen = {"type": "computer_call_output", "call_id": "a", "output": {"type": "computer_screenshot", "file_id": "f"}}

    def hidden(result):
        was = RESPONSES.read(result)
        return RESPONSES.rewrite(result, was, replace(was, text="[hidden]", media=()))["output"]

    assert RESPONSES.read(shell).text == "a\nb"
    assert hidden(shell) == [{"stdout": "[hidden]", "stderr": "", "outcome": outcome}]
    assert hidden(screen)["image_url"].startswith("data:image/png") and "file_id" not in hidden(screen)


def test_the_prompts_size_is_never_a_sum_over_server_steps():
    steps = [
        {"type": "message", "input_tokens": 10},
        {"type": "message", "input_tokens": 5, "cache_read_input_tokens": 20},
        {"type": "compaction", "input_tokens": 900},
    ]
    summed = {"input_tokens": 935, "output_tokens": 7, "server_tool_use": {"web_search_requests": 2}}

    assert anthropic_messages.read_usage(summed | {"iterations": steps}) == Usage(25, 20, 7, 0, (Usage(900), Usage(10)))
    assert anthropic_messages.read_usage(summed) == Usage(0, 0, 7, 0, (Usage(935),))


def test_a_compatible_servers_reasoning_is_counted_and_can_be_left_out():
    said = {"role": "assistant", "content": "Yes."}
    was = CHAT.read(message := said | {"reasoning_content": "Let me think about it. " * 100})

    assert 400 < was.thinking < 900
    assert CHAT.rewrite(message, was, replace(was, thinking=0)) == said


def test_an_explicit_breakpoint_of_openais_stays_on_text_that_is_shortened():
    mark = {"prompt_cache_breakpoint": {"mode": "explicit"}}
    was = CHAT.read(message := {"role": "user", "content": [TEXT, TEXT | mark]})

    assert CHAT.rewrite(message, was, replace(was, text="less"))["content"] == [TEXT | {"text": "less"} | mark]


def test_a_result_can_fail_by_its_status():
    assert MESSAGES.read({"role": "user", "content": [RESULT | {"status": "failed"}]}).failed


@pytest.mark.parametrize(
    ("mime_type", "kind"), [("image/png", "image"), ("video/mp4", "video"), ("text/csv", "document")]
)
def test_geminis_media_is_known_by_its_type(mime_type, kind):
    block = {"type": "media", "mime_type": mime_type, "file_uri": "files/1"}

    assert CHAT.read({"role": "user", "content": [block]}).media[0].kind == kind


@pytest.mark.parametrize(
    "block",
    [
        {"type": "reasoning_content", "reasoning_content": {"text": "Let me think about it. " * 100}},
        {"type": "reasoning", "reasoning": "Hm.", "extras": {"signature": "x" * 3_600}},
    ],
)
def test_reasoning_that_langchain_nests_is_counted(block):
    assert 400 < CHAT.read({"role": "assistant", "content": [block]}).thinking < 900
