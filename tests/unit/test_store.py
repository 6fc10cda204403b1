"""Runs on SQLite, and with CTXMW_REAL=1 on PostgreSQL too."""

import math
import os
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from ctxmw.runtime import store as store_module
from ctxmw.runtime.database import Database, SchemaTooNew, engine_for, upsert
from ctxmw.runtime.store import PlanStore
from tests.real import servers

WORKER = """
import sys
from ctxmw.runtime.store import PlanStore
store, name = PlanStore(sys.argv[1]), sys.argv[2]
print(flush=True)
sys.stdin.read()
for turn in range(25):
    store.save(name, str(turn), {"turn": turn}, conversation="all", replaces=str(turn - 1))
    store.save("shared", str(turn % 2), {"by": name}, replaces=str(1 - turn % 2))
    assert store.load(name, [str(turn)]) == (str(turn), {"turn": turn})
"""


@pytest.fixture(scope="module")
def postgres():
    if os.environ.get("CTXMW_REAL") != "1":
        pytest.skip("needs PostgreSQL: run `make test-real`")
    with servers.postgres() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/plans.db"
    url = request.getfixturevalue("postgres")
    execute(url, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return url


def execute(url, statement):
    with engine_for(url).begin() as connection:
        connection.exec_driver_sql(statement)


def test_the_earliest_given_anchor_wins_within_its_scope(url):
    store = PlanStore(url)
    for scope, anchor in (("mine", "7"), ("mine", "400"), ("theirs", "3")):
        store.save(scope, anchor, {"at": anchor})
    anchors = [str(number) for number in range(500)]
    assert PlanStore(url).load("mine", anchors) == ("7", {"at": "7"})
    assert store.load("mine", anchors[::-1]) == ("400", {"at": "400"})
    assert store.load("mine", ["3"]) is None
    assert store.load("mine", []) is None
    with pytest.raises(ValueError, match="at most 500"):
        store.load("mine", [*anchors, "500"])


def test_saving_overwrites_and_replaces(url):
    store = PlanStore(url)
    store.save("s", "old", {"n": 1})
    store.save("other", "old", {"n": 0})
    store.save("s", "new", {"n": 2}, replaces="old")
    store.save("s", "new", {"n": 3}, replaces="new")
    assert store.load("s", ["old", "new"]) == ("new", {"n": 3})
    assert store.load("other", ["old"]) == ("old", {"n": 0})


def test_any_text_survives(url):
    odd = "'; DROP TABLE ctxmw_plans; \0 \ud800 😀" + os.urandom(5_000).hex()
    store = PlanStore(url)
    store.save(odd, odd, {odd: odd}, conversation=odd)
    assert store.load(odd, [odd]) == (odd, {odd: odd})
    assert store.delete(odd) == 1


def test_deleting_takes_one_conversation_or_one_user(url):
    store = PlanStore(url)
    for anchor, conversation, user in ("1cu", "2cv", "3du", "4dv", ("5", "", "")):
        store.save("s", anchor, {}, conversation=conversation, user=user)
    assert (store.delete("d", user="v"), store.delete("c"), store.delete(user="u")) == (1, 2, 1)
    with pytest.raises(ValueError, match="Name the conversation"):
        store.delete("")
    assert store.load("s", list("12345")) == ("5", {})


@pytest.mark.parametrize("by_saving", [False, True])
def test_old_plans_expire(url, monkeypatch, by_saving):
    store, forever = PlanStore(url), PlanStore(url, keep_days=math.inf)
    store.save("s", "new", {})
    store.save("s", "old", {})
    execute(url, f"UPDATE ctxmw_plans SET saved_at = {time.time() - 91 * 86_400}")
    assert store.load("s", ["old"]) is None
    assert forever.load("s", ["old"]) == ("old", {})
    if by_saving:
        monkeypatch.setattr(store_module, "_SAVES_PER_SWEEP", 1)
        store.save("s", "new", {})
    else:
        monkeypatch.setattr(store_module, "_ROWS_PER_SWEEP", 1)
        assert store.expire() == 2
    assert forever.load("s", ["old", "new"]) == (("new", {}) if by_saving else None)


def test_a_damaged_plan_is_passed_over_with_a_warning(url, caplog):
    store = PlanStore(url)
    store.save("s", "bad", {})
    execute(url, "UPDATE ctxmw_plans SET plan = '{oops'")
    store.save("s", "good", {})
    assert store.load("s", ["bad", "good"]) == ("good", {})
    assert "damaged" in caplog.text


def test_processes_racing_on_an_empty_database_lose_nothing(url):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, url, name], **pipes) for name in "abcd"]
    for worker in workers:
        worker.stdout.readline()
        worker.stdout.close()
    for worker in workers:
        worker.stdin.close()
    assert [worker.wait() for worker in workers] == [0] * 4
    assert PlanStore(url).delete("all") == 4


