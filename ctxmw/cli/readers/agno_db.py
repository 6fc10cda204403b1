"""Agno's `SqliteDb` and `PostgresDb`. Tables are known by their columns, since an application can name them."""

import functools
import json
from collections.abc import Iterator
from typing import Any

from ctxmw.cli.errors import WRONG_SHAPE, at
from ctxmw.cli.readers.json_file import check_depth
from ctxmw.cli.readers.tables import Connection, Readers, Schema
from ctxmw.cli.readers.units import last_text, transcript_of
from ctxmw.cli.transcript import Transcript
from ctxmw.runtime.extras import needs
from ctxmw.runtime.host import PLAN_KEY

_NOT_REPLAYED = ("PAUSED", "CANCELLED", "ERROR", "REGENERATED")
_SPEAKER = "coalesce(agent_id, team_id, '')"


def conversations(db: Connection, schema: Schema) -> Readers:
    """One for each session, or for each agent in a team's or a workflow's."""
    readers: Readers = {}
    sessions = [schema.quoted(name) for name, has in schema.tables.items() if {"session_id", "session_data"} <= has]
    read = functools.partial(_read, sessions)
    for name, columns in sorted(schema.tables.items(), key=lambda table: "run_data" in table[1]):
        table = schema.quoted(name)
        if {"session_id", "run_data"} <= columns:
            own = f"session_id = ? AND {_SPEAKER} IN (?, '')"
            order = "run_index, created_at" if "created_at" in columns else "run_index"
            query = f"SELECT run_data FROM {table} WHERE {own} ORDER BY {order}"
            whole = f"SELECT run_data FROM {table} WHERE session_id = ? ORDER BY {order}"
            shared = {row[0] for row in db.execute(f"SELECT DISTINCT session_id FROM {table} WHERE agent_id IS NULL")}
            for session, speakers in _speakers(db, table).items():
                if session not in shared:  # an agent that is built for each request has a new id every time
                    readers[str(session)] = functools.partial(read, whole, [session], None)
                    continue
                for speaker in speakers:
                    name = f"{session}/{speaker}" if len(speakers) > 1 else str(session)
                    readers[name] = functools.partial(read, query, [session, speaker], speaker)
        elif {"session_id", "runs"} <= columns:  # before Agno 3, a session's row held all its runs
            for (session,) in db.execute(f"SELECT session_id FROM {table} WHERE runs IS NOT NULL ORDER BY 1"):
                query = f"SELECT runs FROM {table} WHERE session_id = ?"
                readers[str(session)] = functools.partial(read, query, [session], None)
    return readers


def _speakers(db: Connection, table: str) -> dict[str, list[str]]:
    """By session. A workflow's row names nobody, and holds the runs of its steps."""
    named = db.execute(f"SELECT DISTINCT session_id, {_SPEAKER} FROM {table} WHERE {_SPEAKER} != ''")
    pairs = [(session, speaker) for session, speaker in named]
    for session, stored in db.execute(f"SELECT session_id, run_data FROM {table} WHERE {_SPEAKER} = ''"):
        pairs += [(session, _speaker_of(run)) for run in _runs(stored)]
    sessions: dict[str, list[str]] = {}
    for session, speaker in sorted(set(pairs)):
        sessions.setdefault(session, []).append(speaker)
    return sessions


def _speaker_of(run: dict[str, Any]) -> str:
    return str(run.get("agent_id") or run.get("team_id") or "")


def _read(sessions: list[str], query: str, parameters: list[str], speaker: str | None, db: Connection) -> Transcript:
    """`sessions` are the tables in which a session's row may be. The first parameter is its id."""
    with needs("agno"):
        from agno.models.message import Message

        from ctxmw.integrations.agno.messages import FORMAT
        from ctxmw.integrations.agno.session_storage import plan_in

    runs = [run for (stored,) in db.execute(query, parameters) for run in _runs(stored)]
    runs = [run for run in runs if speaker in (None, _speaker_of(run))]
    runs = [run for run in runs if str(run.get("status")).upper() not in _NOT_REPLAYED] or runs[-1:]
    stored = [message for run in runs for message in run.get("messages") or () if not message.get("from_history")]
    prompts = [message for message in stored if message.get("role") in ("system", "developer")]
    records = prompts[-1:] + [message for message in stored if message.get("role") not in ("system", "developer")]
    units = []
    for position, record in enumerate(records):
        with at(f"message {position + 1}", *WRONG_SHAPE):
            units.append(Message.from_dict(dict(record)))
    transcript = transcript_of("Agno session", FORMAT, units, records)
    transcript.model = last_text([run.get("model") for run in runs])
    transcript.plan = next(filter(None, ((unit.provider_data or {}).get(PLAN_KEY) for unit in reversed(units))), None)
    for table in sessions:
        for (data,) in db.execute(f"SELECT session_data FROM {table} WHERE session_id = ?", parameters[:1]):
            data = _decoded(data)
            transcript.plan = plan_in(data, speaker or "", units) or plan_in(data, "", units) or transcript.plan
    return transcript


def _decoded(stored: Any) -> Any:
    while isinstance(stored, str | bytes):  # some versions encode it twice
        stored = json.loads(stored)
    check_depth(stored)
    return stored


def _runs(stored: Any) -> Iterator[dict[str, Any]]:
    stored = _decoded(stored)
    for run in [stored] if isinstance(stored, dict) else (run for run in stored or () if not run.get("parent_run_id")):
        yield from run.get("step_executor_runs") or [run]
