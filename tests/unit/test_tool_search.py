"""The list of deferred tools' names, the answers of `find_tools`, and refusals for the number of tools."""

import pytest

from ctxmw.engine.deferral.answers import NO_MATCH, USAGE, loaded_by
from ctxmw.engine.provider_errors.classify import stated_tool_cap
from ctxmw.engine.provider_errors.failure import ProviderFailure
from ctxmw.runtime.host import Tool
from ctxmw.runtime.search.embedding import as_embedder
from ctxmw.runtime.search.tools import SearchableCatalog
from tests.toolbox import NAMES


def catalog():
    return SearchableCatalog([Tool.of(name, name, text="") for name in NAMES], frozenset())


def found(query):
    return loaded_by(catalog().answer({"query": query}))


@pytest.mark.parametrize(
    ("budget", "shows"),
    [(1_000, NAMES[-1]), (160, "gardens__{create_garden show"), (75, "gardens__* (4)"), (45, " more"), (1, "40 tools")],
)
def test_names_are_grouped_ever_more_to_fit(budget, shows):
    text, tokens = catalog().listing(budget)
    assert shows in text and (tokens <= budget or budget == 1)


@pytest.mark.parametrize("query", ["{}, {}", "{} {}", "`{}` and `{}`.", '["{}", "{}"]'])
def test_names_load_those_tools(query):
    assert found(query.format(NAMES[9], NAMES[2])) == [NAMES[9], NAMES[2]]


def test_a_name_without_its_server_comes_first():
    assert found("show_parcel")[0] == "parcels__show_parcel"


def test_a_small_group_is_loaded_and_a_large_one_named():
    assert found("albums__*") == [name for name in NAMES if "album" in name]
    answer = catalog().answer({"query": "*"})
    assert not loaded_by(answer) and all(name in answer for name in NAMES)


@pytest.mark.parametrize("arguments", [{}, {"query": None}, {"query": 3}, {"query": " "}])
def test_no_query_gets_the_usage(arguments):
    assert catalog().answer(arguments) == USAGE


def test_any_text_is_a_valid_query():
    assert catalog().answer({"query": '" OR NEAR( \0 \ud800 ' * 10_000}) == NO_MATCH


def test_an_embedder_finds_what_words_miss_and_embeds_the_tools_once():
    batches = []

    def embed(texts):
        batches.append(len(texts))
        return [[1.0, 0.0] if "flight" in text or "plane" in text else [0.0, 1.0] for text in texts]

    tools = catalog()
    assert not found("plane")
    for _ in range(2):
        assert all("flight" in name for name in loaded_by(tools.answer({"query": "plane"}, as_embedder(embed)))[:4])
    assert sorted(batches) == [1, 1, len(NAMES)]


@pytest.mark.parametrize(
    ("message", "cap"),
    [
        ("Invalid 'tools': array too long. Expected an array with maximum length 128, but got 383 instead.", 128),
        ("'tools' : maximum number of items is 128", 128),
        ("At most 256 function declarations can be specified.", 256),
        ("Too many tools.", 128),
        ("Invalid 'tools[13].function.name': string too long. Expected a string with maximum length 64.", 0),
        ("The maximum context length is 200 tokens (90 in the messages, 300 in the functions).", 0),
        ("At most 512 tools are allowed.", 0),
    ],
)
def test_a_cap_is_read_from_a_refusal_of_the_number_of_tools(message, cap):
    assert stated_tool_cap(ProviderFailure(400, {"error": {"message": message}}), 383) == cap
