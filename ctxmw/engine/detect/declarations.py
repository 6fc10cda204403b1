"""What the application and its framework state about their tools. It comes before any guess."""

from collections.abc import Callable, Mapping, Sequence
from enum import Flag, auto

from msgspec import Struct

from ctxmw.engine.detect.verbs import LONGEST_NAME
from ctxmw.engine.message import Call, Message

Selector = frozenset[str] | Callable[[Call], bool | None]
"""Tool names, or a function of the call that returns None when it can't tell."""

PERSON = "user"
"""The speaker of a tool result that a person wrote, as when they reject the call."""
AGENT = "assistant"
"""The speaker of a tool result that the framework gave the user as the run's answer. It is dialogue, not output."""


def ends_turn(messages: Sequence[Message], ref: int) -> bool:
    """Whether the message is the final answer of its turn.

    A reply is not final if the framework sent it back, as a grader does, and the model replied again. Nor is an answer
    through a tool if the model went on from it, as after a handoff.
    """
    message = messages[ref]
    is_draft = message.is_answer and not message.opaque  # a legacy function call is opaque, and its result injected
    is_followed_up = is_draft and ref + 1 < len(messages) and messages[ref + 1].injected
    if not (is_followed_up or (message.role == "tool" and message.speaker == AGENT)):
        return message.is_answer
    later = (messages[at] for at in range(ref + 1, len(messages)))
    return next((other.role != "assistant" for other in later if not other.is_output), False)


class ToolKind(Flag):
    """What is known of a tool."""

    __hash__ = object.__hash__  # an enum's own is in Python, and every call hashes all of its tools several times

    READ = auto()
    WRITE = auto()
    MAY_WRITE = auto()
    """The tool can write, as MCP's annotations may say, but a call need not: an SQL tool may be given a SELECT."""
    UNKNOWN = auto()
    """Its arguments say nothing of its effect: they are a sub-agent's brief, for example."""
    INSTRUCTIONS = auto()
    """It loads a skill, one of a skill's documents, or other tools' definitions."""
    TODO_LIST = auto()
    """It writes the whole to-do list or plan."""
    TODO_ITEM = auto()
    """It adds, changes or shows items of a list, so the earlier calls still count."""
    QUESTION = auto()
    """A person answers it."""
    CONSULTS = auto()
    """It may wait for a person, and return their words or output of its own."""
    NEEDS_APPROVAL = auto()
    """A person may refuse the call, and their reason then looks like an error of the tool's."""
    DEFERRED = auto()
    """The provider shows it to the model only after a result has referred to it."""
    SEARCHES_TOOLS = auto()
    """It is a framework's own search for deferred tools."""


NO_KIND = ToolKind(0)


class Declarations(Struct, frozen=True):
    """The options that say which tools read, write or are protected, and what the adapter knows of each tool."""

    write_tools: Selector = frozenset()
    protected_tools: Selector = frozenset()
    read_tools: Selector = frozenset()
    kinds: Mapping[str, ToolKind] = {}
    """What the adapter states, by tool name."""

    def __hash__(self) -> int:
        return hash((self.write_tools, self.protected_tools, self.read_tools, len(self.kinds)))

    def protects(self, call: Call) -> bool:
        """Whether the call's result is protected from pruning. In doubt it is."""
        return _selects(self.protected_tools, call) is not False

    def kind_of(self, call: Call) -> ToolKind:
        """What the application says of the call, or else what the adapter says of its tool."""
        reads, writes = _selects(self.read_tools, call), _selects(self.write_tools, call)
        # A function looks at the call itself, so it makes exceptions to a list of names.
        if writes and (not reads or (callable(self.write_tools) and not callable(self.read_tools))):
            return ToolKind.WRITE
        if reads:
            return ToolKind.READ
        return ToolKind.UNKNOWN if reads is None else self.kinds.get(unwrapped(call).name, NO_KIND)


NOTHING_DECLARED = Declarations()


def unwrapped(call: Call) -> Call:
    """The real call, if this one is to a gateway that takes a tool's name and its arguments."""
    name = call.arguments.get("tool_name") or call.arguments.get("tool")
    if not name and call.arguments.keys() == {"name", "arguments"}:  # as MCP spells a call
        name = call.arguments["name"]
    if isinstance(name, str):
        for arguments in call.arguments.values():
            if isinstance(arguments, Mapping):
                return Call(call.id, name[:LONGEST_NAME], arguments)
    return call


def _selects(selector: Selector, call: Call) -> bool | None:
    """Whether the selector picks the call, or the real call inside it. None if a function could not tell."""
    if not callable(selector):
        return bool(selector) and (call.name in selector or unwrapped(call).name in selector)
    selected, real = selector(call), unwrapped(call)
    return selected if selected or real is call else selector(real)
