"""Claude on Bedrock and Vertex. A transport turns each cloud's requests into the fake provider's, and back."""

import base64
import json
import struct
import zlib

import anthropic
import pytest
from anthropic import _base_client

from ctxmw.integrations.anthropic import manage
from tests.adapters.sdks import long_request
from tests.conformance.world import WINDOW, last, prose

httpx = getattr(_base_client, "httpx2", None) or _base_client.httpx  # whichever this version of the SDK is built on


def frame(event):
    """One message of an AWS event stream."""
    fields = {b":message-type": b"event", b":event-type": b"chunk"}
    headers = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in fields.items())
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def client_for(cloud, provider):
    def serve(request):
        body = {**json.loads(request.content), "model": "test-model", "stream": "stream" in request.url.path.lower()}
        assert "cache_control" not in body
        status, answer = provider.handle("/v1/messages", body)
        if not isinstance(answer, list):
            return httpx.Response(status, json=answer)
        if cloud == "bedrock":
            kind, data = "application/vnd.amazon.eventstream", b"".join(map(frame, answer))
        else:
            kind = "text/event-stream"
            data = "".join(f"event: {e['type']}\r\ndata: {json.dumps(e)}\r\n\r\n" for e in answer).encode()
        pieces = (data[start : start + 7] for start in range(0, len(data), 7))
        return httpx.Response(200, headers={"content-type": kind}, content=pieces)

    local = {"base_url": provider.anthropic_url, "http_client": httpx.Client(transport=httpx.MockTransport(serve))}
    if cloud == "bedrock":
        return anthropic.AnthropicBedrock(aws_access_key="a", aws_secret_key="b", aws_region="us-east-1", **local)
    return anthropic.AnthropicVertex(region="global", project_id="p", access_token="unused", **local)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("cloud", ["bedrock", "vertex"])
def test_a_cloud_recovers_from_an_overflow_and_caches(provider, cloud, stream):
    provider.overflow = "stream"
    messages = manage(client_for(cloud, provider), background=False).messages
    request = long_request("messages", system=prose(1, 1_100))

    for turn in range(3):
        if stream:
            with messages.stream(**request) as events:
                answer = events.get_final_message()
        else:
            answer = messages.create(**request)
        request["messages"] += [
            {"role": "assistant", "content": answer.content},
            {"role": "user", "content": f"{turn}?"},
        ]

    assert answer.content[0].text == "Done." and provider.refused
    assert 0 < last(provider).cached_tokens < last(provider).tokens <= WINDOW
