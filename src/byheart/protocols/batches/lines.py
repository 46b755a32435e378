"""OpenAI's batch format: JSON Lines, with a request or a result on each line."""

import codecs
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from pydantic_core import from_json

from byheart.protocols.batches.endpoints import ENDPOINTS
from byheart.protocols.body import Json
from byheart.runtime.language import Runtime
from byheart.store.protocol import digest

MAX_ID_LENGTH = 512


@dataclass(frozen=True)
class RequestLine:
    number: int  # as an editor counts, from 1
    custom_id: str
    url: str
    body: Json


@dataclass(frozen=True)
class LineError:
    """Why a line is no request."""

    number: int | None  # None: the whole file is at fault
    code: str
    message: str
    param: str | None = None
    custom_id: str | None = None

    @property
    def explanation(self) -> str:
        return f"line {self.number}: {self.message}" if self.number else self.message


def read_request_lines(file: BinaryIO, most_megabytes: int) -> Iterator[RequestLine | LineError]:
    """Skips blank lines. It reads bytes, so only a line feed ends a line, and U+2028 does not."""
    most = most_megabytes << 20
    for number in itertools.count(1):
        raw = file.readline(most + 1)
        if not raw:
            return
        if len(raw) > most:
            while raw and not raw.endswith(b"\n"):
                raw = file.readline(most)
            yield LineError(number, "line_too_long", f"it is longer than the limit of {most_megabytes} MiB")
        elif raw := raw.removeprefix(codecs.BOM_UTF8).strip():  # files that were joined have one each
            yield _parse(number, raw)


def _parse(number: int, raw: bytes) -> RequestLine | LineError:
    try:
        fields = from_json(raw.decode(), allow_inf_nan=False)
    except UnicodeDecodeError:
        return LineError(number, "invalid_json_line", "it is not UTF-8: save the file in that encoding")
    except ValueError as error:
        reason = str(error).replace("at line 1 column", "at column")
        return LineError(number, "invalid_json_line", f"each line must be one whole JSON object: {reason}")
    if not isinstance(fields, dict):
        return LineError(number, "invalid_json_line", "it must be a JSON object")
    return line_of(number, fields)


def line_of(number: int, fields: Json) -> RequestLine | LineError:
    custom_id, url, body = fields.get("custom_id"), fields.get("url"), fields.get("body")
    if not isinstance(custom_id, str) or not 0 < len(custom_id) <= MAX_ID_LENGTH:
        message = f"custom_id must be a string of 1 to {MAX_ID_LENGTH} characters"
        return LineError(number, "invalid_custom_id", message, "custom_id")
    if str(fields.get("method", "POST")).upper() != "POST":
        return LineError(number, "invalid_method", "method must be POST", "method", custom_id)
    if url not in ENDPOINTS:
        return LineError(
            number, "invalid_url", f"url must be one of {', '.join(ENDPOINTS)}", "url", custom_id
        )
    if not isinstance(body, dict):
        return LineError(number, "invalid_request", "body must be a JSON object", "body", custom_id)
    return RequestLine(number, custom_id, url, body)


def response_line(batch: str, custom_id: str, status: int, body: Json) -> Json:
    """The result of a request that ran, whatever its status. Its ids follow from `batch` and `custom_id`."""
    id = _id(batch, custom_id)
    response = {"status_code": status, "request_id": f"req_{id}", "body": body}
    return {"id": f"batch_req_{id}", "custom_id": custom_id, "response": response, "error": None}


def error_line(batch: str, custom_id: str | None, code: str, message: str) -> Json:
    error = {"code": code, "message": message}
    id = _id(batch, custom_id or message)
    return {"id": f"batch_req_{id}", "custom_id": custom_id, "response": None, "error": error}


def row_completion(runtime: Runtime, text: str, truncated: bool, read: int, written: int) -> Json:
    """The answer to a table's row as a chat completion, which `row_line` gives its id."""
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text, "refusal": None},
        "logprobs": None,
        "finish_reason": "length" if truncated else "stop",
    }
    return {
        "created": 0,
        "model": runtime.name,
        "system_fingerprint": runtime.fingerprint,
        "object": "chat.completion",
        "choices": [choice],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }


def row_line(number: int, custom_id: str, completion: Json, error: str | None, **columns: object) -> Json:
    custom_id = custom_id or f"row-{number}"
    if error is not None:
        return error_line(str(number), custom_id, "row_failed", error)
    body = {"id": f"chatcmpl-{_id(str(number), custom_id)}", **completion}
    return response_line(str(number), custom_id, 200, body) | columns


def make_reproducible(result: Json) -> Json:
    """Takes out, in place, what differs between two runs: the time, random ids, and what the caches held.

    The other ids are made from the result's own, which is not random.
    """
    body: Json = result["response"]["body"]
    mark = result["id"].removeprefix("batch_req_")
    if "id" in body:
        body["id"] = body["id"][: -len(mark)] + mark
    for name in body.keys() & {"created", "created_at"}:
        body[name] = 0
    messages = [choice.get("message", {}) for choice in body.get("choices", ())]
    for index, call in enumerate(call for message in messages for call in message.get("tool_calls", ())):
        call["id"] = _call_id(mark, index)
    for index, item in enumerate(body.get("output", ())):
        item["id"] = f"{item['id'].partition('_')[0]}_{mark}{index:02}"
        if "call_id" in item:
            item["call_id"] = _call_id(mark, index)
    if usage := body.get("usage"):
        usage.pop("prompt_tokens_details", None)
        if details := usage.get("completion_tokens_details"):
            usage["completion_tokens_details"] = {"reasoning_tokens": details["reasoning_tokens"]}
        if details := usage.get("input_tokens_details"):  # the specification requires it
            usage["input_tokens_details"] = dict.fromkeys(details, 0)
    return result


def _call_id(mark: str, index: int) -> str:
    return f"call_{mark[:22]}{index:02}"


def encode_line(result: Json) -> bytes:
    # ASCII only, as `str.splitlines` and its kin end a line at U+2028.
    return json.dumps(result, separators=(",", ":")).encode() + b"\n"


def _id(batch: str, name: str) -> str:
    return digest(batch, name).hex()[:32]
