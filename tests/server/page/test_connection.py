import re

from playwright.sync_api import expect

from tests.server.page.browsing import assert_tidy, button, enter_key, figure, send, visit


def test_the_page_asks_for_a_key_until_it_gets_the_right_one(page, start_server, runtime):
    with start_server(runtime, api_key="right", max_tokens=2) as http:
        page.goto(f"{http.base_url}#/chat")
        enter_key(page, "wrong")
        expect(page.get_by_role("status")).to_have_text("That key was refused")
        expect(page.get_by_label("API key")).to_be_focused()
        assert_tidy(page)
        enter_key(page, "right")
        expect(page.get_by_label("Message")).to_be_focused()

        page.reload()  # the tab remembers it
        send(page, "Hi")
        expect(page.locator(".note")).to_contain_text("2 tokens")
        button(page, "Forget the key").click()
        expect(page.get_by_role("status")).to_have_text("A key is needed")


def test_a_frozen_or_stopped_server_has_no_figures(page, start_server, runtime):
    status, digits = page.get_by_role("status"), re.compile(r"^\d")
    # Five seconds of silence pass in an instant, but only once the server is frozen.
    page.add_init_script("""{
        const timeout = AbortSignal.timeout.bind(AbortSignal);
        AbortSignal.timeout = (milliseconds) => timeout(window.isFrozen ? 100 : milliseconds);
    }""")
    with start_server(runtime) as http:
        visit(page, http, "server")
        expect(figure(page, "computed")).to_have_text(digits)
        page.evaluate("window.isFrozen = true")
        unanswered = []
        page.route("**/metrics", lambda route: unanswered.append(route))
        expect(page.locator(".cause")).to_have_text("Cause: no reply came within 5 seconds")
        expect(status).to_have_text("Not answering")
        expect(figure(page, "computed")).to_have_text("\N{EN DASH}")
        assert_tidy(page)

        page.evaluate("window.isFrozen = false")
        page.unroute("**/metrics")
        expect(status).to_have_text("Ready")
        expect(figure(page, "computed")).to_have_text(digits)
        expect(page.get_by_role("alert")).to_have_count(0)
    expect(status).to_have_text("Not answering")
    assert not any(map(digits.match, page.locator("main b, .headline").all_text_contents()))


def test_a_screen_that_cannot_load_says_why(page, http):
    visit(page, http, "tasks/missing")
    expect(page.locator("main [role=alert]")).to_contain_text("That task has been deleted")
    expect(page.locator("main .cause")).to_contain_text("missing")


def test_only_the_pages_own_files_are_served(http):
    assert "default-src 'none'" in http.get("/").headers["Content-Security-Policy"]
    assert http.get("/page/chat/screen.js").status_code == 200
    assert http.get("/page/__init__.py").status_code == 404
