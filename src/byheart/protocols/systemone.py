"""The wire format of /v1/systemone, which is TypeSafe's API with llama-server's images."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, JsonValue

from byheart.chat.decisions import Decider, Question, choice, noul, score
from byheart.chat.reply import Reply
from byheart.errors import RequestError
from byheart.media.parts import MediaPart, media_part
from byheart.media.vision import MAX_PICTURES
from byheart.protocols.body import Body, Json, read_as
from byheart.protocols.exchange import Exchange, TenantModel
from byheart.protocols.unread_fields import PROMPT_FIELDS, refuse_fields, unsupported

DEFAULT_MODEL = "jev-latest"  # what TypeSafe's clients ask for unless they are told otherwise

MAX_QUESTIONS = 256
MAX_OPTIONS = 255
MAX_LEVELS = 10
MAX_ANSWERS = 1024  # possible ones, of all questions

_Urls = Annotated[list[str], Field(max_length=MAX_PICTURES, fail_fast=True)]


class _Asset(BaseModel):
    data_base64: str


class _Fields(BaseModel):
    state: Any = None
    questions: dict[str, Any] = Field(min_length=1, max_length=MAX_QUESTIONS)
    files: _Urls | None = None
    images: _Urls | None = None
    assets: Annotated[dict[str, _Asset], Field(max_length=MAX_PICTURES)] | None = None
    store: bool | None = None


class _Question(BaseModel):
    type: Literal["choice", "score", "noul"]
    instructions: JsonValue = None


class _Choice(BaseModel):
    criteria: dict[str, JsonValue] = Field(min_length=1, max_length=MAX_OPTIONS)


class _Score(BaseModel):
    criteria: list[JsonValue] = Field(min_length=2, max_length=MAX_LEVELS)


class _Outcomes(BaseModel, extra="forbid"):
    true: JsonValue = None
    false: JsonValue = None


class _Noul(BaseModel):
    criteria: _Outcomes | None = None


class SystemOneExchange(Exchange):
    def __init__(self, model: TenantModel, body: Body) -> None:
        refuse_fields(body, {**PROMPT_FIELDS, "stream": (False,)}, reads=_Fields.model_fields)
        fields = read_as(_Fields, body)
        self._runtime, self._given = model.runtime, fields.questions
        images = list(_listed_images(fields))
        state = _without_images(fields.state, images)
        # An asset's name stands wherever the sender put the picture.
        self._assets = {name: f"[image {n}]" for n, name in enumerate(fields.assets or (), 1) if name}
        if images and model.requests.vision is None:
            reason = "this model cannot read images; a vision model needs its projector (--mmproj FILE)"
            raise RequestError(reason, param=images[0].origin, code="not_implemented")
        if not isinstance(state, str | dict | list) and not (state is None and images):
            raise RequestError("state must be a string, an object or an array", param="state")

        questions = {id: self._question(given, _param(id)) for id, given in fields.questions.items()}
        if (count := sum(len(each.answers) for each in questions.values())) > MAX_ANSWERS:
            reason = f"the questions have {count:,} possible answers, and the limit is {MAX_ANSWERS:,}"
            raise RequestError(reason, param="questions")
        decider = Decider(model.requests, self._text(state), images)
        self._decisions = {id: decider.decision(question, _param(id)) for id, question in questions.items()}
        self.requests = [
            replace(request, store=fields.store is not False)
            for decision in self._decisions.values()
            for request in decision.requests
        ]

    def whole(self, replies: Sequence[Reply]) -> Json:
        answers, tokens, cached, rest = {}, 0, 0, iter(replies)
        for id, decision in self._decisions.items():
            own = list(islice(rest, len(decision.requests)))
            answers[id] = _answer(self._given[id], decision.probabilities(own))
            if own:
                tokens += (length := len(decision.requests[0].prompt))
                cached += min(length, *(reply.cached_tokens for reply in own))
        return {
            "model": self._runtime.name,
            "system_fingerprint": self._runtime.fingerprint,
            "answers": answers,
            "usage": {
                "input_tokens": tokens,
                "output_tokens": 0,
                "input_tokens_details": {"cached_tokens": cached},
            },
        }

    def _question(self, given: object, param: str) -> Question:
        if not isinstance(given, dict):
            raise RequestError(f"{param} must be an object with a type", param=param)
        question, text = read_as(_Question, given, name=param), self._text
        instructions = text(question.instructions)
        if question.type == "choice":
            options = read_as(_Choice, given, name=param).criteria
            if not all(map(str.strip, options)):
                raise RequestError(f"{param}.criteria has an option with no name", param=f"{param}.criteria")
            return choice(instructions, {name: text(meaning) for name, meaning in options.items()})
        if question.type == "score":
            levels = read_as(_Score, given, name=param).criteria
            if not all(isinstance(level, str | dict | list) for level in levels):
                reason = "each level's description must be a string, an object or an array"
                raise RequestError(f"{param}.criteria: {reason}", param=f"{param}.criteria")
            return score(instructions, list(map(text, levels)))
        outcomes = read_as(_Noul, given, name=param).criteria or _Outcomes()
        true, false = text(outcomes.true), text(outcomes.false)
        if not (instructions or true or false):
            raise RequestError(f"{param} needs instructions or criteria", param=f"{param}.instructions")
        return noul(instructions, true, false)

    def _text(self, value: object) -> str:
        if value is None:
            return ""
        text = value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if not self._assets:
            return text
        names = "|".join(map(re.escape, sorted(self._assets, key=len, reverse=True)))
        return re.sub(names, lambda name: self._assets[name[0]], text)


def _param(id: str) -> str:
    return f"questions.{id}" if re.fullmatch(r"[\w-]{1,40}", id) else f"questions[{id[:40]!r}]"


def _listed_images(fields: _Fields) -> Iterator[MediaPart]:
    for asset in (fields.assets or {}).values():
        yield _image(f"data:image/*;base64,{asset.data_base64}", "assets")
    for name, urls in (("files", fields.files), ("images", fields.images)):
        for index, url in enumerate(urls or ()):
            yield _image(url, f"{name}[{index}]")


def _without_images(state: object, found: list[MediaPart]) -> object:
    """A state may be a chat, whose images are then moved to `found`."""

    def is_kept(part: object) -> bool:
        match part:
            case {"type": "image_url"}:
                try:
                    image = media_part(part)
                except ValueError as error:
                    raise RequestError(f"state: {error}", param="state") from None
                assert image is not None
                found.append(_image(image.url, "state", image.detail))
                return False
            case {"type": "input_audio"}:
                raise unsupported("state", "audio")
        return True

    def without(message: object) -> object:
        match message:
            case {"content": list(parts)} if isinstance(message, dict):
                return {**message, "content": list(filter(is_kept, parts))}
        return message

    match state:
        case {"messages": list(messages)} if isinstance(state, dict):
            return {**state, "messages": list(map(without, messages))}
        case list():
            return list(map(without, state))
    return state


def _image(url: str, param: str, detail: str | None = None) -> MediaPart:
    if not url.startswith(("data:image/", "data:;")):
        raise RequestError(
            f"{param} must be the data URL of an image: data:image/...;base64,...", param=param
        )
    return MediaPart("image", url, detail, param)


def _answer(question: Json, shares: list[float]) -> Json:
    if question["type"] == "noul":
        return {"type": "noul", "noul": shares[0]}
    count, best, criteria = len(shares), shares.index(max(shares)), question["criteria"]
    if question["type"] == "choice":
        return {
            "type": "choice",
            "choice": list(criteria)[best],
            "probabilities": dict(zip(criteria, shares, strict=True)),
            "confidence": max(0.0, (count * shares[best] - 1) / (count - 1)) if count > 1 else 1.0,
        }
    # The mean distance from the likeliest level, against that of equal levels from their middle.
    spread = sum(share * abs(level - best) for level, share in enumerate(shares))
    even = sum(abs(level - (count - 1) / 2) for level in range(count)) / count
    return {
        "type": "score",
        "score": sum(level * share for level, share in enumerate(shares)),
        "legend": {str(level): meaning for level, meaning in enumerate(criteria)},
        "probabilities": {str(level): share for level, share in enumerate(shares)},
        "confidence": max(0.0, 1 - spread / even),
    }
