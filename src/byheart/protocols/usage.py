"""The `usage` of a reply: what was read and written, and what of it took no work."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from byheart.chat.reply import Reply


def usage(choices: Sequence[Reply]) -> dict[str, Any]:
    # The prompt counts once, as the choice that read it for all of them found it.
    reader = min(choices, key=lambda reply: (reply.cached_tokens, -reply.disk_tokens))
    completion_tokens = sum(reply.completion_tokens for reply in choices)
    drafts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for reply in choices:
        for source, drafted in reply.drafts.items():
            drafts[source].update(drafted._asdict())
    prediction = drafts.get("prediction", Counter())
    return {
        "prompt_tokens": reader.prompt_tokens,
        "completion_tokens": completion_tokens,
        "total_tokens": reader.prompt_tokens + completion_tokens,
        "prompt_tokens_details": prompt_tokens_details(reader),
        "completion_tokens_details": {
            "reasoning_tokens": sum(reply.reasoning_tokens for reply in choices),
            "accepted_prediction_tokens": prediction["accepted"],
            "rejected_prediction_tokens": prediction["rejected"],
            "drafts": drafts,
        },
    }


def prompt_tokens_details(reply: Reply) -> dict[str, int]:
    return {
        "cached_tokens": reply.cached_tokens,
        "ram_tokens": reply.ram_tokens,
        "disk_tokens": reply.disk_tokens,
        "memo_tokens": reply.memo_tokens,
    }
