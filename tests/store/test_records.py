import pytest

from byheart.errors import RequestError
from byheart.store.atomic import atomic_write
from byheart.store.quota import Quota
from byheart.store.records import Record, RecordStore, UnreadableRecordError


class Note(Record):
    text: str


class LaterNote(Note):
    format: int = 2


def test_a_write_that_fails_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as partial:
        partial.write_text("new")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_each_kind_of_record_has_its_own_format(tmp_path):
    records = RecordStore(tmp_path)
    records.put("note", LaterNote(text="hi"))
    assert records.get(LaterNote, "note").text == "hi"
    assert records.get(Note, "other") is None
    with pytest.raises(UnreadableRecordError, match="format 2, which needs a newer byheart"):
        records.get(Note, "note")


def test_a_deletion_makes_room_under_the_quota(tmp_path):
    records, large = RecordStore(tmp_path, Quota("notes", 1)), Note(text="x" * 600_000)
    records.put("first", large)
    records.put("first", large)
    with pytest.raises(RequestError, match="your notes would take more than the limit of 1 MiB"):
        records.put("second", large)
    assert records.delete("first")
    records.put("second", large)
    assert records.names() == ["second"]
