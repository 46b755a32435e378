"""What the page's tests share."""

import time

from playwright.sync_api import expect

from tests.server.conftest import PATIENCE

MARKUP = '<img src=x onerror="document.title=1"></option><b>&amp;'
CHAT = "**/v1/chat/completions"


def visit(page, http, screen=""):
    page.goto(f"{http.base_url}/#/{screen}".replace("//#", "/#"))
    expect(page.get_by_role("status")).to_have_text("Ready")


def button(page, name):
    return page.get_by_role("button", name=name, exact=isinstance(name, str))


def go_to(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def send(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_label("Message").press("Enter")


def figure(page, series):
    return page.locator(f"[data-series={series}] b")


def choose_files(page, files):
    """Takes their contents by their names."""
    given = [{"name": name, "mimeType": "", "buffer": content} for name, content in files.items()]
    page.locator("input[type=file]").set_input_files(given)


def enter_key(page, key):
    page.get_by_label("API key").fill(key)
    page.get_by_label("API key").press("Enter")


def assert_tidy(page):
    """It fits the phone, and no text has become markup."""
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("main img").count() == 0


def finished_job(http, name, definition, rows):
    """Its id."""
    http.put(f"/v1/tasks/{name}", json=definition).raise_for_status()
    job = http.post("/v1/jobs", json={"task": name, "rows": rows}).raise_for_status().json()["id"]
    deadline = time.monotonic() + 3 * PATIENCE
    while (status := http.get(f"/v1/jobs/{job}").json()["status"]) == "in_progress":
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert status == "completed"
    return job
