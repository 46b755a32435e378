import time

import openai
import pytest

from byheart.jobs.uploads.files import Files
from byheart.jobs.uploads.store import UploadStore
from byheart.server.routes import files as file_routes
from tests.jobs.uploads.helpers import upload


def stored(http):
    return sorted(UploadStore.of(http.service.settings.home, "").folder.glob("file-*"))


def test_a_file_is_kept_byte_for_byte_and_privately_until_it_is_deleted(client, http):
    content = bytes(range(256)) * 5000
    file = client.files.create(file=("../Tromsø 1.jsonl", content), purpose="batch")
    assert (file.filename, file.bytes, file.expires_at) == ("../Tromsø 1.jsonl", len(content), None)
    assert client.files.retrieve(file.id) == client.files.wait_for_processing(file.id) == file
    assert client.files.content(file.id).content == content
    workbook = client.files.create(file=("a.xlsx", b"PK"), purpose="user_data")
    assert client.files.content(workbook.id).response.headers["content-disposition"].endswith('.xlsx"')
    client.files.delete(workbook.id)
    assert [path.stat().st_mode & 0o777 for path in stored(http)] == [0o600, 0o600]

    assert client.files.delete(file.id).deleted
    assert stored(http) == []
    for call in (client.files.retrieve, client.files.content, client.files.delete):
        for id in (file.id, "file-..", "x" * 300):
            with pytest.raises(openai.NotFoundError, match="there is no file"):
                call(id)


def test_lists_are_paged_in_both_orders_even_while_files_are_deleted(client):
    assert list(client.files.list()) == []
    ids = [upload(client, b"").id for _ in range(5)]
    assert [file.id for file in client.files.list(limit=2, order="asc", purpose="batch")] == ids
    assert list(client.files.list(purpose="batch_output")) == []
    assert [client.files.delete(file.id).id for file in client.files.list(limit=2)] == ids[::-1]


def test_a_file_expires_if_it_was_asked_to(client, http, monkeypatch):
    kept = upload(client, b"1")
    file = upload(client, b"2", expires_after={"anchor": "created_at", "seconds": 3600})
    assert file.expires_at == file.created_at + 3600
    own = UploadStore.of(http.service.settings.home, "")
    (own.folder / "file-of-a-crash.jsonl").touch()
    own.clear_litter()
    assert len(stored(http)) == 5

    later = time.time() + 3602
    monkeypatch.setattr(time, "time", lambda: later)
    assert list(client.files.list()) == [kept]
    assert http.get(f"/v1/files/{file.id}/content").status_code == 404
    Files(own).delete_expired()
    own.clear_litter()
    assert [path.stem for path in stored(http)] == [kept.id, kept.id]


def test_bad_uploads_and_queries_name_their_cause_and_store_nothing(http, monkeypatch):
    def refusal(response):
        return response.status_code, response.json()["error"]["message"]

    def post(content=b"{}", **fields):
        return refusal(
            http.post("/v1/files", files={"file": ("a", content)}, data={"purpose": "batch"} | fields)
        )

    assert post(purpose="fine-tune") == (400, "purpose: Input should be 'batch' or 'user_data'")
    assert (
        "expires_after.seconds"
        in post(**{"expires_after[anchor]": "created_at", "expires_after[seconds]": 1})[1]
    )
    assert "multipart/form-data" in refusal(http.post("/v1/files", json={}))[1]
    assert "file=@NAME" in refusal(http.post("/v1/files", files={"file": (None, "a.jsonl")}))[1]
    for kind in ("multipart/form-data", "multipart/form-data; boundary=x"):
        assert refusal(http.post("/v1/files", content=b"{}", headers={"content-type": kind}))[0] == 400
    for query in ("limit=0", "limit=x", "order=up", "after=x"):
        assert http.get(f"/v1/files?{query}").json()["error"]["param"] == query.partition("=")[0]

    monkeypatch.setattr(file_routes, "MAX_FILE_MEGABYTES", 1)
    for size in ((1 << 20) + 1, 2 << 20):
        status, message = post(bytes(size))
        assert status == 413 and "limit of 1 MiB" in message
    assert stored(http) == []


def test_a_damaged_record_is_named_hides_no_other_and_can_be_deleted(client, http):
    damaged, whole = upload(client, b"1"), upload(client, b"2")
    record = stored(http)[0]
    for text, words in (("{", "damaged or cut short"), ('{"format": 2}', "needs a newer byheart")):
        record.write_text(text)
        with pytest.raises(openai.ConflictError, match=f"{record.name}, .*{words}"):
            client.files.retrieve(damaged.id)
    assert list(client.files.list()) == [whole]
    assert client.files.delete(damaged.id).deleted
