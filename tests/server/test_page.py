"""The page in headless Chromium, against a real server."""

import json
import re

import pytest
from playwright.sync_api import expect, sync_playwright

from byheart.runtime.models import ModelInfo
from byheart.runtime.pool import ServedModel
from tests.tiers import require

MARKUP = '<img src=x onerror="document.title=1"></option><b>&amp;'
CHAT = "**/v1/chat/completions"
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=60_000)  # only a failing test waits this long


# Not for the session: while Playwright runs, it occupies this thread's event loop.
@pytest.fixture(scope="module")
def browser():
    path = require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def page(browser):
    """A phone's screen. The test fails if a script does, or if the page breaks its own policy."""
    with browser.new_context(viewport={"width": 360, "height": 740}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        yield page
        assert not faults


def visit(page, http):
    page.goto(str(http.base_url))
    expect(page.get_by_role("status")).to_have_text("Ready")


def send(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_label("Message").press("Enter")


def figure(page, series):
    return page.locator(f"[data-series={series}] b")


def served(runtime, name, kind="language"):
    return ServedModel([name], [], ModelInfo(name, kind, runtime.context, 0), lambda: runtime)


def test_a_chat_with_a_chosen_model_moves_the_plots(page, start_server, runtime):
    models = [served(runtime, "first"), served(runtime, MARKUP), served(runtime, "vectors", "encoder")]
    with start_server(models, temperature=0, max_tokens=8) as http:
        visit(page, http)
        expect(page.get_by_role("option")).to_have_text(["first", MARKUP])
        page.get_by_label("Model").select_option(MARKUP)
        send(page, MARKUP)
        expect(page.locator(".note")).to_contain_text("prompt tokens cached")
        with page.expect_request(CHAT) as second:
            send(page, "Go on.")
        expect(page.locator(".note").last).to_contain_text(re.compile(r"[1-9]\d* of \d+ prompt tokens"))

        body = second.value.post_data_json
        answers = [
            http.post("/v1/chat/completions", json={"messages": body["messages"][:turns]}).json()["choices"]
            for turns in (1, 3)
        ]
        texts = [choices[0]["message"]["content"] for choices in answers]
        assert page.locator(".content").all_text_contents() == texts
        assert body["model"] == MARKUP
        assert [message["content"] for message in body["messages"]] == [MARKUP, texts[0], "Go on."]
        assert page.locator(".user").first.text_content() == MARKUP

        for series in ("computed", "cached"):
            expect(figure(page, series)).to_have_text(re.compile(r"^[1-9]"))
        expect(page.locator("#sources .bar .cached:visible")).not_to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_stop_hangs_up(page, start_server, runtime, engine_held):
    with start_server(runtime) as http, engine_held():
        visit(page, http)
        waiting = runtime.engine.stats().waiting
        send(page, "Tell a long story.")
        expect(figure(page, "waiting")).to_have_text(str(waiting + 1))
        with page.expect_event("requestfailed"):
            page.get_by_role("button", name="Stop").click()
        expect(page.locator(".note")).to_have_text("Stopped")
        expect(page.get_by_role("button", name="Send")).to_be_visible()


def test_markup_from_the_server_stays_text(page, http):
    chunks = [{"choices": [{"delta": {field: MARKUP}}]} for field in ("reasoning_content", "content")]
    events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in [*chunks, {"error": {"message": MARKUP}}])
    page.route(CHAT, lambda route: route.fulfill(body=f": keep-alive\n\n{events}"))
    visit(page, http)
    send(page, "Hi")
    expect(page.locator(".error")).to_have_text(MARKUP)
    assert page.locator(".assistant").text_content() == "Reasoning" + 3 * MARKUP
    assert page.locator("#messages img, #messages b").count() == 0


def test_the_page_asks_for_a_key_until_it_gets_the_right_one(page, start_server, runtime):
    with start_server(runtime, api_key="right", max_tokens=2) as http:
        page.goto(str(http.base_url))
        for key, status in [("wrong", "That key was refused"), ("right", "Ready")]:
            page.get_by_label("API key").fill(key)
            page.get_by_role("button", name="Connect").click()
            expect(page.get_by_role("status")).to_have_text(status)
        visit(page, http)  # the tab remembers it
        send(page, "Hi")
        expect(page.locator(".note")).to_contain_text("2 tokens")
    expect(page.get_by_role("status")).to_have_text("The server does not answer")


def test_only_the_pages_own_files_are_served(http):
    assert "default-src 'none'" in http.get("/").headers["Content-Security-Policy"]
    assert http.get("/page/__init__.py").status_code == 404
