"""Finds in a prompt or a field the facts that it asks for, which a document may lack."""

import re
from typing import Literal, NamedTuple

Kind = Literal["question", "field"]

WORD = re.compile(r"[^\W_]+")

_LONGEST_PROMPT = 1000  # characters; a longer one brings facts or tasks of its own


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_ASKING = _set("what whats which who whos whom whose when where why how")
_AUXILIARIES = _set(
    "am is are was were do does did has have had can could may might must shall should will would "
    "isn aren wasn don doesn didn won"
)
_PREPOSITIONS = _set("of in on at to for from by with about as under after before over until within")
# They say nothing of a query's subject.
_FUNCTION_WORDS = (_ASKING | _AUXILIARIES | _PREPOSITIONS) | _set(
    "a an the this that these those any there be been and or if not no whether many much long often get "
    "i my me we our us you your it its they their he she his her s t "
    "say says said mention mentions mentioned document documents text"
)
# No other language that shares an auxiliary, as German does "was" and Dutch "is", has these too.
_ONLY_ENGLISH = _ASKING | _set(
    "the there this that it its with from and any you your our they their does did have could should would"
)
# A document gives these without naming them, or is them. They alone make no subject to look for.
_GENERIC = _set(
    "file page pages section clause chapter paragraph article paper report letter contract agreement "
    "policy manual handbook license licence terms title name names called date dated year author authors "
    "wrote written signed sign party parties between company organization organisation sender recipient "
    "email mail address url website link contact type kind category language subject purpose mean means "
    "cover covers covered main key point points idea total amount number value id first last words "
    "effective city country answer result reason quote evidence confidence notes description details"
)
# With one of these, a query asks for a judgement or for all of the text, which no passage states.
_JUDGING = _set(
    "summary summarise summarize summarised summarized overview gist tldr takeaway takeaways highlights "
    "topic topics theme themes keywords tags tone sentiment audience "
    "think opinion fair unfair unusual risky risks flags worry important interesting pros cons mistakes typos"
)
# A sentence that starts with one of these is a task, whatever is asked beside it.
_TASKS = _set(
    "list explain describe write rewrite draft translate compare count extract find show outline review check"
)
_ABOUT_THE_ANSWER = _set("answer question reply respond")

_SENTENCE_END = re.compile(r"(?<=\?)|(?<=[^A-Z.]{2}[.!])\s|:\s|\n\s*\n|\n(?=[^a-z])")
_HOW = (
    r"briefly|concisely|yes or no|(?:in|with|using) (?:just |only |at most |under )?"
    r"(?:a|one|two|three|\d+) (?:\w+ )?(?:word|sentence|line|paragraph)s?"
)
_INSTRUCTION = re.compile(
    rf"\b(?:(?:answer |reply |respond )?(?:{_HOW})|please|(?:(?:can|could) you (?:please )?)?tell me"
    r"|(?:according to|based on) (?:the|this) \w+)\b",
    re.IGNORECASE,
)
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")


class Query(NamedTuple):
    text: str
    kind: Kind


def split_words(text: str) -> list[str]:
    return WORD.findall(text.lower())


def content_words(text: str) -> list[str]:
    return list(dict.fromkeys(word for word in split_words(text) if word not in _FUNCTION_WORDS))


def has_english_grammar(text: str) -> bool:
    return not _ONLY_ENGLISH.isdisjoint(split_words(text))


def of_prompt(prompt: str) -> list[Query]:
    """Its questions, without instructions on how to answer. Empty if it asks for anything but facts."""
    if len(prompt) > _LONGEST_PROMPT or not _JUDGING.isdisjoint(split_words(prompt)):
        return []
    queries, kept = [], []
    for sentence in filter(None, map(_bare, _SENTENCE_END.split(prompt))):
        is_question = _is_question(sentence)
        if is_question and _has_subject(sentence):
            queries.append(Query(sentence, "question"))
        elif is_question or sentence.endswith("?") or split_words(sentence)[0] in _TASKS:
            return []
        elif not _ABOUT_THE_ANSWER.isdisjoint(split_words(sentence)):
            continue
        kept.append(sentence)
    if 0 < len(queries) < len(kept):  # the rest may be the subject: "My dog is ill. Who pays?"
        queries.append(Query(" ".join(kept), "question"))
    return queries


def of_field(name: str, description: str = "") -> list[Query]:
    """The wordings of what a field asks for. Empty if that is no fact which a text would name."""
    name = _HUMP.sub(" ", name).replace("_", " ")
    whole = f"{name}: {description}" if description else name
    if not _JUDGING.isdisjoint(split_words(whole)):
        return []
    queries = [Query(text, "field") for text in dict.fromkeys([whole, name]) if _has_subject(text)]
    return queries + (of_prompt(description) if description.endswith("?") else [])


def _bare(sentence: str) -> str:
    text = " ".join(_INSTRUCTION.sub("", sentence).split()).strip(",;-\"' ").replace("()", "")
    return re.sub(r"[,\s]+\?$", "?", text.strip()) if WORD.search(text) else ""


def _is_question(sentence: str) -> bool:
    """It may start after a comma, as in "If I resign, when am I paid?"."""
    for first, second, *_ in ([*split_words(clause), "", ""] for clause in sentence.split(",")):
        if first in ("when", "where") and second not in _AUXILIARIES:  # "When in doubt, ..."
            continue
        if first in _ASKING or (first in _PREPOSITIONS and second in _ASKING):
            return True
        # "Can you ..." is a request, "Do not ..." an order, "Is het ..." Dutch, and "Was ist ..." German.
        if first in _AUXILIARIES and second not in ("you", "not", "de", "het", "een", "er"):
            return first != "was" or has_english_grammar(sentence)
    # "The fee is due when?" With a capital, the word is part of a name.
    return sentence.endswith("?") and not _ASKING.isdisjoint(WORD.findall(sentence))


def _has_subject(text: str) -> bool:
    return any(word not in _GENERIC and not word.isdigit() for word in content_words(text))
