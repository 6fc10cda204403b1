"""The plan on a user message, in `provider_data`, which is never sent to the provider.

That is its place where there is no session to hold it: in a history passed as a list, and in a workflow's steps.
The first version of ctxmw kept it there in every run.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from agno.models.message import Message
from agno.run.base import RunStatus

from ctxmw.integrations._plans import quotes, without_quotes
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.host import PLAN_KEY


def read(message: Message) -> Any:
    return (message.provider_data or {}).get(PLAN_KEY)


def newest(messages: Sequence[Message]) -> Any:
    return next(filter(None, map(read, reversed(messages))), None)


def write(message: Message, plan: dict[str, Any]) -> None:
    message.provider_data = {**(message.provider_data or {}), PLAN_KEY: plan}  # its copies share the old dict


def remove(message: Message) -> None:
    message.provider_data = {k: v for k, v in (message.provider_data or {}).items() if k != PLAN_KEY} or None


def carrier(messages: Sequence[Message]) -> int | None:
    """The position of the current run's message that carries the plan: one that has it, or else the user's last."""
    last = None
    for position in reversed(range(len(messages))):
        message = messages[position]
        if message.from_history:
            break
        if message.role == "user" and not message.temporary:
            if read(message):
                return position
            last = position if last is None else last
    return last


def drop_quotes(message: Message) -> None:
    if quotes(plan := read(message)):
        write(message, without_quotes(plan))


def drop_old_quotes(db: Any, session: Any, run_id: str, keep_last: bool) -> Steps[None]:
    """Take the summaries out of earlier runs' plans, so that they neither pile up nor outlive a deleted message.

    With `keep_last`, each agent's last good run keeps its own, since the current run may yet fail.
    """
    kept: set[str] = set()
    for run in reversed(session.runs or ()):
        agent = getattr(run, "agent_id", None) or run.team_id
        if run.run_id == run_id or run.status == RunStatus.running or (keep_last and run.status == RunStatus.paused):
            continue
        if keep_last and run.status == RunStatus.completed and agent not in kept:
            kept.add(agent)
        elif any(quotes(read(message)) for message in _user_messages(run)):
            yield from rewrite_run(db, session, run, _drop_quotes_in_run)


def rewrite_run(db: Any, session: Any, run: Any, change: Callable[[Any], None]) -> Steps[None]:
    """Change a stored run, in the session object and in the db."""
    change(run)
    if not hasattr(db, "upsert_run"):  # before Agno 3, runs are stored inside their session
        yield db.upsert_session(session)
    elif stored := (yield db.get_run(run.run_id)):  # the session object may be older than a deletion or an edit
        if stored is not run:
            change(stored)
        yield db.upsert_run(stored, session_id=session.session_id, user_id=session.user_id)


def _drop_quotes_in_run(run: Any) -> None:
    for message in _user_messages(run):
        drop_quotes(message)


def _user_messages(run: Any) -> Iterator[Message]:
    given = run.input and run.input.input_content  # a member's history is stored as its input
    for message in (*(run.messages or ()), *(given if isinstance(given, list) else ())):
        if isinstance(message, Message) and message.role == "user":
            yield message
    for member_run in getattr(run, "member_responses", None) or ():
        yield from _user_messages(member_run)
