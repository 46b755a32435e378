import pytest
from hypothesis import given
from hypothesis import strategies as st

from byheart.backends.protocol import Draw
from byheart.drafting.archive import Archive, ContextKeys, SuffixIndex
from byheart.drafting.form import next_line_start
from byheart.drafting.lookup import Lookup
from byheart.drafting.prediction import Prediction
from byheart.drafting.quotes import Quotes
from byheart.drafting.source import LONGEST_MATCH, DraftRequest


def subject(prompt="prompt:", prediction="", tenant="", store=True):
    return DraftRequest(tenant, prompt, prediction, Draw(0), store)


def continuation(proposer, context, length):
    """Here a character stands for a token."""
    for _ in range(length):
        context += "".join(chr(guess.token) for guess in proposer.guess(context)[:1])
    return context


def spell(token):
    return chr(token).encode()


def padded(answer):
    return "prompt:".rjust(LONGEST_MATCH) + answer


@given(st.text("abc", min_size=1, max_size=60))
def test_lookup_finds_the_latest_of_the_longest_matches(context):
    matches = [
        (length, end)
        for end in range(1, len(context))
        for length in range(1, min(end, LONGEST_MATCH) + 1)
        if context[end - length : end] == context[-length:]
    ]
    expected = [(ord(context[end]), length) for length, end in sorted(matches)[-1:]]
    found = [(guess.token, guess.match) for guess in Lookup(subject(context)).guess(context)]
    assert set(expected) <= set(found)
    assert all(
        (match, token) in {(length, ord(context[end])) for length, end in matches} for token, match in found
    )


def test_lookup_also_offers_shorter_but_later_matches_and_the_prompts_beside_the_answers():
    prompt = "total=1, x=2; "
    guesses = Lookup(subject(prompt)).guess(prompt + "total=3, total=")
    assert {chr(guess.token) for guess in guesses} == {"1", "2", "3"}


class Words:
    """A character stands for itself, except that "_" is the token " N"."""

    def token_bytes(self, token):
        return b" N" if chr(token) == "_" else spell(token)

    def encode_verbatim(self, text):
        return list(map(ord, text))


def test_a_value_is_quoted_from_where_an_earlier_answer_found_its_own():
    def name_in(prompt, tenant=""):
        context = prompt + '{"name":"'
        return continuation(quotes.open(subject(prompt, tenant=tenant)), context, 4).removeprefix(context)

    quotes = Quotes(Words())
    quotes.open(subject("To: Anna. Sent on 3 May by Erik.")).close('{"name":"Erik"}')
    quotes.open(subject("To: Anna. From Olga.", store=False)).close('{"name":"Olga"}')
    assert name_in("To: Lars. Sent on 7 May by Ines.") == "Ines"
    assert name_in("To: Lars. Sent on 7 May by_ina.") == "Nina"
    assert name_in("To: Lars. From Ines.") == ""
    assert name_in("To: Lars. Sent on 7 May by Ines.", "other") == ""
    quotes.forget("")
    assert name_in("To: Lars. Sent on 7 May by Ines.") == ""


def test_a_prediction_starts_the_answer_and_is_found_again_after_an_edit():
    proposer = Prediction(subject(prediction="Once upon a time, there lived"))
    assert continuation(proposer, "prompt:", 9) == "prompt:Once upon"
    assert continuation(proposer, "prompt:Once UPON a ti", 9) == "prompt:Once UPON a time, there"
    assert Prediction.open(subject()) is None


def test_the_archive_takes_the_commonest_token_after_the_longest_match():
    index = SuffixIndex(
        ContextKeys(spell),
        [padded(answer) for answer in ("unit: EUR", "unit: USD", "unit: USD", "cost: GBP")],
    )
    assert continuation(index, "other unit: ", 3) == "other unit: USD"
    assert continuation(index, "a cost: ", 3) == "a cost: GBP"
    assert index.guess("#") == []


def test_the_archive_looks_past_numbers():
    index = SuffixIndex(ContextKeys(spell), [padded("x=1234567890123456789,y=55,end")])
    assert continuation(index, "x=55,", 2) == "x=55,y="
    assert continuation(index, "y=9,", 3) == "y=9,end"


def test_a_full_archive_forgets_its_oldest_answers():
    index = SuffixIndex(ContextKeys(spell), [], most_tokens=10)
    for answer in ("ABCD", "EFGH", "IJKL"):
        index.add(padded(answer))
    assert [continuation(index, start, 3) for start in "AEI"] == ["A", "EFGH", "IJKL"]


class Log:
    def __init__(self):
        self.answers = []

    def append(self, origin, tokens):
        self.answers.append((origin.tenant, tokens))

    def load(self, tenant, most_tokens, done):
        done([tokens for owner, tokens in self.answers if owner == tenant])


def test_the_archive_outlives_a_restart_and_keeps_tenants_and_unstored_answers_apart():
    log = Log()
    archive = Archive(log, spell)
    archive.open(subject(tenant="a")).close("KEPT")
    archive.open(subject(tenant="a", store=False)).close("WHISPER")
    archive.open(subject(tenant="a")).close(None)
    assert len(log.answers) == 1
    for source in (archive, Archive(log, spell)):
        assert continuation(source.open(subject(tenant="a")), "prompt:", 4) == "prompt:KEPT"
        assert source.open(subject(tenant="a")).guess("WH") == []
        assert source.open(subject(tenant="b")).guess("prompt:") == []


@pytest.mark.parametrize(
    ("lines", "start"),
    [
        (["Steps:", "1. Mix"], "2."),
        (["  9) Bake"], "  10)"),
        (["### 3. Results"], "### 4."),
        (["1. Fruit", "   - apple"], "   -"),
        (["1. Fruit", "   - apple", ""], "2."),
        (["* one", ""], "*"),
        (["def f():", "    x = 1"], "    "),
        (["| a | b |"], "| --- | --- |\n|"),
        (["| a | b |", "| --- | --- |", "| 1 | 2 |"], "|"),
        (["3.14 is pi"], ""),
        ([""], ""),
    ],
)
def test_form_knows_how_the_next_line_starts(lines, start):
    assert next_line_start(lines) == start
