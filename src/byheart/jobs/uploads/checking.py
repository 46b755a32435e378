"""Reads a batch's whole file before any of it runs, so that a mistake shows at once."""

from dataclasses import dataclass, field
from typing import BinaryIO

from byheart.errors import RequestError
from byheart.protocols.batches.endpoints import model_kind_for
from byheart.protocols.batches.lines import LineError, RequestLine, read_request_lines
from byheart.runtime.registry import ModelRegistry

MAX_REQUESTS = 50_000  # as at OpenAI
MAX_FAULTS = 100


@dataclass
class Findings:
    model: str | None = None
    lines: dict[str, int] = field(default_factory=dict)  # their numbers, by custom_id
    faults: list[LineError] = field(default_factory=list)


def check_requests(models: ModelRegistry, requests: BinaryIO, endpoint: str) -> Findings:
    """What is wrong inside a body is left to its route, and fails that request alone."""
    found = Findings()
    for count, line in enumerate(read_request_lines(requests, models.settings.max_body_mb), 1):
        if count > MAX_REQUESTS:
            message = f"the file has more than the limit of {MAX_REQUESTS:,} requests"
            found.faults.append(LineError(line.number, "too_many_tasks", message))
            break
        if fault := line if isinstance(line, LineError) else _add(found, models, line, endpoint):
            found.faults.append(fault)
            if len(found.faults) == MAX_FAULTS:
                break
    if not found.lines and not found.faults:
        found.faults.append(LineError(None, "empty_file", "the file has no requests"))
    return found


def _add(found: Findings, models: ModelRegistry, line: RequestLine, endpoint: str) -> LineError | None:
    if (first := found.lines.setdefault(line.custom_id, line.number)) != line.number:
        return LineError(
            line.number, "duplicate_custom_id", f"line {first} has the same custom_id", "custom_id"
        )
    if line.url != endpoint:
        return LineError(line.number, "url_mismatch", f"url must be the batch's endpoint, {endpoint}", "url")
    try:
        model = models.choose(line.body.get("model"), model_kind_for(endpoint)).info.name
    except RequestError as error:
        return LineError(line.number, error.code or "invalid_request", str(error), "body.model")
    found.model = found.model or model
    if model != found.model:
        message = f"a batch has one model, and the lines before this one ask for {found.model}"
        return LineError(line.number, "mismatched_model", message, "body.model")
    return None
