"""Every Python sample in the README and docs/ runs, and every relative link leads somewhere.

docs/contributing.md says what a sample can count on.
"""

import json
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from ctxmw.runtime.call import ManagedCall
from ctxmw.testing import FakeProvider
from tests.cli.samples import session
from tests.environment import point_clients_at
from tests.hosts.process import finish_background_work

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CALLS_A_MODEL = re.compile(r"\.(a?invoke|a?run|a?stream|create|a?print_response)\(")


def parsed(page):
    return MarkdownIt("js-default").parse(page.read_text("utf-8"))


def samples():
    """Each sample as its blocks: a block marked `python continued` belongs to the one before it."""
    for page in PAGES:
        found = []
        for block in parsed(page):
            language, *flags = block.info.split() or [""]
            if block.type == "fence" and language in ("python", "py"):
                if "continued" not in flags:
                    found.append([])
                found[-1].append(block)
        for blocks in found:
            yield pytest.param(page, blocks, id=f"{page.name}:{blocks[0].map[0] + 1}")


def links(page):
    inline = [child for block in parsed(page) for child in block.children or ()]
    targets = [urlsplit(token.attrs.get("href") or token.attrs.get("src") or "") for token in inline]
    return [target for target in targets if not target.scheme and (target.path or target.fragment)]


def anchors(page):
    """The headings, as GitHub spells them in an address."""
    tokens = parsed(page)
    titles = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.fixture
def provider(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "chat.json").write_text(json.dumps(session(12, 6, 800)))
    with FakeProvider("OK", window=128_000) as provider:
        point_clients_at(provider, monkeypatch)
        yield provider
        finish_background_work()


@pytest.fixture
def managed_calls(monkeypatch):
    calls, start = [], ManagedCall.start
    monkeypatch.setattr(ManagedCall, "start", lambda call: calls.append(call) or start(call))
    return calls


@pytest.mark.parametrize(("page", "blocks"), list(samples()))
def test_a_sample_runs(provider, managed_calls, page, blocks):
    names = {"__name__": "__main__"}
    for block in blocks:
        # The padding makes a traceback name the page's own line.
        exec(compile("\n" * (block.map[0] + 1) + block.content, page, "exec"), names)

    source = "".join(block.content for block in blocks)
    assert not provider.refused
    if CALLS_A_MODEL.search(source):  # Agno logs a failed run and raises nothing
        assert provider.accepted or "FakeProvider" in source
        assert managed_calls or "ctxmw.integrations" not in source


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for link in links(page):
        target = page.parent / unquote(link.path) if link.path else page
        assert target.exists(), link.geturl()
        if link.fragment and target.suffix == ".md":
            assert unquote(link.fragment) in anchors(target), link.geturl()
