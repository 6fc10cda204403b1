"""Plans kept in SQLite or PostgreSQL, for hosts that have no storage of their own."""

import hashlib
import json
import logging
import random
import time
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from ctxmw.runtime.extras import needs

if TYPE_CHECKING:
    import sqlalchemy as sa

MAX_ANCHORS = 500
_SECONDS_A_DAY = 86_400
_SAVES_PER_SWEEP = 200
_ROWS_PER_SWEEP = 2_000

_log = logging.getLogger("ctxmw")
# Saves remove expired plans at random, as a store may be too short-lived to count them. This leaves `random` alone.
_chance = random.SystemRandom()


class PlanStore:
    """Plans by scope, which says whose they are, and anchor, which tells the plans of one scope apart.

    Any number of threads and processes can share one database. A plan expires `keep_days` after it was last saved.
    Ids are stored only as digests.
    """

    def __init__(self, url: str, *, keep_days: float = 90) -> None:
        if isinstance(keep_days, bool) or not isinstance(keep_days, int | float) or not keep_days > 0:
            raise ValueError(f"keep_days={keep_days!r} is not a positive number of days. To keep plans, use math.inf.")
        from ctxmw.runtime.database import Database

        self._plans = _plans_table()
        self._database = Database(url, "plans", self._plans.metadata)
        self._keep_seconds = keep_days * _SECONDS_A_DAY

    def load(self, scope: str, anchors: Sequence[str]) -> tuple[str, dict[str, Any]] | None:
        """The first of `anchors` that has a plan in `scope`, with that plan."""
        found = self.load_all(scope, anchors)
        return next(((anchor, found[anchor]) for anchor in anchors if anchor in found), None)

    def load_all(self, scope: str, anchors: Sequence[str]) -> dict[str, dict[str, Any]]:
        """Those of `anchors` that have a plan in `scope`, the latest first, with their plans."""
        if len(anchors) > MAX_ANCHORS:
            raise ValueError(f"load takes at most {MAX_ANCHORS} anchors, not {len(anchors)}.")
        wanted = {_digest(anchor): anchor for anchor in anchors}
        found = self._select(self._plans.c.scope == _digest(scope), self._plans.c.anchor.in_(wanted))
        return {wanted[key]: plan for key, plan in found}

    def latest(self, scopes: Sequence[str], most: int) -> list[dict[str, Any]]:
        """The plans last saved in these scopes, whatever their anchors."""
        return [plan for _, plan in self._select(self._plans.c.scope.in_(list(map(_digest, scopes))), most=most)]

    def save(
        self,
        scope: str,
        anchor: str,
        plan: dict[str, Any],
        *,
        conversation: str = "",
        user: str = "",
        replaces: str | Sequence[str] | None = None,
    ) -> None:
        """Store `plan`, and in the same transaction remove those at the anchors it `replaces`."""
        from ctxmw.runtime.database import upsert

        plans = self._plans
        old = {replaces} if isinstance(replaces, str) else set(replaces or ())
        row = {
            "scope": _digest(scope),
            "anchor": _digest(anchor),
            "conversation": _digest(conversation),
            "owner": _digest(user),
            "plan": json.dumps(plan, separators=(",", ":")),  # as ASCII, so NULs and lone surrogates are storable
            "saved_at": time.time(),
        }
        with self._database.transaction() as connection:
            upsert(connection, plans, row)
            if keys := list(map(_digest, old - {anchor})):
                connection.execute(self._removal(plans.c.scope == row["scope"], plans.c.anchor.in_(keys)))
            if _chance.randrange(_SAVES_PER_SWEEP) == 0:
                connection.execute(self._removal(self._expired()))

    def delete(self, conversation: str = "", *, user: str = "") -> int:
        """Remove the plans of a conversation, of a user, or of that user's conversation. Returns how many."""
        ids = {self._plans.c.conversation: conversation, self._plans.c.owner: user}
        conditions = [column == _digest(value) for column, value in ids.items() if value]
        if not conditions:
            raise ValueError("Name the conversation or the user whose plans should be deleted.")
        with self._database.transaction() as connection:
            return connection.execute(self._plans.delete().where(*conditions)).rowcount

    def expire(self) -> int:
        """Remove every expired plan now, which `save` otherwise does from time to time. Returns how many."""
        total, removed = 0, _ROWS_PER_SWEEP
        while removed == _ROWS_PER_SWEEP:
            with self._database.transaction() as connection:
                removed = connection.execute(self._removal(self._expired())).rowcount
            total += removed
        return total

    def _select(self, *conditions: "sa.ColumnElement[bool]", most: int | None = None) -> list[tuple[str, Any]]:
        query = self._plans.select().where(*conditions, ~self._expired()).order_by(self._plans.c.saved_at.desc())
        with self._database.transaction(write=False) as connection:
            rows = connection.execute(query.limit(most)).all()
        return [(row.anchor, plan) for row in rows if (plan := _decode(row.plan)) is not None]

    def _expired(self) -> "sa.ColumnElement[bool]":
        return self._plans.c.saved_at < max(0.0, time.time() - self._keep_seconds)

    def _removal(self, *conditions: "sa.ColumnElement[bool]") -> "sa.Delete":
        """Delete a bounded batch, passing over rows that another worker is writing, so that two never deadlock."""
        import sqlalchemy as sa

        key = tuple(self._plans.primary_key)
        batch = sa.select(*key).where(*conditions).limit(_ROWS_PER_SWEEP).with_for_update(skip_locked=True)
        return self._plans.delete().where(sa.tuple_(*key).in_(batch.correlate(None)))


@cache
def _plans_table() -> "sa.Table":
    with needs("store"):
        import sqlalchemy as sa

    return sa.Table(
        "ctxmw_plans",
        sa.MetaData(),
        sa.Column("scope", sa.String(32), primary_key=True),
        sa.Column("anchor", sa.String(32), primary_key=True),
        sa.Column("conversation", sa.String(32), nullable=False, index=True),
        sa.Column("owner", sa.String(32), nullable=False, index=True),
        sa.Column("plan", sa.Text, nullable=False),
        sa.Column("saved_at", sa.Double, nullable=False, index=True),
    )


def _digest(identifier: str) -> str:
    """A key that both databases can index, whatever the id's length and characters."""
    return hashlib.blake2b(identifier.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()


def _decode(stored: str) -> dict[str, Any] | None:
    try:
        plan = json.loads(stored)
    except ValueError:
        plan = None
    if isinstance(plan, dict):
        return plan
    _log.warning("A stored plan is damaged. It is ignored and will be rebuilt from the history.")
    return None
