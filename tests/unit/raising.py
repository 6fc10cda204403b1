"""Have real SDKs and frameworks raise their own exception for a given response."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import ollama
import openai
from agno.models.anthropic import Claude
from agno.models.message import Message
from agno.models.openai import OpenAIChat
from google import genai
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI

HELLO = [{"role": "user", "content": "hello"}]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        status, content_type, payload = self.server.answer
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass


class Refuser:
    def __init__(self, server):
        self.server = server
        url = f"http://127.0.0.1:{server.server_port}"
        client = {"base_url": url, "api_key": "none", "max_retries": 0}
        gpt, claude = openai.OpenAI(**client), anthropic.Anthropic(**client)
        lc_gpt, lc_claude = ChatOpenAI(model="m", **client), ChatAnthropic(model="m", **client)
        lc_responses = ChatOpenAI(model="m", use_responses_api=True, **client)
        agno_gpt, agno_claude = OpenAIChat(id="m", client=gpt), Claude(id="m", client=claude)
        gemini = genai.Client(api_key="none", vertexai=False, http_options={"base_url": url})
        llama = ollama.Client(host=url)

        def history():
            return [Message(role="user", content="hello")]

        self.calls = {
            "openai": lambda: gpt.chat.completions.create(model="m", messages=HELLO),
            "anthropic": lambda: claude.messages.create(model="m", messages=HELLO, max_tokens=9),
            "langchain-openai": lambda: lc_gpt.invoke("hello"),
            "langchain-anthropic": lambda: lc_claude.invoke("hello"),
            "agno-openai": lambda: agno_gpt.response(history()),
            "agno-claude": lambda: agno_claude.response(history()),
            "google-genai": lambda: gemini.models.generate_content(model="m", contents="hello"),
            "ollama": lambda: llama.chat("m", HELLO),
            "openai stream": lambda: list(gpt.chat.completions.create(model="m", messages=HELLO, stream=True)),
            "anthropic stream": lambda: list(
                claude.messages.create(model="m", messages=HELLO, max_tokens=9, stream=True)
            ),
            "langchain-openai stream": lambda: list(lc_gpt.stream("hello")),
            "langchain-anthropic stream": lambda: list(lc_claude.stream("hello")),
            "langchain-responses stream": lambda: list(lc_responses.stream("hello")),
            "agno-openai stream": lambda: list(agno_gpt.response_stream(history())),
            "agno-claude stream": lambda: list(agno_claude.response_stream(history())),
        }

    def error(self, route, status, body):
        """What `route` raises for this response. A stream is answered 200, with `body` as an error event."""
        text = body if isinstance(body, str) else json.dumps(body)
        if route == "langchain-responses stream":
            response = {"id": "r", "object": "response", "status": "failed", "output": [], "error": body["error"]}
            event = json.dumps({"type": "response.failed", "sequence_number": 0, "response": response})
            self.server.answer = 200, "text/event-stream", f"event: response.failed\ndata: {event}\n\n".encode()
        elif route.endswith("stream"):
            self.server.answer = 200, "text/event-stream", f"event: error\ndata: {text}\n\n".encode()
        else:
            self.server.answer = status, "text/plain" if isinstance(body, str) else "application/json", text.encode()
        try:
            self.calls[route]()
        except Exception as error:
            return error
        raise AssertionError(f"{route} raised nothing")


@contextmanager
def refusing_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield Refuser(server)
        finally:
            server.shutdown()
