"""The report, in headless Chromium."""

import shutil

import pytest

from tests.cli.samples import answer, session, user
from tests.conformance.world import prose

MARKUP = "</pre></title><script>document.title='changed'</script><img src=x><b id=theirs>{{ 7*7 }}\x1b[2J\0\ud83d"


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="the page is tested with Playwright")
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not program:
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser, write, replayed, tmp_path):
    def opened(messages, limit, name="chat.json", **settings):
        figures = replayed(write(messages, name), "--context-limit", limit, "--html", "page.html")
        page, fetched, errors = browser.new_page(offline=True, **settings), [], []
        page.on("request", lambda request: fetched.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(address := (tmp_path / "page.html").as_uri())
        assert fetched == [address] and not errors
        return page, figures

    return opened


@pytest.mark.parametrize(("turns", "limit"), [(2, 6_000), (100, 32_000)], ids=["20 calls", "1000 calls"])
def test_it_draws_every_call_and_marks_every_edit(opened, turns, limit):
    page, figures = opened(session(turns, 9, 500), limit)
    for chart in ("context", "cost"):
        assert page.eval_on_selector(f"svg.{chart} polyline.with", "line => line.points.length") == turns * 10
    assert page.locator("svg circle").count() == page.locator("details").count() == len(figures["edits"]) > 0
    assert page.locator(".death").text_content() == f"would die at call {figures['without_ctxmw']['dies_at_call']}"
    assert f"{figures['with_ctxmw']['peak']:,} tokens" in page.inner_text(".figures")
    page.locator("svg circle").last.click()
    assert page.inner_text(":target") == figures["edits"][-1]["reason"]
    page.click("summary >> nth=0")
    assert "page c0_" in page.inner_text("details[open]")


def test_it_follows_the_colour_scheme_and_fits_a_phone(opened):
    brightness = "p => getComputedStyle(document.body)[p].match(/\\d+/g).reduce((sum, n) => sum + +n, 0) / 3"
    for scheme, sign in (("light", 1), ("dark", -1)):
        page, _ = opened(session(2, 9, 500), 6_000, color_scheme=scheme, viewport={"width": 375, "height": 700})
        assert sign * (page.evaluate(brightness, "backgroundColor") - page.evaluate(brightness, "color")) > 180
        assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_conversation_text_stays_text(opened):
    talk = [message for n in range(30) for message in (user(MARKUP), answer(MARKUP + prose(n, 400)))]
    page, _ = opened(talk, 8_000, name="<i>.json")
    assert page.title() == "ctxmw: <i>.json" and not page.locator("script, img, i, #theirs").count()
    assert "<b id=theirs>{{ 7*7 }}" in page.locator("pre").first.text_content()
