"""The page in headless Chromium, against a real server and model."""

import pytest

from tests.conftest import share_models
from tests.tiers import require

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PATIENCE = 90_000  # milliseconds; only a failing test waits this long


# Not for the session: while Playwright runs, it occupies this thread's event loop.
@pytest.fixture(scope="module")
def browser():
    path = require("playwright", "chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def page(browser):
    """A phone's screen. The test fails if a script does, or if the page breaks its own policy."""
    with browser.new_context(viewport={"width": 360, "height": 740}) as context:
        faults = []
        context.set_default_timeout(PATIENCE)
        context.on("weberror", lambda fault: faults.append(fault.error))
        context.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        yield context.new_page()
        assert not faults


@pytest.fixture(scope="module")
def site(start_server, runtime, home, tmp_path_factory):
    """A server with a home of its own, which has the small models that labels and documents need."""
    own = share_models(home, tmp_path_factory.mktemp("site"))
    with start_server(runtime, home=own, max_tokens=16) as http:
        yield http
