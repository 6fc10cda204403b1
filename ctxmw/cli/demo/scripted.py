"""The demo's stand-in for a model. It knows the order of the work, but of the files only what requests show it."""

import re

from ctxmw.cli.demo.task import Task
from ctxmw.testing import Reply, Request, ToolCall

_DEFINITION = re.compile(r"^[ \t]*(?:class|def|async def|func|function|fn) +(\w+)", re.MULTILINE)
_NAMES_NOTED = 24


class ScriptedModel:
    def __init__(self, task: Task) -> None:
        self._task, self._unread, self._read = task, list(task.files), list[str]()
        self._has_searched = False

    def __call__(self, request: Request) -> Reply:
        last, task = request.messages[-1], self._task
        if last.role == "user" and last.text not in (task.request, task.question):
            read = ", ".join(self._read)
            return Reply(f"## Goal\nReview the listed files.\n## Work done\nRead {read}.\n## Next step\nRead the rest.")
        if last.text == task.question or self._has_searched:
            return self._quote(request)
        note = _note(self._read[-1], last.text) if self._read else ""
        if not self._unread:
            return Reply(f"{note} That was the last file.")
        self._read.append(self._unread.pop(0))
        return Reply(note, [ToolCall("read_file", {"name": self._read[-1]})])

    def _quote(self, request: Request) -> Reply:
        # A result of one line is what is left of a cleared one, which may list the word without its line.
        results = (m.text.splitlines() for m in request.messages if m.role == "tool" and "\n" in m.text)
        found = (line for lines in results for line in lines if self._task.word in line)
        if line := next((line for line in found if self._task.question not in line), None):
            return Reply(line.strip())
        if self._has_searched or "recall" not in request.tools:
            return Reply("I no longer have that line.")
        self._has_searched = True
        return Reply(calls=[ToolCall("recall", {"query": self._task.word})])


def _note(name: str, text: str) -> str:
    lines = [line.strip("\"'#/* ") for line in text.splitlines()]
    names = list(dict.fromkeys(_DEFINITION.findall(text)))[:_NAMES_NOTED]
    opening = " ".join(" ".join(filter(None, lines[:3])).split()[:50])
    defines = f" It defines {', '.join(names)}." if names else ""
    return f'{name} has {len(lines)} lines and begins "{opening}".{defines}'
