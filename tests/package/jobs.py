"""What each extra is for. Run outside the checkout, with only that extra installed: python -I jobs.py EXTRA"""

import asyncio
import importlib
import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import ctxmw
from ctxmw.testing import FakeProvider

COMMAND = str(Path(sys.executable).with_name("ctxmw"))
LIMIT = 3_000
TALK = [
    {"role": ("user", "assistant")[turn % 2], "content": f"Turn {turn}: " + "tide tables and harbour dues " * 40}
    for turn in range(41)
]


def command(*arguments):
    return subprocess.run([COMMAND, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout


def missing(extra, action):
    try:
        action()
    except ImportError as error:
        assert f"ctxmw[{extra}]" in str(error) and f'pip install ".[{extra}]"' in str(error), error
    else:
        raise AssertionError(f"it worked without {extra}")


@contextmanager
def small_provider():
    """Whatever is sent to it in the block must have been made to fit."""
    with FakeProvider("Noted.", window=LIMIT) as provider:
        yield provider
    assert not provider.refused and "Turn 40:" in provider.accepted[-1].text
    assert "[Checkpoint" in provider.accepted[-1].text


def complete(provider, messages):
    """For the frameworks, whose extras bring no model client."""
    status, body = provider.handle("/v1/chat/completions", {"model": "any", "messages": messages})
    assert status == 200, body
    return body["choices"][0]["message"]["content"]


def chat_model(provider):
    from langchain_core.language_models import SimpleChatModel
    from langchain_core.messages import convert_to_openai_messages

    class Model(SimpleChatModel):
        _llm_type = "scripted"

        def _call(self, messages, *args, **keywords):
            return complete(provider, convert_to_openai_messages(messages))

        def bind_tools(self, tools, **keywords):
            return self

    return Model()


def job_none():
    from ctxmw.runtime.models.catalog import facts

    assert all(getattr(ctxmw, name) for name in ctxmw.__all__)
    assert ctxmw.classify(ValueError("prompt is too long: 9000 tokens > 8000 maximum")).limit == 8_000
    assert facts("gpt-4o", provider="openai").limit == 128_000
    assert complete(FakeProvider("Noted."), TALK[:1]) == "Noted."
    assert not find_spec("integrations")
    for extra in ("agno", "anthropic", "langchain", "langchain-core", "openai"):
        missing(extra, lambda extra=extra: importlib.import_module(f"ctxmw.integrations.{extra.replace('-', '_')}"))
    missing("memory", lambda: importlib.import_module("ctxmw.memory"))
    missing("store", lambda: ctxmw.PlanStore("sqlite://"))
    missing("embed", ctxmw.LocalEmbedder)
    refusal = subprocess.run([COMMAND], capture_output=True, text=True)
    assert refusal.returncode == 2 and 'pip install ".[cli]"' in refusal.stderr, refusal


def job_langchain():
    from langchain.agents import create_agent

    from ctxmw.integrations.langchain import ContextMiddleware

    with small_provider() as provider:
        agent = create_agent(chat_model(provider), middleware=[ContextMiddleware(context_limit=LIMIT)])
        assert agent.invoke({"messages": TALK})["messages"][-1].text == "Noted."


def job_langchain_core():
    from ctxmw.integrations.langchain_core import manage

    assert not find_spec("langchain") and not find_spec("langgraph")
    with small_provider() as provider:
        assert manage(chat_model(provider), context_limit=LIMIT).invoke(TALK).text == "Noted."


def job_agno():
    from agno.agent import Agent
    from agno.models.base import Model
    from agno.models.message import Message
    from agno.models.response import ModelResponse

    from ctxmw.integrations.agno import manage

    class Scripted(Model):
        ainvoke = invoke_stream = ainvoke_stream = _parse_provider_response = _parse_provider_response_delta = None

        def invoke(self, messages, **keywords):
            sent = [{"role": message.role, "content": message.content} for message in messages]
            return ModelResponse(role="assistant", content=complete(provider, sent))

    with small_provider() as provider:
        agent = manage(Agent(model=Scripted(id="any"), telemetry=False), context_limit=LIMIT)
        assert agent.run([Message(**message) for message in TALK]).content == "Noted."


def job_openai():
    from openai import OpenAI

    from ctxmw.integrations.openai import manage

    with small_provider() as provider:
        client = manage(OpenAI(base_url=provider.openai_url, api_key="unused"), context_limit=LIMIT)
        assert client.chat.completions.create(model="any", messages=TALK).choices[0].message.content == "Noted."


def job_anthropic():
    from anthropic import Anthropic

    from ctxmw.integrations.anthropic import manage

    with small_provider() as provider:
        client = manage(Anthropic(base_url=provider.anthropic_url, api_key="unused"), context_limit=LIMIT)
        assert client.messages.create(model="any", max_tokens=200, messages=TALK).content[0].text == "Noted."


def job_store():
    ctxmw.PlanStore("sqlite:///plans.db").save("scope", "anchor", {"version": 1})
    assert ctxmw.PlanStore("sqlite:///plans.db").load("scope", ["anchor"]) == ("anchor", {"version": 1})
    missing("postgres", lambda: ctxmw.PlanStore("postgresql://127.0.0.1/none"))


def job_postgres():
    """The driver loads and connects. tests/real has a server for it."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        try:
            ctxmw.PlanStore(f"postgresql://127.0.0.1:{closed.getsockname()[1]}/none").load("scope", ["anchor"])
        except Exception as error:
            assert "Connection refused" in str(error), error
        else:
            raise AssertionError("nothing was listening")


def job_memory():
    from ctxmw.memory import Memory

    note = Memory("sqlite:///memory.db").remember("Deploys go out on Tuesdays.", user="u1")
    assert Memory("sqlite:///memory.db").recall("when do we deploy?", user="u1") == [note]


def job_embed():
    embedder = ctxmw.LocalEmbedder()
    dog, tax = embedder.documents(["I have a dog.", "The tax is due."]) @ embedder.query("my puppy")
    assert dog > tax + 0.2


def job_cli():
    Path("chat.json").write_text(json.dumps(TALK))
    assert "chat.json" in command("inspect", "chat.json")
    assert "--context-limit" in command("replay", "--help")
    command("replay", "chat.json", "--context-limit", str(LIMIT), "--html", "report.html")
    assert "<svg" in Path("report.html").read_text("utf-8")


def job_mcp():
    from mcp import Client, StdioServerParameters, stdio_client

    where = ["--url", "sqlite:///memory.db", "--user", "u1"]

    async def remember():
        async with Client(stdio_client(StdioServerParameters(command=COMMAND, args=["mcp", *where]))) as client:
            await client.call_tool("remember", {"text": "Plays the cello."})

    asyncio.run(remember())
    assert "Plays the cello." in command("memory", "list", *where)


def job_demo():
    command("demo", "--html", "demo.html")  # it exits with 1 unless both agents finish
    assert "<svg" in Path("demo.html").read_text("utf-8")


def job_all():
    for job in (job_demo, job_anthropic, job_postgres, job_mcp):
        job()


if __name__ == "__main__":
    os.environ.update(AGNO_TELEMETRY="false", LANGSMITH_TRACING="false")
    assert Path(ctxmw.__file__).is_relative_to(sys.prefix)
    globals()[f"job_{sys.argv[1].replace('-', '_')}"]()
