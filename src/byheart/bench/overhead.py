"""Python's share of a step, while the whole engine writes an answer with its cache and drafts on."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from byheart.bench.receipt import PythonShare
from byheart.bench.workloads import make_cases
from byheart.chat.stream import Stream
from byheart.config.settings import Settings
from byheart.decoding.request import Request
from byheart.decoding.sampling import Sampling
from byheart.runtime.language import Runtime

_TOKENS = 48

_Span = tuple[float, float]


def measure_python(model: str, settings: Settings, turn: int) -> PythonShare:
    """Python's is all the time from the second step on that is not in `forward` or `sample`."""
    forwards: list[_Span] = []
    samples: list[_Span] = []
    with closing(Runtime(model, settings)) as runtime:
        backend, tokenizer = runtime.backend, runtime.tokenizer
        endless = Sampling(temperature=0, logit_bias=dict.fromkeys(tokenizer.end_tokens, -100))
        (case,) = make_cases("fresh", 1, seed=turn)
        request = Request(tokenizer.encode(case.user), _TOKENS, endless)
        for name, spans in (("forward", forwards), ("sample", samples)):
            setattr(backend, name, _recorded(getattr(backend, name), spans))
        Stream(runtime.answerer, tokenizer, request).reply()
    start = forwards[1][0]  # the first step reads the prompt
    spans = [span for span in forwards + samples if span[0] >= start]
    return PythonShare(
        turn=turn,
        steps=len(forwards) - 1,
        seconds=round(max(end for _, end in spans) - start, 6),
        core_seconds=round(sum(end - begin for begin, end in spans), 6),
    )


def _recorded(function: Callable[[Any], Any], spans: list[_Span]) -> Callable[[Any], Any]:
    def wrapper(argument: Any) -> Any:
        start = time.perf_counter()
        result = function(argument)
        spans.append((start, time.perf_counter()))
        return result

    return wrapper
