import re

import pytest
from playwright.sync_api import expect

from tests.server.page.browsing import MARKUP, assert_tidy, button, finished_job, visit

CHECKS = "**/rows/*"
DATES = {"prompt": "{text}", "fields": ["day:date!"]}
LONG_ID = 2**53 + 1  # no JavaScript number holds it
PLAIN = "Sent on 25 March 2020."
AMBIGUOUS = f"🥐𝒳 {MARKUP} Sent on 03/04/2020."  # the first two are two UTF-16 units each


@pytest.fixture
def job(site):
    rows = [{"id": LONG_ID, "text": text} for text in (PLAIN, AMBIGUOUS, "No date.")]
    return finished_job(site, "days", DATES, rows)


def checks(site, job):
    rows = site.get(f"/v1/jobs/{job}/rows", params={"only": "checked"}).json()["data"]
    return {row["index"]: row["check"]["answers"] for row in rows}


def wait_until_saved(page):
    page.wait_for_function("() => localStorage.length === 0")


def press(page, key, row):
    """And waits for this row, counted from 1."""
    page.keyboard.press(key)
    expect(page.locator(".row-card h2")).to_have_text(f"Row {row}")


def test_the_doubtful_row_comes_first_and_one_key_corrects_it(page, site, job):
    tally = page.locator(".tally")
    visit(page, site, f"review/{job}")
    expect(page.locator(".row-text")).to_have_text(AMBIGUOUS)
    expect(page.locator(".cells")).to_have_text(f"id: {LONG_ID}")
    expect(page.locator("mark.chosen")).to_have_text("03/04/2020")
    expect(page.locator(".reasons")).to_contain_text("may be 3 Apr 2020 or 4 Mar 2020")
    expect(page.locator(".candidate .value")).to_have_text(["3 Apr 2020", "4 Mar 2020", "Nothing"])
    assert_tidy(page)

    press(page, "2", row=3)
    expect(tally).to_contain_text("0 accepted · 1 corrected")
    assert checks(site, job) == {1: {"day": "2020-03-04"}}
    press(page, "u", row=2)
    expect(tally).to_contain_text("0 accepted · 0 corrected")
    button(page, "Accept").dblclick()  # the second click must not take the next row
    expect(page.locator(".reasons")).to_contain_text("the row has no date")
    press(page, "ArrowRight", row=1)
    page.keyboard.press("Enter")
    expect(tally).to_contain_text("2 accepted · 0 corrected")

    page.reload()
    expect(page.locator(".row-card h2")).to_have_text("Row 3")
    page.get_by_label("Rows").select_option("Checked")
    button(page, "Remove my check").click()
    expect(tally).to_contain_text("1 accepted")
    assert checks(site, job) == {1: {"day": "2020-04-03"}}


def test_a_correction_outlives_a_failed_request_and_a_closed_tab(page, site, job):
    context = page.context
    context.route(CHECKS, lambda route: route.abort())
    visit(page, site, f"review/{job}")
    expect(page.locator(".row-card")).to_be_focused()
    press(page, "2", row=3)
    expect(page.locator("main [role=alert]")).to_contain_text("has yet to get 1 check")
    button(page, "Download").click()
    expect(page.locator("main [role=alert]").first).to_contain_text("The table could not be downloaded.")
    page.reload()
    expect(page.locator(".row-card .badge")).to_have_text("Corrected")
    assert_tidy(page)
    assert checks(site, job) == {}

    page.close()
    context.unroute(CHECKS)
    page = context.new_page()
    with page.expect_response(CHECKS):
        visit(page, site)
    assert checks(site, job) == {1: {"day": "2020-03-04"}}


def test_a_typed_value_that_is_refused_is_kept_to_be_mended(page, site, job):
    box = page.get_by_label("Type the right day")
    visit(page, site, f"review/{job}")
    expect(page.locator(".row-card")).to_be_focused()
    page.keyboard.type("ta Tuesday\n")
    expect(page.locator("main [role=alert]")).to_contain_text("Your correction was not saved.")
    page.reload()
    expect(box).to_have_value("a Tuesday")
    box.fill("05/06/2020")
    box.press("Enter")
    expect(page.locator("main .cause")).to_have_text(re.compile("write it as YYYY-MM-DD$"))  # and no flag
    box.fill("7 April 2020")
    button(page, "Accept").click()
    expect(page.locator(".row-card h2")).to_have_text("Row 3")
    assert checks(site, job) == {1: {"day": "2020-04-07"}}
    expect(page.get_by_text("not saved")).to_have_count(0)


