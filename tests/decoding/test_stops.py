from hypothesis import given, settings
from hypothesis import strategies as st

from byheart.decoding.stops import StopMatcher


def test_the_earliest_stop_wins_whatever_the_order():
    matcher = StopMatcher(["world", "lo w"])
    assert matcher.add("hello world") == "hel"
    assert matcher.found
    assert matcher.add("more") + matcher.finish() == ""


def test_a_false_start_is_released():
    matcher = StopMatcher(["</end>"])
    assert [matcher.add(piece) for piece in ["a </", "en", "try> <"]] == ["a ", "", "</entry> "]
    assert matcher.finish() == "<"
    assert not matcher.found


def test_an_empty_stop_string_is_ignored():
    matcher = StopMatcher([""])
    assert matcher.add("text") == "text"
    assert not matcher.found


@settings(max_examples=500)
@given(st.lists(st.text("abc", min_size=2, max_size=6), max_size=20), st.lists(st.text("abcd", max_size=4)))
def test_it_emits_all_that_is_safe_and_nothing_else(stops, pieces):
    matcher, text, emitted = StopMatcher(stops), "", ""
    for piece in pieces:
        text += piece
        emitted += matcher.add(piece)
        starts = [text.index(stop) for stop in stops if stop in text]
        assert bool(matcher.found) == bool(starts)
        if starts:
            assert emitted + matcher.finish() == text[: min(starts)]
            return
        unsafe = [at for at in range(len(text)) if any(stop.startswith(text[at:]) for stop in stops)]
        assert emitted == text[: min(unsafe, default=len(text))]
    assert emitted + matcher.finish() == text
