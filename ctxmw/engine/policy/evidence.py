"""Evidence: results that the agent has gathered, and has neither acted on nor answered from yet."""

from collections.abc import Container

from msgspec import Struct

from ctxmw.engine.detect.conventions import list_file
from ctxmw.engine.detect.declarations import AGENT, Declarations, ToolKind, ends_turn
from ctxmw.engine.detect.side_effects import command_of, is_known_write
from ctxmw.engine.history import History
from ctxmw.engine.message import Call

_FEW_ACTIONS = 2
"""A turn that gathers may save a draft or install a package on its way. One that acts more often is a loop of reading
and acting, where each result is for the next step."""


class _Turn(Struct):
    """What the current turn has done so far."""

    actions: int = 0
    commands: set[str] = set()


def evidence_from(history: History, declared: Declarations) -> int:
    """The ref of the first result that is evidence, or that would be."""
    releasing, ref = releasing_steps(history, declared), len(history)
    while ref and not (ref - 1 in releasing or ends_turn(history.messages, ref - 1)):
        ref -= 1
    return ref + len(history.messages[ref - 1].calls) if ref else 0


def releasing_steps(history: History, declared: Declarations) -> Container[int]:
    """The refs of the steps that end the evidence, as an answer does: actions, and the steps of a busy turn.

    Turns that had ended before the history was first read are not judged, since their answers have ended it all.
    """
    releasing, progress = history.cache((releasing_steps, declared)), history.cache((is_known_write, declared))
    last, turn = progress.popitem() if progress else (_last_answer(history), _Turn())
    for ref in range(last + 1, len(history)):
        if (message := history.messages[ref]).is_answer or message.speaker == AGENT:  # what follows is not known yet
            turn = _Turn()
        elif not message.calls:
            continue
        elif turn.actions > _FEW_ACTIONS or any(_is_action(call, declared) for call in message.calls):
            releasing[ref] = True
            turn.actions += 1
        else:  # to run a command again is to watch something change, as with a build or a deployment
            commands = {command for call in message.calls if (command := command_of(call)) and not list_file(call)}
            turn.actions += not commands.isdisjoint(turn.commands)
            turn.commands |= commands
    progress[len(history) - 1] = turn
    return releasing


def _is_action(call: Call, declared: Declarations) -> bool:
    """To tick off a to-do list is not to use what was read, whether a tool or a file holds the list."""
    return is_known_write(call, declared) and (ToolKind.WRITE in declared.kind_of(call) or not list_file(call))


def _last_answer(history: History) -> int:
    return next((ref for ref in reversed(range(len(history))) if ends_turn(history.messages, ref)), -1)
