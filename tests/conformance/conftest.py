"""Runs each test on every host.

A test takes `make_bot`. By default each host runs it once, on a wire API and in a mode that vary from test to test;
the SDK clients, which speak one API each, take turns likewise. `@pytest.mark.matrix(api=..., mode=...)` runs it on each
of the values given, and `where=` filters the hosts. With CONFORMANCE=full, every test runs on every API.
"""

import os
import zlib

import pytest

from ctxmw.testing import FakeProvider
from tests.conformance.world import WINDOW, Model, chat, last
from tests.hosts import HOSTS
from tests.hosts.bot import APIS, MODES
from tests.hosts.process import finish_background_work


def pytest_configure(config):
    config.addinivalue_line("markers", "matrix(api, mode, where): which wire APIs, modes and hosts a test runs on")


def pytest_generate_tests(metafunc):
    if "setup" not in metafunc.fixturenames:
        return
    mark = metafunc.definition.get_closest_marker("matrix")
    wanted, setups = mark.kwargs if mark else {}, []
    hosts, name = list(filter(wanted.get("where", bool), HOSTS)), metafunc.function.__name__
    apis = wanted.get("api", APIS if os.environ.get("CONFORMANCE") == "full" else None)
    for host in hosts:
        pick = zlib.crc32(f"{host.name if len(host.apis) > 1 else ''} {name}".encode())
        for turn, api in enumerate(apis or [APIS[pick % len(APIS)]], pick // 7):
            modes = wanted.get("mode", [MODES[turn % len(MODES)]]) if api in host.apis else []
            setups += [pytest.param((host, api, mode), id=f"{host.name}-{api}-{mode}") for mode in modes]
    metafunc.parametrize("setup", setups)


@pytest.fixture
def model():
    return Model()


@pytest.fixture
def provider(model):
    with FakeProvider(model, window=WINDOW) as provider:
        yield provider
        model.gate.set()
        finish_background_work()


@pytest.fixture
def events():
    return []


@pytest.fixture
def make_bot(setup, provider, model, events):
    """Takes the keywords of `Bot` and ctxmw's options alike."""
    host, api, mode = setup

    def make(**keywords):
        own = {name: keywords.pop(name) for name in list(keywords) if name in host.__dataclass_fields__}
        options = {"context_limit": provider.window, "on_event": events.append, **keywords}
        return host(provider, api, mode, **{"tools": model.tools, "options": options, **own})

    return make


@pytest.fixture
def compacted(make_bot, provider):
    """Makes a bot whose stored chat, after any `opening` messages, was too long and is now under a checkpoint."""

    def make(*opening, **keywords):
        bot = make_bot(**keywords)
        bot.add([*opening, *chat(28)])
        bot.ask("Hello again.")
        assert "[Checkpoint" in last(provider).text
        return bot

    return make
