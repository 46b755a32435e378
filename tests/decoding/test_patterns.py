import itertools
import re

import pytest

from byheart.decoding.grammar.patterns import Pattern, compiled_size, widened
from byheart.errors import RequestError

TEXTS = ["".join(text) for length in range(7) for text in itertools.product("ab.", repeat=length)]
BEYOND_GRAMMARS = [
    r"^(?!^[.b]*$)[ab]*\.?a*$",
    r"^(?!\.)(?!.*\.\.)[ab.]*b$",
    r"^(?=.*a)(?=.*\.).{3,4}$",
    r"^(?!ab$)\w+$",
    r"^(?!ab\b)[ab.]+$",
    r"\bab\b",
    r"^[ab.]+(?<!\.)$",
    r"^(?:a$|b)\.?",
    r"^(a|b)\.(?P<x>[^.])\1(?P=x)\Z",
    r"^(?=(a+))\1b$",
    r"^a(?:b|(?=[a.]{1,3}$)a*\.a*$)",
]


@pytest.mark.parametrize("source", BEYOND_GRAMMARS)
def test_nothing_that_matches_is_lost_on_the_way(source):
    pattern, wider = Pattern(source), [each.replace(r"\z", "$") for each in widened(source)]
    matching = [text for text in TEXTS if re.search(source, text)]
    assert matching == [text for text in TEXTS if pattern.matches(text, 9)]
    assert matching and all(re.search(each, text) for each in wider for text in matching)
    assert all(pattern.may_match_after(text[:end], 9) for text in matching for end in range(len(text) + 1))


def test_a_start_is_refused_as_soon_as_any_look_ahead_fails():
    pattern = Pattern(r"^(?!.*\.\.)(?!.*__)[a-z._]+$")
    assert [pattern.may_match_after(start, 9) for start in ("a._", "a..", "a__b")] == [True, False, False]


@pytest.mark.parametrize("source", [r"^$|^(?:a{2,}|[(^$]\\b)$", r"(?i)^a", r"(^a|b)(c$)", r"\(?=", "("])
def test_a_pattern_that_a_grammar_can_say_is_left_alone(source):
    assert widened(source) is None


def test_repeats_that_would_fill_the_memory_are_counted_or_refused():
    assert max(map(compiled_size, [*BEYOND_GRAMMARS, r"(?i)^(?s:.{0,99999})[[:alpha:]]+\p{L}\{$"])) < 200
    assert compiled_size("(" * 22 + "a" + ")+" * 22) > 10**6
    for hidden in (
        "(a{999})(?#){999}",
        "(?x)a{ 9999999 }",
        "(a{999}){e<=0}{999}",
        "(a{999})(?i){999}",
        "[](]",
    ):
        with pytest.raises(RequestError, match=r"not supported|not closed"):
            compiled_size(hidden)
