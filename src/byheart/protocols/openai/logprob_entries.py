"""Logprobs as OpenAI's chats and responses have them."""

from collections.abc import Sequence

from byheart.chat.reply import Logprob
from byheart.protocols.exchange import Json


def logprob_entries(tokens: Sequence[Logprob]) -> list[Json]:
    return [{**_entry(token), "top_logprobs": [_entry(rival) for rival in token.top]} for token in tokens]


def _entry(token: Logprob) -> Json:
    return {
        "token": token.token.decode(errors="replace"),
        "logprob": token.logprob,
        "bytes": list(token.token),
    }
