"""Standing text: what binds the agent for longer than the step that brought it, such as a skill or a to-do list.

Each piece has a topic. A newer piece replaces an older one of the same topic.
"""

from ctxmw.engine.detect.declarations import Declarations
from ctxmw.engine.message import Call, Message
from ctxmw.engine.words.injected import Range


def topic_of(call: Call, result: Message, declared: Declarations) -> str:
    """The topic of a call and its result, or "" if they are not standing text."""
    return ""


def parts_of(message: Message) -> list[tuple[str, Range]]:
    """The topics and ranges of the standing text that a framework put in a user-role message."""
    return []