def test_threads_share_an_in_memory_database():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: PlanStore("sqlite://").save("s", str(n), {}, conversation="threads"), range(40)))
    assert PlanStore("sqlite://").delete("threads") == 40


def test_a_newer_schema_is_refused(url):
    PlanStore(url).save("s", "a", {})
    execute(url, "UPDATE ctxmw_schema SET version = 2")
    with pytest.raises(SchemaTooNew, match="Upgrade ctxmw"):
        PlanStore(url).load("s", ["a"])


def test_a_migration_runs_once_and_a_failed_one_changes_nothing(url):
    def notes(*columns):
        return sa.Table("notes", sa.MetaData(), sa.Column("id", sa.Integer, primary_key=True), *columns)

    def add_text(connection):
        connection.exec_driver_sql("ALTER TABLE notes ADD COLUMN text TEXT DEFAULT 'none'")

    old, new = notes(), notes(sa.Column("text", sa.Text))
    with Database(url, "notes", old.metadata).transaction() as connection:
        upsert(connection, old, {"id": 1}, {"id": 1})
    with (
        pytest.raises(ZeroDivisionError),
        Database(url, "notes", new.metadata, [add_text, lambda _: 1 / 0]).transaction(),
    ):
        pass
    for _ in range(2):
        with Database(url, "notes", new.metadata, [add_text]).transaction() as connection:
            assert connection.execute(new.select()).all() == [(1, "none")]


def test_nothing_connects_until_first_use_and_engines_are_shared(tmp_path):
    PlanStore(f"sqlite:///{tmp_path}/a.db")
    assert not list(tmp_path.iterdir())
    assert engine_for(f"sqlite:///{tmp_path}/a.db") is engine_for(f"sqlite+aiosqlite:///{tmp_path}/a.db")


@pytest.mark.parametrize(
    "bad",
    [
        "user:hunter2@127.0.0.1/db",
        "mysql://user:hunter2@127.0.0.1/db",
        "postgresql://user:hunter2/db",
        "postgresql://user:a@hunter2@127.0.0.1/db",
        "sqlite://user:hunter2@plans.db",
    ],
)
def test_a_bad_url_fails_at_once_without_showing_its_password(bad):
    with pytest.raises(ValueError, match="sqlite:///ctxmw") as caught:
        PlanStore(bad)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("days", [0, -1, math.nan, "90", True])
def test_a_bad_lifetime_fails_at_once(days):
    with pytest.raises(ValueError, match="keep_days"):
        PlanStore("sqlite://", keep_days=days)


@pytest.mark.parametrize(
    ("missing", "url", "extra"),
    [("sqlalchemy", "sqlite://", "store"), ("psycopg", "postgresql://127.0.0.1/a", "postgres")],
)
def test_a_missing_extra_names_the_install_command(missing, url, extra):
    script = (
        f"import sys; sys.modules['{missing}'] = None; from ctxmw.runtime.store import PlanStore;"
        f"print('ok'); PlanStore('{url}')"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "ok\n"
    assert f'pip install ".[{extra}]"' in run.stderr.splitlines()[-1]
