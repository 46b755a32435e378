"""What all of Ollama's replies share: the model's name, durations, and the shape of an error."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from byheart.protocols.body import Json


@dataclass
class Heading:
    """Its times are those of `time.perf_counter`."""

    model: str  # as the client spells it
    arrived_at: float
    first_token_at: Callable[[], float | None]
    loaded_at: float = 0

    def note_loaded(self) -> None:
        self.loaded_at = time.perf_counter()

    def fields(self) -> Json:
        return {"model": self.model, "created_at": timestamp(time.time())}

    def durations(self) -> Json:
        return {
            "total_duration": _nanoseconds(self.arrived_at, time.perf_counter()),
            "load_duration": _nanoseconds(self.arrived_at, self.loaded_at),
        }

    def answer_durations(self) -> Json:
        now = time.perf_counter()
        first_token_at = self.first_token_at() or now
        return self.durations() | {
            "prompt_eval_duration": _nanoseconds(self.loaded_at, first_token_at),
            "eval_duration": _nanoseconds(first_token_at, now),
        }


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def ollama_error(status: int, body: Json) -> Json:
    """From OpenAI's shape."""
    return {"error": body["error"]["message"]}


def _nanoseconds(start: float, end: float) -> int:
    return max(1, round((end - start) * 1e9))  # clients divide by it
