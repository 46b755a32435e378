import json
import re

from playwright.sync_api import expect

from byheart.runtime.models import ModelInfo
from byheart.runtime.pool import ServedModel
from tests.server.page.browsing import (
    CHAT,
    MARKUP,
    assert_tidy,
    button,
    choose_files,
    figure,
    go_to,
    send,
    visit,
)

HANDBOOK = f"Employees have 25 days of paid leave a year. {MARKUP}"


def served(runtime, name, kind="language"):
    return ServedModel([name], [], ModelInfo(name, kind, runtime.context, 0), lambda: runtime)


def sent(page, text):
    """The contents of the messages that go with it, once it is answered."""
    with page.expect_request(CHAT) as request:
        send(page, text)
    expect(page.locator(".note").last).to_contain_text("Wrote")
    return [message["content"] for message in request.value.post_data_json["messages"]]


def test_a_second_turn_shows_the_time_that_reuse_saved(page, start_server, runtime):
    name = MARKUP + 60 * "w"
    models = [served(runtime, "first"), served(runtime, name), served(runtime, "vectors", "encoder")]
    with start_server(models, temperature=0, max_tokens=8) as http:
        visit(page, http, "chat")
        expect(page.get_by_role("option")).to_have_text(["first", name])
        page.get_by_label("Model").select_option(name)
        sent(page, name)
        contents = sent(page, "Go on.")

        roles = ["user", "assistant", "user"]
        messages = [{"role": role, "content": text} for role, text in zip(roles, contents, strict=True)]
        replies = [http.post("/v1/chat/completions", json={"messages": messages[:turns]}) for turns in (1, 3)]
        texts = [reply.json()["choices"][0]["message"]["content"] for reply in replies]
        assert page.locator(".content").all_text_contents() == texts
        assert contents == [name, texts[0], "Go on."]
        assert page.locator(".user").first.text_content() == name
        expect(page.locator(".note").last).to_contain_text(re.compile(r"Reuse saved about [\d.]+ m?s"))
        expect(page.locator("#saved")).to_contain_text(re.compile(r"Reuse has saved about [\d.]+ m?s"))
        assert_tidy(page)

        go_to(page, "Server")
        expect(page.locator(".headline")).to_contain_text("About")
        expect(figure(page, "cached")).to_have_text(re.compile(r"^[1-9]"))
        expect(page.get_by_text("Guessed ahead, and confirmed by the model")).to_be_visible()
        assert page.locator("[title]").count() == 0  # a phone has no tooltips
        assert_tidy(page)


def test_a_question_that_is_stopped_at_once_stays_in_the_history(page, site, runtime, engine_held):
    visit(page, site, "chat")
    with engine_held():
        waiting = runtime.engine.stats().waiting
        page.get_by_label("Message").fill("Tell a long story.")
        button(page, "Send").dblclick()
        go_to(page, "Server")
        expect(figure(page, "waiting")).to_have_text(str(waiting + 1))
        go_to(page, "Chat")
        expect(page.locator(".note")).to_have_text("Working")  # the second click did not stop it
        with page.expect_event("requestfailed"):
            button(page, "Stop").click()
        expect(page.locator(".note")).to_contain_text("Stopped before it answered")
        expect(page.get_by_label("Message")).to_be_focused()
    assert sent(page, "A short one.") == ["Tell a long story.\n\nA short one."]


def test_a_stopped_answers_reuse_is_counted(page, start_server, runtime):
    question = "Count from one to a thousand, slowly, and leave out no number at all."
    end_never = dict.fromkeys(map(str, runtime.tokenizer.end_tokens), -100)
    with start_server(runtime) as http:
        body = {"messages": [{"role": "user", "content": question}], "max_tokens": 1}
        tokens = http.post("/v1/chat/completions", json=body).json()["usage"]["prompt_tokens"]
        visit(page, http, "server")
        expect(figure(page, "cached")).to_have_text(re.compile(r"\d"))
        before = int(figure(page, "cached").inner_text().replace(",", ""))
        page.route(
            CHAT,
            lambda route: route.continue_(post_data=route.request.post_data_json | {"logit_bias": end_never}),
        )
        go_to(page, "Chat")
        send(page, question)
        expect(page.locator(".content")).not_to_be_empty()
        page.keyboard.press("Escape")
        expect(page.locator(".note")).to_have_text("Stopped.")
        go_to(page, "Server")
        expect(figure(page, "cached")).to_have_text(f"{before + tokens - 1:,}")  # the last is read again


def test_clear_can_be_undone(page, site):
    visit(page, site, "chat")
    sent(page, "Hi")
    answer = page.locator(".content").text_content()
    button(page, "Clear").click()
    expect(page.locator(".message")).to_have_count(0)
    button(page, "Undo").click()
    expect(page.locator(".message")).to_have_count(2)
    assert sent(page, "Again") == ["Hi", answer, "Again"]
    button(page, "Clear").click()
    assert sent(page, "Hi") == ["Hi"]


def test_a_refused_question_comes_back_with_advice_and_the_cause(page, site):
    visit(page, site, "chat")
    send(page, 5000 * "a ")
    expect(page.locator("main [role=alert]")).to_contain_text(
        "The text is longer than the model can read at once."
    )
    expect(page.locator("main .cause")).to_contain_text("4608")
    expect(page.get_by_label("Message")).to_have_value(5000 * "a ")
    expect(page.locator(".message")).to_have_count(0)
    assert_tidy(page)


def test_markup_from_the_server_stays_text(page, site):
    chunks = [{"choices": [{"delta": {field: MARKUP}}]} for field in ("reasoning_content", "content")]
    events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in [*chunks, {"error": {"message": MARKUP}}])
    page.route(CHAT, lambda route: route.fulfill(body=f": keep-alive\n\n{events}"))
    visit(page, site, "chat")
    send(page, "Hi")
    expect(page.locator("main .cause")).to_have_text(f"Cause: {MARKUP}")
    assert page.locator(".assistant").text_content().startswith("Reasoning" + 2 * MARKUP)
    assert_tidy(page)


def test_a_file_is_cited_or_said_to_lack_the_answer(page, site):
    visit(page, site, "chat")
    choose_files(page, {"<b>handbook.txt": HANDBOOK.encode()})
    send(page, "How many days of paid leave do employees have?")
    expect(page.locator(".sources summary")).to_have_text("<b>handbook.txt, line 1")
    expect(page.locator("blockquote")).to_have_text(HANDBOOK)
    expect(page.locator(".note")).to_contain_text("Wrote")
    send(page, "What is the boiling point of mercury?")
    expect(page.locator(".not-found .content")).to_have_text("Not found in the documents.")
    expect(page.locator(".not-found .note")).to_contain_text("No passage seems to answer this.")
    assert_tidy(page)

    with page.expect_response(lambda response: response.request.method == "DELETE"):
        button(page, "Remove <b>handbook.txt").click()
    assert site.get("/v1/files").json()["data"] == []
