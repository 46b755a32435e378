"""The wire format of /v1/classify."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field

from byheart.chat.classify import Classifier
from byheart.chat.reply import Reply
from byheart.errors import RequestError
from byheart.protocols.body import Body, Json, read_as
from byheart.protocols.exchange import Exchange, TenantModel
from byheart.protocols.unread_fields import PROMPT_FIELDS, refuse_fields

MAX_PAIRS = 1024  # of a text and a label
MAX_EXAMPLES = 1000

# Nothing is sampled, so the other options of a chat would change nothing.
_UNSUPPORTED = {**PROMPT_FIELDS, "hypothesis_template": (), "logit_bias": ({},), "multi_label": (False,)}


class _Example(BaseModel):
    text: str
    label: str


class _ClassifyFields(BaseModel):
    input: Annotated[
        list[str],
        Field(min_length=1, fail_fast=True),
        BeforeValidator(lambda texts: [texts] if isinstance(texts, str) else texts),
    ]
    labels: object
    instructions: str | None = None
    examples: Annotated[list[_Example], Field(max_length=MAX_EXAMPLES, fail_fast=True)] | None = None
    store: bool | None = None


class ClassifyExchange(Exchange):
    def __init__(self, model: TenantModel, body: Body) -> None:
        refuse_fields(body, _UNSUPPORTED, reads=_ClassifyFields.model_fields)
        fields = read_as(_ClassifyFields, body)
        self._runtime = model.runtime
        self._classifier = classifier = Classifier(model.requests, fields.labels, fields.instructions)
        texts, labels = len(fields.input), len(classifier.labels)
        if texts * labels > MAX_PAIRS:
            raise RequestError(
                f"input has {texts} texts, but with {labels} labels the limit is {MAX_PAIRS // labels}",
                param="input",
            )
        examples = [(example.text, example.label) for example in fields.examples or ()]
        for index, (_, label) in enumerate(examples):
            if label not in classifier.labels:
                param = f"examples[{index}].label"
                raise RequestError(f"{param}: {label[:100]!r} is not among the labels", param=param)
        if examples:  # alone first, or a text gets the blame for their length
            classifier.requests("", "examples", examples=examples)
        self.requests = [
            replace(request, store=fields.store is not False)
            for index, text in enumerate(fields.input)
            for request in classifier.requests(text, f"input[{index}]", examples=examples)
        ]

    def whole(self, replies: Sequence[Reply]) -> Json:
        results = [self._classifier.classification([reply]) for reply in replies]
        tokens = sum(result.prompt_tokens for result in results)
        return {
            "object": "list",
            "model": self._runtime.name,
            "system_fingerprint": self._runtime.fingerprint,
            "data": [
                {"index": index, "label": result.label, "probabilities": result.probabilities}
                for index, result in enumerate(results)
            ],
            "usage": {
                "prompt_tokens": tokens,
                "total_tokens": tokens,
                "prompt_tokens_details": {"cached_tokens": sum(result.cached_tokens for result in results)},
            },
        }
