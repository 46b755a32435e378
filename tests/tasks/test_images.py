import json

import pytest

from byheart.cli.batch_images import find_images
from byheart.config.settings import Settings
from byheart.errors import RequestError, SettingsError
from byheart.media.parts import MediaPart
from byheart.media.urls import read_url
from byheart.tasks.build import build_task
from byheart.tasks.definition import Definition
from byheart.tasks.template import Template

SETTINGS = Settings(mmproj="mmproj.gguf")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "more").mkdir()
    for name in ("a.png", "more/B.JPG", "c.mp4", "notes.txt", ".hidden.png"):
        (tmp_path / name).write_text(name)
    return tmp_path


def task_for(prompt, folder, names=("photo",), columns=("Photo", "name")):
    images, _ = find_images(str(folder / "table.csv"), names, SETTINGS)
    return build_task(Template.parse(prompt, images).bind(columns, "the table"), SETTINGS)


def shown(task, row):
    """The message, with each file's kind and bytes in its place."""
    return "".join(
        f"<{part.kind} {read_url(part.url, (), 0).decode()}>" if isinstance(part, MediaPart) else part["text"]
        for part in task.content(json.loads(json.dumps(task.question(row))))
    )


def test_a_folder_has_a_row_for_each_image_or_video(folder, caplog):
    images, table = find_images(str(folder), (), SETTINGS)
    task = build_task(Template.parse("{record}What?", images).bind(table.columns, table.name), SETTINGS)
    assert [shown(task, row) for row in table.rows] == [
        "<image a.png>What?",
        "<video c.mp4>What?",
        "<image more/B.JPG>What?",
    ]
    assert "only its images and videos are read, and not '" in caplog.text


def test_one_image_is_a_table_of_one_row(folder):
    images, table = find_images(str(folder / "a.png"), (), SETTINGS)
    assert (images.folder, list(table.rows)) == (folder, [{"file": "a.png"}])


def test_without_a_projector_a_folder_holds_documents_and_a_column_is_refused(folder):
    assert find_images(str(folder), (), Settings()) == (None, None)
    with pytest.raises(SettingsError, match="--mmproj"):
        Definition(prompt="?", images=find_images("table.csv", ["photo"], Settings())[0]).check(Settings())


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ("What?", "<image a.png>What?"),
        ("Is {photo} a {name}?", "Is <image a.png> a cat?"),
        ("{record}", "<image a.png>cat"),
    ],
)
def test_an_image_takes_its_fields_place_or_comes_first(folder, prompt, message):
    assert shown(task_for(prompt, folder), {"Photo": "a.png", "name": "cat"}) == message


def test_cells_as_people_and_programs_fill_them(folder):
    cells = [
        " more/B.JPG ",
        '"more\\B.JPG"',
        folder / "more" / "B.JPG",
        b"more/B.JPG",
        {"bytes": b"more/B.JPG", "path": "gone.jpg"},
        {"bytes": None, "path": "more/B.JPG"},
        "data:image/jpeg;base64,bW9yZS9CLkpQRw==",
    ]
    task = task_for("?", folder)
    assert {shown(task, {"Photo": cell}) for cell in cells} == {"<image more/B.JPG>?"}


def test_an_edited_file_is_another_question(folder):
    task, row = task_for("?", folder), {"Photo": "a.png"}
    before = task.question(row)
    (folder / "a.png").write_text("edited")
    assert task.question(row) != before
    with pytest.raises(RequestError, match="changed while the job ran"):
        task.content(before)


@pytest.mark.parametrize(
    ("cell", "reason"),
    [(None, "no image in photo"), ("gone.png", "cannot read .*gone"), ("a\0", "file's name")],
)
def test_a_row_with_no_image_fails(folder, cell, reason):
    with pytest.raises(RequestError, match=reason):
        task_for("?", folder).question({"Photo": cell, "name": "cat"})


def test_a_misspelt_column_is_refused(folder):
    with pytest.raises(RequestError, match="did you mean 'Photo'"):
        task_for("?", folder, names=["foto"])
