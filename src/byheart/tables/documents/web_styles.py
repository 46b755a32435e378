"""Which declarations of a page's style sheets apply to each of its elements."""

import functools
import re
from collections.abc import Iterator
from typing import Any

import cssselect2
import tinycss2

from byheart.tables.documents.elements import Element

# Those that hide text, mark it, or set it apart from its neighbours.
_PROPERTIES = re.compile(
    r"display|visibility|opacity|(max-)?height|overflow.*|font-size|text-decoration.*|vertical-align"
    r"|white-space|float|position|(margin|padding)(-left|-right|-inline.*)?"
)
_HIDING = re.compile(r"display:none|visibility:hidden|(opacity|(max-)?height|font-size):0(\.0+)?[a-z%]*")
_APART = ("position", "relative", False)
_OUTSIDE = r"(?![^()\[\]]{0,200}[)\]])"  # of brackets
_SIMPLE_SELECTOR = re.compile(r"[a-z0-9]*[.#][\w-]+")


def styles_of(page: Element) -> list[tuple[Element, dict[str, str]]]:
    """In the page's order, in lower case, and without what is inherited."""
    matcher = cssselect2.Matcher()
    for sheet in page.iter("style"):
        rules = tinycss2.parse_stylesheet(sheet.text or "")
        for selector, declarations in _rules(rules, sheet.get("media", "all").lower()):
            matcher.add_selector(selector, declarations)
    styles, inline = [], functools.cache(_declarations)
    for node in cssselect2.ElementWrapper.from_html_root(page).iter_subtree():
        found = [each for _, _, pseudo, rule in matcher.match(node) if not pseudo for each in rule]
        found += inline(node.etree_element.get("style"))
        found.sort(key=lambda each: each[2])
        styles.append((node.etree_element, {name: value for name, value, _ in found}))
    return styles


def _rules(rules: list[Any], condition: str) -> Iterator[tuple[Any, list[tuple[str, str, bool]]]]:
    """Any rule may show an element, but only a sure one hides it: others wait for a script, or a phone."""
    for rule in rules if condition != "print" else ():
        if rule.type == "at-rule" and rule.lower_at_keyword in ("media", "supports", "layer", "container"):
            inner = tinycss2.parse_rule_list(rule.content or [])
            yield from _rules(inner, tinycss2.serialize(rule.prelude).strip().lower())
        elif rule.type == "qualified-rule" and (declarations := _declarations(rule.content)):
            # What may be hidden is kept, but must not join its neighbour.
            doubtful = [_APART if _HIDING.fullmatch(":".join(each[:2])) else each for each in declarations]
            for name in re.split(f",{_OUTSIDE}", tinycss2.serialize(rule.prelude)):
                is_sure = condition in ("all", "screen") and _SIMPLE_SELECTOR.fullmatch(name.strip())
                try:
                    for selector in cssselect2.compile_selector_list(_widened(name)):
                        yield selector, declarations if is_sure else doubtful
                except cssselect2.SelectorError:
                    continue


def _widened(selector: str) -> str:
    """Without the parts whose time grows faster than the page. It names one ancestor at most."""
    selector = re.sub(r":(has|[\w-]+-of-type)(\([^()]*\))?", ":not(none)", re.split("~(?!=)", selector)[-1])
    *outer, last = re.split(f"(?<![>+]) (?![>+]){_OUTSIDE}", " ".join(selector.split()))
    named = [each for each in outer if "." in each or "#" in each]
    return " ".join([*(named or outer)[-1:], last])


def _declarations(source: Any) -> list[tuple[str, str, bool]]:
    """The name and value of each, and whether it is important."""
    return [
        (each.lower_name, tinycss2.serialize(each.value).strip().lower(), each.important)
        for each in (tinycss2.parse_blocks_contents(source) if source else ())
        if each.type == "declaration" and _PROPERTIES.fullmatch(each.lower_name)
    ]
