import pytest

from ctxmw.testing import FAMILIES, FakeProvider, Reply, ToolCall
from tests.testing.bedrock import bedrock_client

MODEL = FAMILIES["bedrock"].model
LONG = {"text": "The quick brown fox jumps over the lazy dog. " * 150}
POINT = {"cachePoint": {"type": "default"}}
TOOLS = {"tools": [{"toolSpec": {"name": "read", "inputSchema": {"json": {"type": "object"}}}}]}


@pytest.fixture
def provider():
    with FakeProvider.like("bedrock") as provider:
        yield provider


@pytest.fixture
def bedrock(provider):
    return bedrock_client(provider)


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def test_a_tool_loop_with_reasoning_needs_its_tools_and_its_results(provider, bedrock):
    provider.model = [Reply(calls=[ToolCall("read", {"path": "a"}, "t1")], thinking="Look."), "Done."]
    history = [user({"text": "Hi"})]
    history.append(bedrock.converse(modelId=MODEL, messages=history, toolConfig=TOOLS)["output"]["message"])
    result = user({"toolResult": {"toolUseId": "t1", "content": [{"text": "contents"}]}})
    answer = bedrock.converse(modelId=MODEL, messages=[*history, result], toolConfig=TOOLS)
    assert answer["output"]["message"]["content"] == [{"text": "Done."}]
    sent = provider.requests[-1]
    assert (sent.model, sent.tools, sent.messages[-1].text) == (MODEL, ["read"], "contents")

    with pytest.raises(bedrock.exceptions.ValidationException, match="toolConfig"):
        bedrock.converse(modelId=MODEL, messages=[*history, result])
    with pytest.raises(bedrock.exceptions.ValidationException, match="needs its result"):
        bedrock.converse(modelId=MODEL, messages=[*history, user({"text": "So?"})], toolConfig=TOOLS)


def test_only_a_cache_point_caches(provider, bedrock):
    sent = [[LONG], [LONG], [LONG, POINT], [LONG, {"text": "So?"}, POINT]]
    _, unmarked, first, second = (bedrock.converse(modelId=MODEL, messages=[user(*each)])["usage"] for each in sent)
    assert unmarked["cacheReadInputTokens"] == first["inputTokens"] == 0
    assert first["cacheWriteInputTokens"] == second["cacheReadInputTokens"] == unmarked["inputTokens"]
