import io
import re

import openpyxl
from playwright.sync_api import expect

from byheart.server.access.keys import KeyFile
from tests.server.page.browsing import (
    MARKUP,
    assert_tidy,
    button,
    choose_files,
    enter_key,
    go_to,
    visit,
)

TICKETS = {
    "I was charged twice.": "billing",
    "My parcel is late.": "shipping",
    "Send me an invoice.": "billing",
    "The courier lost my box.": "shipping",
    f"Is this mine? {MARKUP}": "billing",
    "It never came, so refund me.": "billing",
    "Hello again.": "shipping",
}


def workbook(rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def test_a_table_is_filled_checked_taught_and_downloaded_with_a_key(page, start_server, runtime, fresh_home):
    ann, bob = (KeyFile(fresh_home).add(tenant)[0] for tenant in ("ann", "bob"))
    with start_server(runtime, home=fresh_home) as http:
        http.headers["Authorization"] = f"Bearer {ann}"
        page.goto(str(http.base_url))
        enter_key(page, ann)
        choose_files(page, {"Mes tickets.xlsx": workbook([("id", "text"), *enumerate(TICKETS)])})
        page.get_by_label("Labels", exact=True).fill("billing, post")
        button(page, "Try the first rows").click()
        expect(button(page, "Fill the whole table")).to_be_focused()
        page.get_by_label("Labels", exact=True).fill("billing\nshipping: parcels and delivery")
        expect(button(page, "Fill the whole table")).to_have_count(0)  # it would run the old labels
        button(page, "Try the first rows").click()
        expect(page.locator(".estimate")).to_contain_text(re.compile(r"About [\d.]+ \w+.* for 7 rows"))
        expect(page.locator(".answered dd")).to_have_text(6 * [re.compile("^(billing|shipping)$")])
        assert_tidy(page)
        button(page, "Fill the whole table").click()
        expect(page.get_by_role("heading", name="mes-tickets")).to_be_visible()

        context = page.context
        page.close()
        page = context.new_page()
        page.goto(str(http.base_url))
        enter_key(page, bob)
        expect(page.get_by_role("heading")).to_have_text(["Fill a table"])  # and nothing of Ann's
        button(page, "Forget the key").click()
        enter_key(page, ann)
        expect(page.locator(".progress")).to_contain_text("Finished 7 rows")
        assert_tidy(page)
        go_to(page, "Review")
        for _ in TICKETS:
            button(page, re.compile(f"^{TICKETS[page.locator('.row-text').text_content()]}")).click()
        button(page, "Teach 7 rows").click()
        expect(page.locator(".outcome")).to_contain_text("Revision 2 has been taught 7 rows")
        taught = http.get("/v1/tasks/mes-tickets").json()["revisions"][1]
        for when in ("before", "after"):
            expect(page.locator(f".{when}")).to_contain_text(
                "{right} of {count} right".format(**taught[when])
            )
        assert_tidy(page)

        button(page, "Run the table again").click()
        newest = page.locator(".job", has_text="revision 2")
        expect(newest).to_contain_text("Finished 7 rows")
        shares = [f"{taught[when]['right'] / taught[when]['count']:.0%}" for when in ("before", "after")]
        expect(page.locator(".accuracy b")).to_have_text(shares)
        expect(page.locator(".time b")).to_have_text(2 * [re.compile(r"^[\d.]+ m?s$")])
        assert_tidy(page)
        with page.expect_download() as download:
            button(newest, "Download").click()
        assert download.value.suggested_filename == "Mes tickets-filled.xlsx"
        sheet = openpyxl.load_workbook(io.BytesIO(download.value.path().read_bytes())).active
        assert {row[1]: row[2] for row in sheet.values} == {"text": "label", **TICKETS}

        button(page, "Delete this task").click()
        button(page, "Delete the task").click()
        expect(page.get_by_role("heading", name="Fill a table")).to_be_visible()
        assert [http.get(f"/v1/{kind}").json()["data"] for kind in ("tasks", "jobs", "files")] == [[], [], []]


def drop(page, paths):
    """As from a file manager, since a script cannot make a folder to drop."""
    box = page.locator(".drop-zone").bounding_box()
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        session.send(
            "Input.dispatchDragEvent", {"type": step, "x": box["x"] + 20, "y": box["y"] + 20, "data": data}
        )


def test_fields_are_pulled_from_dropped_documents_and_the_task_can_be_changed(page, site, tmp_path):
    files = {
        "mail/2023/a.txt": "Write to ana@example.com",
        "mail/2024/a.txt": "None here",
        "b.txt": "Nor here",
    }
    for name, text in (files | {"mail/.DS_Store": "x", "mail/2023/Thumbs.db": "x"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    visit(page, site)
    drop(page, [tmp_path / "mail", tmp_path / "b.txt"])
    expect(page.get_by_role("cell")).to_have_text([cell for row in files.items() for cell in row])
    page.get_by_label("Fields").check()
    page.get_by_label("Column name").fill("sender")
    page.get_by_label("Kind of value").select_option("Email address")
    page.get_by_label("Name of the task").fill("mail")
    button(page, "Try the first rows").click()
    expect(page.locator(".answered dd")).to_have_text(
        [re.compile("ana@example.com|Nothing"), "Nothing", "Nothing"]
    )
    assert_tidy(page)
    button(page, "Fill the whole table").click()

    go_to(page, "Change the task")
    expect(page.get_by_label("Column name")).to_have_value("sender")
    page.get_by_label("Which one").fill("who wrote it: the sender")
    button(page, "Try the first rows").click()
    expect(button(page, "Fill the whole table")).to_be_visible()
    definition = site.get("/v1/tasks/mail").json()["definition"]
    assert (definition["prompt"], definition["fields"]) == (
        "{text}",
        ["sender:email:who wrote it: the sender"],
    )


def test_a_file_that_cannot_be_read_says_why_and_can_be_read_again(page, site):
    site.put("/v1/tasks/taken", json={"labels": ["yes", "no"]}).raise_for_status()
    visit(page, site)
    choose_files(page, {"taken.csv": "My title\nid,text\n1,café\n2,tea\n".encode("cp1252")})
    expect(page.locator("main [role=alert]")).to_contain_text("That could not be read as a table.")
    expect(page.locator("main .cause")).to_contain_text("taken.csv is not UTF-8")
    assert_tidy(page)
    page.get_by_label("Encoding").fill("cp1252")
    button(page, "Read it again").click()
    expect(page.get_by_role("cell")).to_have_text(["1", "café", "2", "tea"])
    expect(page.locator(".warnings")).to_contain_text("header")

    expect(page.get_by_label("Name of the task")).to_have_value("taken-2")
    page.get_by_label("Name of the task").fill("taken")
    page.get_by_label("Labels", exact=True).fill("a,b")
    button(page, "Try the first rows").click()
    expect(page.locator("main .cause")).to_contain_text("there is already a task named taken")
    assert site.get("/v1/tasks/taken").json()["revision"] == 1


def test_a_table_can_be_stopped_and_run_again(page, site, engine_held):
    site.put("/v1/tasks/slow", json={"labels": ["yes", "no"], "method": "plain"}).raise_for_status()
    progress = page.locator(".progress").first
    with engine_held():
        site.post("/v1/jobs", json={"task": "slow", "rows": [{"text": "Is it slow?"}]}).raise_for_status()
        visit(page, site, "tasks/slow")
        expect(progress).to_contain_text("Waiting for the first of 1 row.")
        button(page, "Stop").click()
        expect(progress).to_contain_text("Stopped after 0 of 1 row.")  # or the row might still end the job
    button(page, "Run again").click()
    expect(progress).to_contain_text("Finished 1 row")
