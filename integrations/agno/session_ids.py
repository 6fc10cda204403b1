"""Tell a session id that the application chose from one that was made up because it gave none.

Given no session, Agno makes up an id and keeps it on the agent, where it looks like one that was assigned. But all the
users of that agent share it. So ctxmw makes it up first: a UUID like Agno's, whose last group is a hash of the others.
"""

import uuid

from ctxmw.runtime.host import digest

_LAST_GROUP = 12


def make_up() -> str:
    return _signed(str(uuid.uuid4()))


def is_made_up(session_id: object) -> bool:
    return isinstance(session_id, str) and session_id == _signed(session_id)


def _signed(session_id: str) -> str:
    start = session_id[:-_LAST_GROUP]
    return start + digest(start)[:_LAST_GROUP]
