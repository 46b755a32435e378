"""A JSON schema's patterns, where they ask for more than llguidance's regular expressions can say.

That is look-around, word boundaries, back-references, and anchors in the middle. The grammar gets the
pattern without them, which matches more, and `Pattern` tests the rest.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import regex

from byheart.decoding.grammar.schema import unusable_schema
from byheart.errors import RequestError

_TOKEN = re.compile(
    r"""
    (?P<text>
        \[ (?: \\. | \[:\^?\w+:\] | [^]\\] )*+ \]?  # a class
      | \\k<\w+> | \(\?P=\w+\) | \\[1-9]     # a back-reference
      | \\[pPux]\{[^{}]*\} | \\.
      | \(\?[a-zA-Z-]+\)                     # flags
      | (?P<opening> \( (?: \? (?: <?[=!] | P?<\w+> | [a-zA-Z-]*: ) )? )
      | .
    )
    (?(opening) | (?P<repeat> (?: [*+?] | \{\d+,?\d*\} ) [?+]? )? )
    """,
    re.VERBOSE | re.DOTALL,
)
_BACK_REFERENCE = re.compile(r"\\k<(\w+)>|\(\?P=(\w+)\)|\\([1-9])")
_CAPTURE = re.compile(r"\((?:\?P?<(\w+)>)?")
_FLAGS = re.compile(r"\(\?[a-zA-Z-]+\)")
_CODE_POINT = re.compile(r"\\(?:[ux]\{([0-9a-fA-F]{1,6})\}|.)", re.DOTALL)
_UNKNOWN_SYNTAX = re.compile(r"[?*{].*|\[\^?\].*|\(\?[a-zA-Z-]*[^ims:)P<=!-][a-zA-Z-]*[:)].*|\(\?[a-z-]+\).+")
_LOOK_AROUND = ("(?=", "(?!", "(?<=", "(?<!")
_BOUNDARIES = (r"\b", r"\B")
_STARTS, _ENDS = ("^", r"\A"), ("$", r"\z", r"\Z")
_LONGEST_COPY = 200  # characters of a group that may stand in for a reference to it
_MOST_TESTS = 8


@dataclass(frozen=True, eq=False)
class _Node:
    text: str  # of a group, its opening
    repeat: str = ""
    branches: Sequence[Sequence["_Node"]] = ()  # only a group has any


def widened(pattern: str) -> list[str] | None:
    """Patterns for llguidance, all of which match wherever this one does. None if it can take this one."""
    branches, widener = _parse(pattern) or [], _Widener()
    main = widener.write(branches, at_start=True, at_end=True)
    if not widener.has_widened:
        return None
    # A look-ahead at the very start is only a second pattern, so it need not be lost.
    others = []
    if len(branches) == 1 and branches[0][0].text in _STARTS:
        for node in branches[0][1:]:
            if node.text not in _LOOK_AROUND:
                break
            if node.text == "(?=" and not node.repeat:
                others.append(f"^(?:{widener.write(node.branches, at_start=False, at_end=True)})")
    return [main, *others]


def compiled_size(pattern: str) -> int:
    """About the parts that `Pattern` would take, as the regex module writes out each required repeat."""

    def size(node: _Node) -> int:
        # The module has syntax of its own, such as comments and fuzzy matches, which could hide a repeat.
        if _UNKNOWN_SYNTAX.fullmatch(node.text + node.repeat):
            raise _unusable(pattern, f"{node.text[:20]} is not supported there")
        least, comma, _ = ("1," if node.repeat.startswith("+") else node.repeat.strip("{}?+*")).partition(",")
        copies = max(1, int(least or 0) + bool(comma))
        return copies * (len(node.text) + sum(size(inner) for branch in node.branches for inner in branch))

    if (branches := _parse(pattern)) is None:
        raise _unusable(pattern, "a group is not closed")
    return size(_Node("", branches=branches))


class Pattern:
    """Both tests take the seconds that they may use, and raise TimeoutError after them."""

    def __init__(self, pattern: str) -> None:
        branches = _parse(pattern) or [[_Node(pattern)]]
        self._whole = _compile(pattern, _write(branches))
        self._starts = []
        if widened(pattern) is not None:
            self._starts = [_compile(pattern, test) for test in _tests_of_a_start(branches)]

    @property
    def is_in_grammar(self) -> bool:
        return not self._starts

    def matches(self, text: str, seconds: float) -> bool:
        return self._whole.search(text, timeout=seconds) is not None

    def may_match_after(self, start: str, seconds: float) -> bool:
        """False only if no text with this start matches."""
        return all(test.search(start, partial=True, timeout=seconds) for test in self._starts)


def _parse(pattern: str) -> list[list[_Node]] | None:
    """None if a group is left open. Other faults are for the compilers to describe."""
    groups: list[tuple[str, list[list[_Node]]]] = [("", [[]])]
    for token in _TOKEN.finditer(pattern):
        text, repeat, branches = token["text"], token["repeat"] or "", groups[-1][1]
        if token["opening"]:
            groups.append((text, [[]]))
        elif text == ")" and len(groups) > 1:
            opening, _ = groups.pop()
            groups[-1][1][-1].append(_Node(opening, repeat, branches))
        elif text == "|" and not repeat:
            branches.append([])
        else:
            branches[-1].append(_Node(text, repeat))
    return groups[0][1] if len(groups) == 1 else None


class _Widener:
    def __init__(self) -> None:
        self.has_widened = False
        self._count = 0
        self._groups: dict[str, str] = {}  # by number and by name

    def write(self, branches: Sequence[Sequence[_Node]], *, at_start: bool, at_end: bool) -> str:
        return "|".join("".join(self._branch(branch, at_start, at_end)) for branch in branches)

    def _branch(self, nodes: Sequence[_Node], at_start: bool, at_end: bool) -> Iterator[str]:
        tests = (*_LOOK_AROUND, *_BOUNDARIES)
        last = next((node for node in reversed(nodes) if node.text not in tests), None)
        for node in nodes:
            is_first, is_last = at_start and not node.repeat, at_end and node is last and not node.repeat
            if node.text in tests:
                self.has_widened = True
                self.write(node.branches, at_start=False, at_end=False)  # its groups count too
                continue
            if node.branches:
                yield self._group(node, is_first, is_last)
            elif reference := _BACK_REFERENCE.fullmatch(node.text):
                self.has_widened = True
                yield f"(?:{self._groups.get(''.join(reference.groups('')), '(?s:.*)')}|){node.repeat}"
            elif (node.text in _STARTS and not is_first) or (node.text in _ENDS and not is_last):
                self.has_widened = True
            else:
                self.has_widened |= node.text == r"\Z"
                yield (r"\z" if node.text == r"\Z" else node.text) + node.repeat
            at_start = at_start and bool(_FLAGS.fullmatch(node.text))

    def _group(self, node: _Node, is_first: bool, is_last: bool) -> str:
        names = []
        if capture := _CAPTURE.fullmatch(node.text):
            self._count += 1
            names = [str(self._count), capture[1] or ""]
        inner = self.write(node.branches, at_start=is_first, at_end=is_last)
        if len(inner) <= _LONGEST_COPY and not re.search(r"(?<!\[)\^|\$|\\[Az]", inner):
            self._groups |= dict.fromkeys(names, inner)
        return f"{'(?:' if capture else node.text}{inner}){node.repeat}"


def _tests_of_a_start(branches: Sequence[Sequence[_Node]]) -> list[str]:
    """A partial match is granted as soon as any part reaches the text's end, before the others are tried.

    So each look-around gets a test of its own, in which it reads no further than it must.
    """
    looks = [node for node in _nodes(branches, into_looks=False) if node.text in _LOOK_AROUND]
    if any(_BACK_REFERENCE.fullmatch(node.text) for node in _nodes(branches, into_looks=True)):
        return [_write(branches, is_start=True)]  # which groups there are, and what they take, then matters
    return [
        _write(branches, is_start=True, lazy=look, without=[other for other in looks if other is not look])
        for look in looks[:_MOST_TESTS]
    ] or [_write(branches, is_start=True)]


def _nodes(branches: Sequence[Sequence[_Node]], *, into_looks: bool) -> Iterator[_Node]:
    for node in (node for branch in branches for node in branch):
        yield node
        if into_looks or node.text not in _LOOK_AROUND:
            yield from _nodes(node.branches, into_looks=into_looks)


def _write(
    branches: Sequence[Sequence[_Node]],
    *,
    is_start: bool = False,
    lazy: _Node | None = None,
    without: Sequence[_Node] = (),
) -> str:
    """For the regex module. With `is_start`, the text may go on."""
    dropped = set(without)
    # Unlike `$`, this reads on, which is how a partial match finds that it cannot tell yet.
    end = r"(?![\s\S])"

    def spell(node: _Node, is_lazy: bool) -> str:
        is_greedy = node.repeat in ("*", "+", "?") or node.repeat.endswith("}")
        repeat = node.repeat + "?" * (is_lazy and is_greedy)
        if node.branches:
            return f"{node.text}{join(node.branches, is_lazy or node is lazy)}){repeat}"
        if node.text in _ENDS:
            return end
        if node.text in _BOUNDARIES and is_start:
            return rf"(?:{end}[\s\S]|{node.text})"
        if node.text.startswith(r"\k<"):
            return r"\g" + node.text[2:] + repeat
        return _CODE_POINT.sub(_spell_code_point, node.text) + repeat

    def join(branches: Sequence[Sequence[_Node]], is_lazy: bool) -> str:
        return "|".join(
            "".join(spell(node, is_lazy) for node in branch if node not in dropped) for branch in branches
        )

    return join(branches, False)


def _spell_code_point(escape: re.Match[str]) -> str:
    return rf"\U{escape[1]:0>8}" if escape[1] else escape[0]


def _compile(pattern: str, text: str) -> "regex.Pattern[str]":
    try:
        return regex.compile(text, cache_pattern=False)  # its cache is shared by all tenants
    except (regex.error, OverflowError, ValueError) as error:
        raise _unusable(pattern, str(error)) from None


def _unusable(pattern: str, cause: str) -> RequestError:
    return unusable_schema(f"pattern {pattern[:80]!r}: {cause}")
