"""Recall of eight facts that are spread through a long context."""

from collections.abc import Callable
from contextlib import closing
from random import Random

from byheart.bench import documents
from byheart.bench.receipt import Recall
from byheart.chat.stream import Stream
from byheart.config.settings import Settings
from byheart.decoding.request import Request
from byheart.decoding.sampling import Sampling
from byheart.runtime.language import Runtime

KV_TYPES = ("f16", "q8_0", "q4_0")

_NEEDLES = 8
_ANSWER_TOKENS = 8
_QUESTION_TOKENS = 40  # room for a question and its answer


def measure_recall(model: str, settings: Settings, kv_type: str, context: int) -> Recall:
    """The model continues each fact's sentence, so a base model can do it too."""
    chosen = {"kv_type": kv_type, "ctx_size": context, "cache": True}  # the haystack is read once
    with closing(Runtime(model, settings.model_copy(update=chosen))) as runtime:
        encode = runtime.tokenizer.encode
        text, codes = haystack(context - _QUESTION_TOKENS, lambda text: len(encode(text)))
        found = []
        for town, code in codes.items():
            prompt = encode(f"{text}\n\nAs stated above, the door code in {town} is")
            request = Request(prompt, _ANSWER_TOKENS, Sampling(temperature=0), store=False)
            found.append(code in Stream(runtime.answerer, runtime.tokenizer, request).reply().text)
    return Recall(kv_type=kv_type, tokens=context, found=found)


def haystack(tokens: int, count: Callable[[str], int]) -> tuple[str, dict[str, str]]:
    """A text of at most `tokens`, and the towns' door codes that are in it, in their order there."""
    rng = Random(0)
    codes = {town: str(rng.randint(1000, 9999)) for town in rng.sample(documents.TOWNS, _NEEDLES)}
    needles = [f"The door code in {town} is {code}." for town, code in codes.items()]
    hay: list[str] = []

    def text() -> str:
        lines = hay.copy()
        for number, needle in reversed(list(enumerate(needles))):
            lines.insert(len(hay) * (2 * number + 1) // (2 * _NEEDLES), needle)
        return "\n".join(lines)

    # Lines counted apart are close to their sum, and counting the whole each time is quadratic.
    room = tokens - count(text())
    while room > 0:
        hay.append(f"Depot {rng.randint(1000, 9999)} {documents.routine(rng)}.")
        room -= count(hay[-1])
    while hay and count(text()) > tokens:
        hay.pop()
    return text(), codes
