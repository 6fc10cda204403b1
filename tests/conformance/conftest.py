"""Runs each test on every host.

A test takes `make_bot`. By default each host runs it once, on a wire API and in a mode that vary from test to test;
the SDK clients, which speak one API each, take turns likewise. `@pytest.mark.matrix(api=..., mode=...)` runs it on each
of the values given, and `where=` filters the hosts. With CONFORMANCE=full, every test runs on every API.

With CONFORMANCE=<family>, such as "deepseek", the provider has that family's rules, the model has an id of that family,
and each test runs on the hosts that reach it.
"""

import os
import zlib

import pytest

from ctxmw.testing import FAMILIES, FakeProvider
from tests.conformance.world import WINDOW, Model, chat, last
from tests.hosts import HOSTS
from tests.hosts.bot import APIS, MODES
from tests.hosts.process import finish_background_work

SCOPE = os.environ.get("CONFORMANCE")
FAMILY = FAMILIES.get(SCOPE)
if FAMILY:  # it imports the frameworks, which the environment of the oldest SDKs lacks
    from tests.conformance.families import NOT_FOR_FAMILIES, NOT_FOR_ONE_FAMILY, apis_of, fitted, modes_of


def pytest_configure(config):
    if SCOPE and SCOPE != "full" and not FAMILY:
        raise pytest.UsageError(f"CONFORMANCE={SCOPE} must be 'full' or one of {', '.join(FAMILIES)}.")
    config.addinivalue_line("markers", "matrix(api, mode, where): which wire APIs, modes and hosts a test runs on")


def pytest_generate_tests(metafunc):
    if "setup" not in metafunc.fixturenames:
        return
    mark = metafunc.definition.get_closest_marker("matrix")
    wanted, setups = mark.kwargs if mark else {}, []
    hosts, name = list(filter(wanted.get("where", bool), HOSTS)), metafunc.function.__name__
    apis = wanted.get("api", APIS if SCOPE == "full" else FAMILY and FAMILY.apis)
    if FAMILY and set(apis) == set(APIS):  # a test for every API is one for the family's, Converse included
        apis = FAMILY.apis
    for host in hosts:
        pick = zlib.crc32(f"{host.name if len(host.apis) > 1 else ''} {name}".encode())
        for turn, api in enumerate(apis or [APIS[pick % len(APIS)]], pick // 7):
            reached, modes = (apis_of(host, SCOPE), modes_of(host, SCOPE)) if FAMILY else (host.apis, MODES)
            served = modes if api in reached else ()
            modes = [mode for mode in wanted.get("mode", served and [served[turn % len(served)]]) if mode in served]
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


@pytest.fixture(autouse=True)
def family_rules(request):
    """Put the family's rules on the provider of each test that takes a host, whichever fixture made it."""
    if not FAMILY or "setup" not in request.fixturenames:
        return
    for reason, tests in NOT_FOR_FAMILIES.items():
        if request.function.__name__ in tests:
            pytest.skip(reason)
    name, last_parameter = request.function.__name__, request.node.name.rpartition("-")[2]
    if {name, f"{name}[{last_parameter}"} & set(NOT_FOR_ONE_FAMILY.get(SCOPE, ())):
        pytest.skip("this family does it another way")
    provider = request.getfixturevalue("provider")
    for name, value in FAMILY.rules.items():
        # The tests choose how an overflow is answered, and watch the prefix through the cache.
        if name != "overflow" and (name, value) != ("cache", "none"):
            setattr(provider, name, value)


@pytest.fixture
def events():
    return []


@pytest.fixture
def make_bot(setup, provider, model, events):
    """Takes the keywords of `Bot` and ctxmw's options alike."""
    host, api, mode = setup
    host, named = (fitted(host, SCOPE), {"model": FAMILY.model}) if FAMILY else (host, {})

    def make(**keywords):
        own = {name: keywords.pop(name) for name in list(keywords) if name in host.__dataclass_fields__}
        options = {"context_limit": provider.window, "on_event": events.append, **keywords}
        return host(provider, api, mode, **{"tools": model.tools, "options": options, **named, **own})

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
