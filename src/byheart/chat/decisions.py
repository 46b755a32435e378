"""Typed questions about one text, answered by how likely the model finds each possible answer.

The text comes first in every prompt, so it is computed once. docs/serve/systemone.md has the measurements.
"""

import math
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from byheart.cache.prefixes import common_length
from byheart.chat.classify import scores, scoring
from byheart.chat.reply import Reply
from byheart.chat.requests import RequestBuilder
from byheart.decoding.abandonment import stop_if_abandoned
from byheart.decoding.request import Request
from byheart.errors import RequestError
from byheart.media.parts import MediaPart

# The answer is begun for the model, since a small one would chat first. It also does worse with lettered
# or numbered options than with their own words.
_OPTION_OPENING = 'The best option is "'
_LEVEL_OPENING = 'The option that fits the text is "'  # "the best" would draw it to the highest level
_OPTION_ENDS = ('"', '".', '."')
_ANY_OPTION = "Which option fits the text best?"

Tokens = tuple[int, ...]


class Question(NamedTuple):
    text: str
    opening: str  # of the answer
    answers: Sequence[str]  # each way for it to go on
    ends: Sequence[str] = ("",)  # what may follow any of them


def choice(instructions: str, options: Mapping[str, str]) -> Question:
    """An option's description may be empty."""
    return _among(instructions or _ANY_OPTION, list(options.items()))


def score(instructions: str, levels: Sequence[str]) -> Question:
    question = _among(instructions or _ANY_OPTION, [(level, "") for level in levels])
    return question._replace(opening=_LEVEL_OPENING)


def noul(instructions: str, true: str = "", false: str = "") -> Question:
    """Its answers are yes and no, in that order."""
    lines = [f"{instructions or 'Which fits the text?'} Answer yes or no."]
    lines += [f"{word}: {meaning}" for word, meaning in (("Yes", true), ("No", false)) if meaning]
    return Question("\n".join(lines), "Answer:", (" Yes", " No"))


def _among(instructions: str, options: Sequence[tuple[str, str]]) -> Question:
    if any(meaning or "," in name for name, meaning in options):
        listed = "".join(f"\n- {name}: {meaning}" if meaning else f"\n- {name}" for name, meaning in options)
    else:
        listed = " " + ", ".join(name for name, _ in options)
    names = [name for name, _ in options]
    return Question(f"{instructions}\nOptions:{listed}", _OPTION_OPENING, names, _OPTION_ENDS)


@dataclass(frozen=True)
class Decision:
    """Submit the requests, and hand their replies to `probabilities`."""

    requests: Sequence[Request]  # none if there is only one answer
    places: Sequence[Sequence[int]]  # for each answer, which of the scores stand for it

    def probabilities(self, replies: Sequence[Reply]) -> list[float]:
        """In the answers' order. They add up to 1."""
        if not self.requests:
            return [1.0]
        logprobs = scores(replies)
        best = max(logprobs)
        weights = [math.fsum(math.exp(logprobs[at] - best) for at in own) for own in self.places]
        total = math.fsum(weights)
        return [weight / total for weight in weights]


class Decider:
    """For the questions about one state. Each is answered as if it were the only one."""

    def __init__(self, builder: RequestBuilder, state: str, images: Sequence[MediaPart] = ()) -> None:
        self._builder = replace(builder, vision=builder.vision and builder.vision.remembering())
        self._images = images
        self._state = f'Text: "{state}"\n\n' if state or not images else ""
        self._family = object()  # so that they share the state even when the cache is off
        self._encode(noul(""), "state")  # or a question gets the blame for its length

    def decision(self, question: Question, param: str) -> Decision:
        stop_if_abandoned()
        prompt = self._encode(question, param)
        starts = telling_starts([self._spellings(answer, question.ends) for answer in question.answers])
        scored = {start: place for place, start in enumerate(sorted(set().union(*starts)))}
        places = [sorted(scored[start] for start in own) for own in starts]
        if len(starts) == 1:
            return Decision((), places)
        if len(prompt.prompt) + max(map(len, scored)) >= self._builder.context:
            reason = f"with the state and its options it passes the context of {self._builder.context} tokens"
            raise RequestError(f"{param}: {reason}", param=param, code="context_length_exceeded")
        requests = scoring(prompt, list(map(list, scored)))
        return Decision([replace(request, family=self._family) for request in requests], places)

    def _spellings(self, answer: str, ends: Sequence[str]) -> list[Tokens]:
        tokenizer = self._builder.tokenizer
        return [
            tuple(tokenizer.encode_exactly(text) or tokenizer.encode_verbatim(tokenizer.quote(text)))
            for text in (answer + end for end in ends)
        ]

    def _encode(self, question: Question, param: str) -> Request:
        text = {"type": "text", "text": f"{self._state}Question: {question.text}"}
        messages = [
            {"role": "user", "content": [*self._images, text]},
            {"role": "assistant", "content": question.opening},
        ]
        try:
            return self._builder.read_chat(messages, {"reasoning_effort": "none"})
        except RequestError as error:
            if not (error.param or "messages").startswith("messages"):  # an image's
                raise
            raise RequestError(f"{param}: {error}", param=param, code=error.code) from None


def telling_starts(answers: Sequence[Sequence[Tokens]]) -> list[set[Tokens]]:
    """Each answer's spellings, cut after the first token that no other answer has there.

    The rest says nothing about the choice. It would only cost time, and count against a long answer.
    """
    ordered = sorted((tokens, owner) for owner, own in enumerate(answers) for tokens in own)
    starts: list[set[Tokens]] = [set() for _ in answers]
    for place, (tokens, owner) in enumerate(ordered):
        # In sorted order, what shares most with it is the nearest on either side.
        sides = (reversed(ordered[:place]), ordered[place + 1 :])
        rivals = [next((other for other, its in side if its != owner), ()) for side in sides]
        shared = max(common_length(array("i", tokens), array("i", rival)) for rival in rivals)
        starts[owner].add(tokens[: shared + 1])
    return starts
