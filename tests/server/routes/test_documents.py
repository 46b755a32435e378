"""Files in messages, and a chat's `documents`, with the real clients."""

import base64
import io
import re
from contextlib import closing
from dataclasses import asdict

import anthropic
import docx
import openai
import pytest
from reportlab.pdfgen.canvas import Canvas

import byheart
from byheart.cli.conversation import DocumentChat
from byheart.cli.documents import read_documents
from byheart.media import documents
from byheart.retrieval.passages import Document
from byheart.retrieval.retriever import Retriever
from byheart.server.access.keys import KeyFile
from byheart.store.disk import DiskStore
from byheart.tables.documents import Reader
from tests.retrieval.handbook import FACTS, handbook

CHAT = "/v1/chat/completions"
NOT_FOUND = "Not found in the documents."
BIKE, UNANSWERED = "Where do I leave my bike?", "is there a dress code"
HANDBOOK = {"name": "handbook.txt", "text": handbook(4)}
PAGES = ("The gate opens at nine.", "The code is 4471.")


def pdf_of(*pages):
    canvas = Canvas(file := io.BytesIO(), invariant=True)
    for text in pages:
        canvas.setFontSize(4)
        canvas.drawString(72, 700, text)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def encoded(data):
    return base64.b64encode(data).decode()


PDF = pdf_of(*PAGES)
INLINE = {"filename": "gate.pdf", "file_data": f"data:application/pdf;base64,{encoded(PDF)}"}


def user(*parts):
    return [
        {"role": "user", "content": [{"type": "text", "text": p} if type(p) is str else p for p in parts]}
    ]


def ask(client, question, listed=(HANDBOOK,), **options):
    body = {"messages": user(question), "max_tokens": 8, "extra_body": {"documents": list(listed)}}
    return client.chat.completions.create(model="any", **body | options)


@pytest.fixture
def readings(monkeypatch):
    """The names of the files for which a reader was started."""
    names, run = [], documents.run_reader
    monkeypatch.setattr(documents, "run_reader", lambda it, job: names.append(job.name) or run(it, job))
    return names


def test_a_file_in_any_spelling_is_its_text_and_is_read_once(http, client, readings):
    question, short = "What is the code?", {"model": "any", "temperature": 0}
    text = f"{Reader().read(PDF, 'gate.pdf')}\n\n{question}"
    plain = client.chat.completions.create(messages=user(text), max_tokens=6, **short)
    expected = plain.choices[0].message.content, plain.usage.prompt_tokens
    id = client.files.create(file=("gate.pdf", PDF), purpose="user_data").id

    for file in (INLINE, {"file_id": id}, {"file_data": encoded(PDF)}):
        messages = user({"type": "file", "file": file}, question)
        chat = client.chat.completions.create(messages=messages, max_tokens=6, **short)
        assert (chat.choices[0].message.content, chat.usage.prompt_tokens) == expected
        items = user({"type": "input_file", **file}, question)
        response = client.responses.create(input=items, max_output_tokens=6, **short)
        assert (response.output_text, response.usage.input_tokens) == expected

    with anthropic.Anthropic(base_url=str(http.base_url), api_key="none", max_retries=0) as claude:
        for source in (
            {"type": "base64", "media_type": "application/pdf", "data": encoded(PDF)},
            {"type": "file", "file_id": id},
            {"type": "text", "media_type": "text/plain", "data": text.removesuffix(f"\n\n{question}")},
        ):
            body = {"model": "any", "messages": user({"type": "document", "source": source}, question)}
            message = claude.messages.create(**body, max_tokens=6, extra_body={"temperature": 0})
            assert (message.content[0].text, claude.messages.count_tokens(**body).input_tokens) == expected
    assert len(readings) <= 1  # another test may have read it


def test_a_session_keeps_the_texts_of_its_files(http, client):
    word = docx.Document()
    word.add_paragraph("Ingrid has the key.")
    word.save(file := io.BytesIO())
    id = client.files.create(file=("key.docx", file.getvalue()), purpose="user_data").id
    both = user({"type": "file", "file": {"file_id": id}}, {"type": "file", "file": INLINE}, "Who?")
    session = http.post("/v1/sessions", json={"messages": both}).json()["id"]
    http.post(CHAT, json={"session": session, "messages": both, "max_tokens": 1}).raise_for_status()
    client.files.delete(id)
    first, second, _ = http.get(f"/v1/sessions/{session}").json()["messages"]
    assert first == second
    assert first["content"].startswith("From key.docx:\nIngrid has the key.\n\nFrom gate.pdf:\nThe gate")


def test_the_command_line_python_and_http_give_one_answer(client, home, tmp_path, capsys):
    path = tmp_path / "handbook.txt"
    path.write_text(HANDBOOK["text"], newline="\r\n")
    file = {"filename": str(path), "file_data": encoded(path.read_bytes())}
    reply = ask(client, BIKE, [file])
    text, best = reply.choices[0].message.content, reply.citations[0]
    assert reply.found and best["text"].startswith(FACTS[BIKE])
    assert HANDBOOK["text"][best["start"] : best["end"]] == best["text"]
    assert (best["document"], best["unit"], best["first"], best["last"]) == (0, "line", 5, 5)

    first, *rest = ask(client, BIKE, [{"name": str(path), "text": path.read_bytes().decode()}], stream=True)
    assert (first.found, first.citations) == (True, reply.citations)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in rest) == text

    with byheart.load("smollm2-135m", home=home, ctx_size=4608) as model:
        answer = model.ask(BIKE, path, max_tokens=8)
        assert (answer.text, answer.found) == (text, True)
        assert list(map(asdict, answer.citations)) == reply.citations
        assert model.ask(UNANSWERED, [HANDBOOK]) == byheart.Answer(NOT_FOUND, False, (), None)
        with pytest.raises(byheart.RequestError, match="a string is a path"):
            model.ask(BIKE, [HANDBOOK["text"]])
        with pytest.raises(byheart.RequestError, match="a document must be"):
            model.ask(BIKE, None)

        retriever, read = model._runtime.companion(Retriever), read_documents([str(path)], Reader())
        options = {"max_tokens": 8, "temperature": 0}
        DocumentChat(model, options, raw=False, retriever=retriever, documents=read).answer(BIKE)
        assert capsys.readouterr().out.startswith(f"{text}\n\nSources:\n[1] {path}, line 5: ")


