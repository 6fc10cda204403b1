"""A scripted model and tools for the framework adapters' tests."""

import re

from ctxmw.testing import Reply, ToolCall
from tests.conformance.world import is_summary

NOTES = "## NOTES-OF-THE-MODEL"


def page(number: int) -> str:
    """Read one page."""
    return f"Page {number}. " + filler(number, 600)


def filler(seed, words):
    return " ".join(f"w{(seed * 31 + i * 7) % 997}" for i in range(words // 2))


def chatter(turn):
    """A user's message of about 600 tokens."""
    return f"Turn {turn}: {filler(turn, 600)}"


def summaries(provider):
    return [request for request in provider.accepted if is_summary(request)]


def answers(provider, model=None):
    return [r for r in provider.accepted if not is_summary(r) and model in (None, r.model)]


def reader(request):
    """Summarises, repeating any secret. Reads pages down from N on "read N", and calls a tool on "call NAME"."""
    last = request.messages[-1]
    if is_summary(request):
        return " ".join([NOTES, *sorted(set(re.findall(r"SECRET-\w+", request.text)))])
    if last.role == "tool":
        read = re.match(r"Page (\d+)\.", last.text)
        return calling("page", number=int(read[1]) - 1) if read and int(read[1]) > 1 else "Done."
    if asked := re.search(r"\bread (\d+)\b", last.text):
        return calling("page", number=int(asked[1]))
    if asked := re.match(r"recall (.+)", last.text):
        return calling("recall", query=asked[1])
    if asked := re.match(r"call (\w+)", last.text):
        return calling(asked[1])
    return "Noted."


def calling(name, /, **arguments):
    return Reply(calls=[ToolCall(name, arguments)])
