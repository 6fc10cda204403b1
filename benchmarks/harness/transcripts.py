"""Recorded conversations, as lists of OpenAI chat messages."""

import gzip
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from benchmarks.harness.tokens import cached_o200k

LONG = 60_000
"""Tokens from which a conversation counts as long."""


@dataclass(eq=False)
class Transcript:
    name: str
    messages: list[dict]
    """They start with the user and end with an answer. `pause` on a reply is the seconds since the one before."""
    source: str = "unknown"
    system: str = ""

    @cached_property
    def tokens(self) -> int:
        return sum(map(cached_o200k, self.texts))

    @property
    def texts(self) -> list[str]:
        return [self.system, *map(with_calls, self.messages)]

    @cached_property
    def tools(self) -> list[str]:
        """Never empty, because the replay takes a request without tools for a summary call."""
        return sorted({call["function"]["name"] for m in self.messages for call in calls_of(m)}) or ["unused"]


def calls_of(message: dict) -> list[dict]:
    return message.get("tool_calls") or []


def arguments_of(call: dict) -> dict:
    return json.loads(call["function"]["arguments"] or "{}")


def exchange(call_id: str, tool: str, arguments: dict, result: str, **fields: object) -> list[dict]:
    """A reply that makes one call, and the call's result."""
    call = {"id": call_id, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": "", "tool_calls": [call], **fields},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


@cache  # so that a folder that is given twice is replayed once
def load(folder: Path) -> list[Transcript]:
    """Each .json or .json.gz file holds a list of messages, or an object with `messages`."""
    paths = sorted([*folder.glob("*.json"), *folder.glob("*.json.gz")])
    if not paths:
        raise ValueError(f"{folder} holds no .json or .json.gz transcript.")
    transcripts = []
    for path in paths:
        try:
            transcripts.append(_read(path))
        except (OSError, EOFError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"{path} is not a transcript of OpenAI chat messages: {error!r}") from error
    return transcripts


def _read(path: Path) -> Transcript:
    stored = json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
    fields = stored if isinstance(stored, dict) else {"messages": stored}
    messages = [{**message, "content": _text(message.get("content"))} for message in fields["messages"]]
    system = [fields.get("system"), *(m["content"] for m in messages if m["role"] in ("system", "developer"))]
    spoken = _playable([m for m in messages if m["role"] not in ("system", "developer")])
    repository = "/".join(str(fields.get("source") or "unknown").split()[0].rstrip(":,").split("/")[:2])
    return Transcript(path.name.partition(".json")[0], spoken, repository, "\n".join(filter(None, system)))


def _text(content: str | list[dict] | None) -> str:
    return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content or ())


def _playable(messages: list[dict]) -> list[dict]:
    """An agent stops at its first reply without calls and at no other point, so the log is made to do the same."""
    if not messages or messages[0]["role"] != "user":
        raise ValueError("the first message after the system prompt must be the user's")
    asked = sorted(call["id"] for message in messages for call in calls_of(message))
    if asked != sorted({message["tool_call_id"] for message in messages if message["role"] == "tool"}):
        raise ValueError("each tool call needs an id of its own and a result")
    playable: list[dict] = []
    for message in _with_endings(messages):
        if playable and playable[-1]["role"] == message["role"] != "tool":
            message = {**message, "content": f"{playable.pop()['content']}\n\n{message['content']}"}
        playable.append(message)
    return playable


def _with_endings(messages: list[dict]) -> Iterator[dict]:
    for message, following in zip(messages, [*messages[1:], None], strict=True):
        yield message
        cut_short = following is None or (message["role"] == "tool" and following["role"] == "user")
        if cut_short and message["role"] != "assistant":
            yield {"role": "assistant", "content": "(stopped)"}


def with_calls(message: dict) -> str:
    calls = (call["function"]["name"] + call["function"]["arguments"] for call in calls_of(message))
    return "".join([message["content"], *calls])
