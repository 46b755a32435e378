"""Classification: the probability that the model answers with each label, and with nothing more."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

from pydantic import Field, TypeAdapter

from byheart.chat.messages import Message
from byheart.chat.reply import Reply
from byheart.chat.requests import RequestBuilder
from byheart.chat.validation import validate
from byheart.decoding.request import Request
from byheart.decoding.sampling import Sampling
from byheart.errors import RequestError

MAX_LABELS = 256
MAX_LABEL_LENGTH = 200


class _Wording(NamedTuple):
    task: str
    # The answer is begun for the model. Left to start it, a small one capitalises the label or chats first,
    # and the labels are then ranked by what little probability is left to them.
    opening: str
    answer: str


_WORDINGS = {
    "text": _Wording(
        "Classify the text into one of these categories: {}.", 'The text belongs to the category "', '{}".'
    ),
    # Told to classify an image, SmolVLM repeats the first label.
    "image": _Wording(
        "Which of these best describes the image: {}?", "The one that best describes it is", " {}."
    ),
}

_Label = Annotated[str, Field(min_length=1, max_length=MAX_LABEL_LENGTH)]
_LABELS = TypeAdapter[list[str]](
    Annotated[list[_Label], Field(min_length=2, max_length=MAX_LABELS, fail_fast=True)]
)


@dataclass(frozen=True)
class Classification:
    probabilities: Mapping[str, float]  # in the labels' order; they add up to 1
    prompt_tokens: int  # the prompt once, and every label
    cached_tokens: int

    @property
    def label(self) -> str:
        """The likeliest, or of equals the first."""
        return max(self.probabilities, key=self.probabilities.__getitem__)


class Classifier:
    """Submit a text's `requests` together, and hand their replies to `classification`."""

    def __init__(
        self,
        builder: RequestBuilder,
        labels: object,
        instructions: str | None = None,
        subject: str = "text",
        among: Sequence[int] = (),
    ) -> None:
        """The model is told of all the labels. With `among`, only those at these places are scored."""
        self.labels = validate(_LABELS, labels, name="labels")
        ((label, count),) = Counter(self.labels).most_common(1)
        if count > 1:
            raise RequestError(f"labels has {label!r} more than once", param="labels")
        self._builder = builder
        self._wording = _WORDINGS[subject]
        task = self._wording.task.format(", ".join(self.labels))
        # All of it comes before the text, so it is computed once for all texts.
        self._task = f"{instructions}\n\n{task}" if instructions else task
        self.labels = [self.labels[index] for index in among] or self.labels
        # Without its end, "bill" could never be less likely than "billing".
        end = self._end_of_turn()
        self._answers = [self._encode_answer(label) + end for label in self.labels]
        self._encode([self._task], "instructions" if instructions else "labels")  # or a text gets the blame

    def requests(
        self,
        text: str,
        param: str = "input",
        media: Sequence[Message] = (),
        examples: Sequence[tuple[str, str]] = (),
    ) -> list[Request]:
        """One, for all the labels. `param` names the text in errors, and `media` come before it all.

        `examples` are texts with their labels, which are shown as earlier turns.
        """
        turns: list[str] = []
        for shown, label in examples:
            turns += [f'Text: "{shown}"', self._wording.opening + self._wording.answer.format(label)]
        turns += [f'Text: "{text}"', self._wording.opening]
        first = self._task if media and not text.strip() else f"{self._task}\n\n{turns[0]}"
        prompt = self._encode([[*media, {"type": "text", "text": first}], *turns[1:]], param)
        return scoring(prompt, self._answers)

    def classification(self, replies: Sequence[Reply]) -> Classification:
        logprobs = scores(replies)
        best = max(logprobs)
        weights = [math.exp(logprob - best) for logprob in logprobs]
        total = math.fsum(weights)
        return Classification(
            {label: weight / total for label, weight in zip(self.labels, weights, strict=True)},
            sum(reply.prompt_tokens for reply in replies),
            sum(reply.cached_tokens for reply in replies),
        )

    def _encode_answer(self, label: str) -> list[int]:
        tokenizer, text = self._builder.tokenizer, self._wording.answer.format(label)
        return tokenizer.encode_exactly(text) or tokenizer.encode_verbatim(tokenizer.quote(text))

    def _end_of_turn(self) -> list[int]:
        """A model has several end tokens, and only its template knows which one closes a turn."""
        chat = self._encode(["Hi", "Hello", "Bye"], "model").prompt
        return [token for token in chat if token in self._builder.tokenizer.end_tokens][-1:]

    def _encode(self, turns: Sequence[object], param: str) -> Request:
        """The user and the assistant take turns. A last turn of the assistant's is left open."""
        roles = ("user", "assistant")
        messages = [{"role": roles[index % 2], "content": turn} for index, turn in enumerate(turns)]
        try:
            return self._builder.read_chat(messages, {"reasoning_effort": "none"})
        except RequestError as error:  # it blames `messages`, which the caller never gave
            raise RequestError(f"{param}: {error}", param=param, code=error.code) from None


def scoring(prompt: Request, answers: Sequence[list[int]]) -> list[Request]:
    """A request whose reply has the logprobs of each answer's tokens."""
    sampling = Sampling(temperature=0)  # nothing is drawn, so the memo may keep it
    return [
        replace(prompt, endings=answers, max_tokens=0, top_logprobs=0, sampling=sampling, family=object())
    ]


def scores(replies: Sequence[Reply]) -> list[float]:
    """The log-probability of each answer, from the replies to `scoring`."""
    answers = (delta.logprobs for reply in replies for delta in reply.deltas if delta.logprobs)
    return [math.fsum(token.logprob for token in answer) for answer in answers]
