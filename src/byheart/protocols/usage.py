"""The `usage` of a reply: what was read and written, and what of it took no work."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from byheart.chat.reply import Reply


def usage(choices: Sequence[Reply], prompts: int = 1) -> dict[str, Any]:
    """Each prompt has as many choices. It counts once, as the choice that read it for the others found it."""
    each = len(choices) // prompts
    readers = [
        min(choices[start : start + each], key=lambda reply: (reply.cached_tokens, -reply.disk_tokens))
        for start in range(0, len(choices), each)
    ]
    prompt_tokens = sum(reader.prompt_tokens for reader in readers)
    completion_tokens = sum(reply.completion_tokens for reply in choices)
    drafts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for reply in choices:
        for source, drafted in reply.drafts.items():
            drafts[source].update(drafted._asdict())
    prediction = drafts.get("prediction", Counter())
    return {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": completion_tokens,
        "total_tokens": prompt_tokens + completion_tokens,
        "prompt_tokens_details": prompt_tokens_details(*readers),
        "completion_tokens_details": {
            "reasoning_tokens": sum(reply.reasoning_tokens for reply in choices),
            "accepted_prediction_tokens": prediction["accepted"],
            "rejected_prediction_tokens": prediction["rejected"],
            "drafts": drafts,
        },
    }


def prompt_tokens_details(*replies: Reply) -> dict[str, int]:
    counts = ("cached_tokens", "ram_tokens", "disk_tokens", "memo_tokens")
    return {count: sum(getattr(reply, count) for reply in replies) for count in counts}