def test_a_pdf_is_cited_by_its_page_and_its_place_in_the_list(client):
    pdf = pdf_of(*(f"{fact} " + "It is so. " * 24 for fact in FACTS.values()))
    best = ask(client, BIKE, ["Lunch is at noon.", {"file_data": encoded(pdf)}], max_tokens=1).citations[0]
    assert [best[key] for key in ("document", "name", "unit", "first")] == [1, "document 2", "page", 2]


def test_what_is_not_found_is_not_made_up(client):
    reply = ask(client, UNANSWERED, n=2)
    assert (reply.found, reply.citations, reply.usage.total_tokens) == (False, [], 0)
    assert [choice.message.content for choice in reply.choices] == [NOT_FOUND] * 2

    first, *rest, last = ask(client, UNANSWERED, stream=True, stream_options={"include_usage": True})
    assert (first.found, last.usage.total_tokens) == (False, 0)
    assert [(each.choices[0].delta.content, each.choices[0].finish_reason) for each in rest] == [
        (NOT_FOUND, None),
        (None, "stop"),
    ]

    def under(schema):
        format = {"type": "json_schema", "json_schema": {"name": "code", "schema": schema}}
        reply = ask(client, UNANSWERED, response_format=format)
        return reply.found, reply.choices[0].message.content, reply.choices[0].message.refusal

    assert under({"type": ["string", "null"]}) == (False, "null", None)
    assert under({"type": "integer"}) == (False, None, NOT_FOUND)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (7, "a document must be a string"),
        (" \n", "document 2 is empty"),
        ({"file_url": "http://127.0.0.1/a.pdf"}, "not fetched"),
        ({"filename": __file__}, "a document must be"),
        ({"file_data": f"file://{__file__}"}, "must be base64"),
        ({"filename": "a.pdf", "file_data": encoded(PDF[:200])}, "cannot read a.pdf as a PDF"),
        ({"filename": "a.txt", "file_data": encoded(b"caf\xe9")}, "a.txt is not UTF-8 .* save it as UTF-8$"),
    ],
)
def test_a_bad_document_is_named(client, entry, cause):
    with pytest.raises(openai.BadRequestError) as refusal:
        ask(client, BIKE, ["Hello.", entry])
    assert refusal.value.param == "documents[1]"
    assert re.search(cause, refusal.value.body["message"])


def test_a_search_model_that_cannot_be_loaded_is_named_only_in_the_log(
    client, runtime, monkeypatch, tmp_path, caplog
):
    monkeypatch.setattr(runtime, "_companions", {})
    missing = {"embedder": str(tmp_path / "gone")}
    monkeypatch.setattr(runtime, "_settings", runtime._settings.model_copy(update=missing))
    with pytest.raises(openai.InternalServerError, match="could not be loaded") as failure:
        ask(client, BIKE)
    assert str(tmp_path) in caplog.text and str(tmp_path) not in failure.value.response.text


def test_a_tenant_has_only_its_own_files_and_texts(start_server, runtime, readings, tmp_path):
    ann, bob = ({"x-api-key": KeyFile(tmp_path).add(name)[0]} for name in ("ann", "bob"))
    with start_server(runtime, home=tmp_path) as http:

        def send(key, file):
            body = {"messages": user({"type": "file", "file": file}, "Why?"), "max_tokens": 0}
            return http.post(CHAT, json=body, headers=key).status_code

        form = {"files": {"file": ("a.html", b"Mine.")}, "data": {"purpose": "user_data"}}
        by_id = {"file_id": http.post("/v1/files", headers=ann, **form).json()["id"]}
        inline = {"filename": "b.html", "file_data": encoded(b"Mine.")}
        assert [send(ann, by_id), send(bob, by_id), send(bob, {"file_id": __file__})] == [200, 404, 404]
        assert [send(ann, inline), send(bob, inline)] == [200, 200]
        assert readings == ["a.html", "b.html"]


def test_a_search_is_kept_for_its_tenant_and_not_on_disk_without_store(client, runtime, home):
    def embeddings():
        with closing(DiskStore(home / "cache")) as store:
            return getattr(store.summary().holdings.get("embedding"), "entries", 0)

    before, secret = embeddings(), ["Bicycles belong in the secret cellar."]
    assert ask(client, "Where do bicycles belong?", secret, store=False, max_tokens=0).found
    assert embeddings() == before

    retriever, listed = runtime.companion(Retriever), [Document("document 1", secret[0])]

    def index(tenant):
        return retriever.for_request(tenant, store=False).search(listed, runtime.context).index

    first = index("")
    assert index("") is first is not index("ann")
    runtime._forget_documents("")
    assert index("") is not first