def test_a_correction_shows_in_another_tab_which_then_cannot_accept_over_it(page, site, job):
    other = page.context.new_page()
    for tab in (other, page):
        visit(tab, site, f"review/{job}")
        expect(tab.locator(".row-card h2")).to_have_text("Row 2")
    press(page, "2", row=3)
    expect(other.locator(".row-card .badge")).to_have_text("Corrected")
    press(other, "a", row=3)
    wait_until_saved(other)
    assert checks(site, job) == {1: {"day": "2020-03-04"}}


def test_a_slow_reply_does_not_move_on_from_a_row_that_was_undone(page, site, job):
    def undo_meanwhile(route):
        if route.request.method == "PUT":
            page.keyboard.press("u")
        route.continue_()

    page.route(CHECKS, undo_meanwhile)
    visit(page, site, f"review/{job}")
    expect(page.locator(".row-card")).to_be_focused()
    page.keyboard.type("t7 April 2020\n")
    wait_until_saved(page)
    assert page.locator(".row-card h2").text_content() == "Row 2"
    assert checks(site, job) == {}


def test_the_end_of_a_run_keeps_the_place_and_the_focus(page, site):
    job = finished_job(site, "days", DATES, 31 * [{"text": AMBIGUOUS}])  # one more than a page
    running = site.get(f"/v1/jobs/{job}").json() | {"status": "in_progress"}
    page.route(f"**/{job}", lambda route: route.fulfill(json=running))
    visit(page, site, f"review/{job}")
    expect(page.locator(".row-card")).to_be_focused()
    for _ in range(29):
        page.keyboard.press("ArrowRight")
    press(page, "ArrowRight", row=31)
    page.keyboard.press("ArrowRight")
    listed = page.locator(".row-list button").first
    listed.focus()
    drawn = listed.element_handle()
    running["status"] = "completed"
    drawn.wait_for_element_state("hidden")
    expect(listed).to_be_focused()
    expect(page.locator(".ending-note")).to_have_text("That was the last row of this list.")


def test_each_of_several_fields_is_corrected_in_place(page, site):
    definition = {"prompt": "{text}", "fields": ["net:money!", "total:money!"]}
    job = finished_job(site, "sums", definition, [{"text": "🥐 Net 10.00, tax 2.50, total 12.50"}])
    visit(page, site, f"review/{job}")
    page.get_by_role("group", name="net").get_by_role("button", name="2.50", exact=True).click()
    page.locator(".rival", has_text="10.00").click()
    page.keyboard.press("ArrowDown")
    with page.expect_response(lambda reply: reply.request.method == "PUT"):
        page.keyboard.press("3")
    expect(page.locator("mark.chosen")).to_have_text("12.50")
    expect(page.locator("mark.other")).to_have_text("10.00")
    wait_until_saved(page)
    assert checks(site, job) == {0: {"net": 10, "total": 12.5}}


def test_several_labels_are_switched_on_and_off(page, site):
    definition = {"labels": ["red", "blue"], "multi_label": True, "method": "plain"}
    job = finished_job(site, "colours", definition, [{"text": "A red hat"}])
    (row,) = site.get(f"/v1/jobs/{job}/rows").json()["data"]
    visit(page, site, f"review/{job}")
    for label in definition["labels"]:
        button(page, re.compile(f"^{label}")).click()
    wait_until_saved(page)
    assert set(checks(site, job)[0]["labels"]) == {"red", "blue"} - set(row["answers"]["labels"])


def test_a_long_table_is_fetched_a_page_at_a_time(page, site):
    job = finished_job(site, "days", DATES, 100 * [{"text": AMBIGUOUS}])
    pages = []
    page.on("request", lambda request: "/rows?" in request.url and pages.append(request.url))
    visit(page, site, f"review/{job}")
    expect(page.locator(".row-card")).to_be_focused()
    for _ in range(3):  # a key that is held counts once
        page.keyboard.down("a")
    page.keyboard.up("a")
    page.keyboard.type(28 * "a")
    for row in (31, 32):
        press(page, "a", row)
    expect(page.locator(".tally")).to_have_text("69 doubtful rows to review 31 accepted · 0 corrected")
    assert len(pages) == 2
    assert page.locator("main *").count() < 150
