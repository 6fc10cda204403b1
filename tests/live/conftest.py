"""With CTXMW_LIVE=1 these tests call the real providers. Otherwise they call the fake one, so they cannot rot."""

import functools
import os

import pytest

from ctxmw.testing import FakeProvider
from tests.hosts.addresses import take_fake_for
from tests.live.bots import BOTS, stand_in
from tests.live.rows import ROWS

IS_LIVE = os.environ.get("CTXMW_LIVE") == "1"
_ADDRESSES = ("_URL", "_BASE", "_ENDPOINT")


def has_key(row):
    return all(map(os.environ.get, row.needs))


@pytest.fixture(autouse=True, scope="session")
def some_key():
    if IS_LIVE and not any(map(has_key, ROWS.values())):
        pytest.exit("No provider's key is set. docs/providers.md lists the variables.", returncode=1)


@pytest.fixture
def events():
    return []


@pytest.fixture
def make_bot(name, events, monkeypatch, request):
    """For the row called `name`. Takes ctxmw's options, and the bot's `tools` and `thinks`."""
    row, provider = ROWS[name], None
    if not IS_LIVE:
        for variable in row.needs:
            monkeypatch.setenv(variable, f"http://{name}.localhost" if variable.endswith(_ADDRESSES) else "unused")
        take_fake_for(row.address, monkeypatch)
        model = functools.partial(stand_in, always_thinks=row.thinking == {})
        # None of the default models binds its thinking to what came before it.
        provider = FakeProvider.like(row.family, model, window=128_000, cache_minimum=4_096, bind_thinking=False)
        request.addfinalizer(provider.__enter__().__exit__)
    elif not has_key(row):
        pytest.skip(f"needs {' and '.join(row.needs)}")

    def make(tools=(), thinks=False, **options):
        model = os.environ.get(f"CTXMW_LIVE_{name.upper()}_MODEL", row.model)
        options = {"background": False, "on_event": events.append, **options}
        return BOTS[row.api](row, provider, thinks, model=model, max_tokens=2_500, tools=tools, options=options)

    return make
