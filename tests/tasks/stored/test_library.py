import shutil
from pathlib import Path

import pytest

from byheart.config.settings import Settings
from byheart.errors import ByheartError
from byheart.tasks.stored.answering import assemble_stored
from byheart.tasks.stored.library import TaskLibrary
from byheart.tasks.stored.teaching import draft

FORMAT_1 = Path(__file__).parent / "data" / "format-1.json"


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "tasks" / "default").mkdir(parents=True)
    shutil.copy(FORMAT_1, tmp_path / "tasks" / "default" / "pay.json")
    return Settings(home=tmp_path, temperature=1, system="Another")


def test_a_task_of_format_1_opens_with_its_own_settings_and_its_taught_rows(settings):
    stored = TaskLibrary(settings).get("pay")
    own = stored.revision.applied_to(settings)
    assert (str(stored), own.temperature, own.system, own.date_order) == ("pay@2", None, None, "mdy")
    task = assemble_stored(stored, own).task
    result = task.answer(None, task.question({"Text": "Paid  $5.00 or $7.00\non 03/04/2021", "id": 7}))
    assert (result.values["day"], result.values["sum"], result.method) == ("2021-03-04", 7, "taught")
    assert TaskLibrary(settings).get("pay@1").taught == []


def test_a_task_is_its_tenants_alone(settings):
    theirs = TaskLibrary(settings.for_tenant("other"))
    assert theirs.names() == [] and theirs.find("pay") is None
    theirs.add_exported("pay", FORMAT_1.read_text(), "file")
    theirs.remove("pay")
    assert TaskLibrary(settings).names() == ["pay"]


def test_of_two_teachings_at_once_the_later_is_refused_and_loses_nothing(settings):
    library = TaskLibrary(settings)
    last = library.get("pay")
    library.put(first := draft("pay", last, last.revision, []), last)
    with pytest.raises(ByheartError, match="changed meanwhile"):
        library.put(draft("pay", last, last.revision, last.taught), last)
    assert library.get("pay") == first


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"format": 1', '"format": 2', "newer byheart"), ('"mdy"', '"myd"', "damaged|not an exported task")],
)
def test_a_file_that_cannot_be_read_says_why_and_can_be_removed(settings, old, new, cause):
    library, changed = TaskLibrary(settings), FORMAT_1.read_text().replace(old, new)
    (settings.home / "tasks" / "default" / "pay.json").write_text(changed)
    for use in (lambda: library.get("pay"), lambda: library.add_exported("copy", changed, "file")):
        with pytest.raises(ByheartError, match=cause):
            use()
    library.remove("pay")
    assert library.names() == []
