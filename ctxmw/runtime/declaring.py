"""Joins the application's options and the adapter's facts about its tools into the engine's `Declarations`."""

import functools
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ctxmw.engine.detect.declarations import NO_KIND, Declarations, Selector
from ctxmw.engine.message import Call
from ctxmw.engine.options import Options, Tools
from ctxmw.runtime.host import Tool
from ctxmw.runtime.reporting import say_once


class Declarer:
    def __init__(self, options: Options) -> None:
        self._last = Declarations(
            write_tools=_selector("write_tools", options.write_tools),
            protected_tools=_selector("protected_tools", options.protected_tools),
            read_tools=_selector("read_tools", options.read_tools),
        )

    def declarations(self, tools: Sequence[Tool]) -> Declarations:
        """The same object for as long as the facts are the same, since judgements are cached by it."""
        kinds = {tool.name: tool.kind for tool in tools if tool.kind is not NO_KIND}
        if kinds != (declared := self._last).kinds:
            declared = self._last = replace(declared, kinds=kinds)
        return declared


def stable_name(tools: Tools) -> object:
    """What stands for the option in a stored key. A function's `repr` holds its address, which no two runs share."""
    if not callable(tools):
        return sorted(tools)
    while isinstance(tools, functools.partial):
        tools = tools.func
    return getattr(tools, "__qualname__", type(tools).__qualname__)


def _selector(option: str, tools: Tools) -> Selector:
    return _Guarded(option, tools) if callable(tools) else frozenset(tools)


class _Guarded:
    """The application's function, made safe to call."""

    def __init__(self, option: str, function: Callable[[Call], object]) -> None:
        self._option, self._function = option, function

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Guarded) and self._function == other._function

    def __hash__(self) -> int:
        return hash(self._option)

    def __call__(self, call: Call) -> bool | None:
        try:
            return bool(self._function(call))
        except Exception as error:
            # Only the error's type is logged, since its text may quote the conversation.
            say_once(
                f"The function given as {self._option} raised {type(error).__name__}. ctxmw keeps more in view for "
                "such a call. The function is asked about every tool, so have it check the call's name first."
            )
            return None
