"""Evidence: results that the agent has gathered, and has neither acted on nor answered from yet."""

from collections.abc import Container

from msgspec import Struct

from ctxmw.engine.detect.declarations import Declarations
from ctxmw.engine.detect.side_effects import command_of, is_action
from ctxmw.engine.history import History

_FEW_ACTIONS = 2
"""A turn that gathers may save a draft or install a package on its way. One that acts more often is a loop of reading
and acting, where each result is for the next step."""


class _Turn(Struct):
    """What the current turn has done so far."""

    actions: int = 0
    commands: set[str] = set()


def releasing_steps(history: History, declared: Declarations) -> Container[int]:
    """The refs of the steps after which nothing earlier is evidence: answers, actions, and the steps of a busy turn."""
    releasing, progress = history.notes((releasing_steps, declared)), history.notes((is_action, declared))
    last, turn = progress.popitem() if progress else (-1, _Turn())
    for ref in range(last + 1, len(history)):
        if (message := history.messages[ref]).role != "assistant":
            continue
        if not message.calls:
            releasing[ref], turn = True, _Turn()
        elif turn.actions > _FEW_ACTIONS or any(is_action(call, declared) for call in message.calls):
            releasing[ref] = True
            turn.actions += 1
        else:  # to run a command again is to watch something change, as with a build or a deployment
            commands = set(filter(None, map(command_of, message.calls)))
            turn.actions += not commands.isdisjoint(turn.commands)
            turn.commands |= commands
    progress[len(history) - 1] = turn
    return releasing
