"""Nothing that one tenant sends helps another, and `cache clear --tenant` erases it."""

from contextlib import closing, contextmanager

from byheart.cache.answer_log import KIND as ARCHIVE
from byheart.config.settings import Settings
from byheart.decoding.grammar import matcher as grammar_matcher
from byheart.runtime.language import Runtime
from byheart.server.access.keys import KeyFile
from byheart.store.disk import DiskStore
from tests.cli.test_cache import byheart

DOCUMENT = "The door code in Oslo is 4711, and that depot opens at seven. " * 3


def test_prefixes_memo_archive_and_sessions_are_private_and_erasable(start_server, smollm2, fresh_home):
    keys = {name: {"x-api-key": KeyFile(fresh_home).add(name)[0]} for name in ("ann", "bob")}
    opened = []  # the tenants whose archive was asked for drafts

    @contextmanager
    def server():
        with closing(Runtime("smollm2-135m", Settings(home=fresh_home))) as runtime:
            load = runtime.answer_log.load
            runtime.answer_log.load = lambda tenant, *rest: (opened.append(tenant), load(tenant, *rest))
            with start_server(runtime, home=fresh_home, temperature=0, max_tokens=4) as http:
                yield http

    def reused(tenant, question):
        body = {"messages": [{"role": "user", "content": DOCUMENT + question}]}
        reply = http.post("/v1/chat/completions", json=body, headers=keys[tenant]).json()
        details = reply["usage"]["prompt_tokens_details"]
        return {tier for tier in ("ram", "disk", "memo") if details[f"{tier}_tokens"]}

    def sessions(tenant):
        return [session["id"] for session in http.get("/v1/sessions", headers=keys[tenant]).json()["data"]]

    with server() as http:
        for tenant in keys:
            assert [reused(tenant, text) for text in ("When?", "When?", "Why?")] == [set(), {"memo"}, {"ram"}]
            http.post("/v1/sessions", json={"id": tenant}, headers=keys[tenant]).raise_for_status()
        assert (sessions("ann"), sessions("bob")) == (["ann"], ["bob"])
        turn = {"session": "ann", "messages": [{"role": "user", "content": "Hi"}]}
        assert http.post("/v1/chat/completions", json=turn, headers=keys["bob"]).status_code == 404
        assert http.delete("/v1/sessions/ann", headers=keys["bob"]).status_code == 404
    assert opened == ["ann", "bob"]

    with closing(DiskStore(fresh_home / "cache")) as store:
        assert store.summary().holdings[ARCHIVE].entries == 4
        assert "sessions removed: 1" in byheart(fresh_home, "cache", "clear", "--tenant", "ann").stdout
        assert store.summary().holdings[ARCHIVE].entries == 2

    with server() as http:
        assert (reused("ann", "When?"), sessions("ann")) == (set(), [])
        assert (reused("bob", "When?"), reused("bob", "Who?"), sessions("bob")) == (
            {"memo"},
            {"disk"},
            ["bob"],
        )


def test_a_grammar_is_found_compiled_only_by_the_tenant_that_sent_it(
    start_server, runtime, tmp_path, monkeypatch
):
    keys = {name: {"x-api-key": KeyFile(tmp_path).add(name)[0]} for name in ("ann", "bob")}
    compiled, build = [], grammar_matcher.CompiledGrammar
    monkeypatch.setattr(
        grammar_matcher, "CompiledGrammar", lambda *given, **more: compiled.append(1) or build(*given, **more)
    )
    body = {"prompt": "Code:", "regex": "secret-[0-9]{4}", "max_tokens": 0, "store": False}
    counts = []
    with start_server(runtime, home=tmp_path) as http:
        for tenant in ("ann", "ann", "bob"):
            http.post("/v1/completions", json=body, headers=keys[tenant]).raise_for_status()
            counts.append(len(compiled))
    assert counts == [1, 1, 2]
