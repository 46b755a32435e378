"""A chat's `documents`, which are answered from their passages, and the citations in its reply."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple

from byheart.chat.forms import Form
from byheart.chat.messages import Message
from byheart.chat.requests import Chat
from byheart.errors import ByheartError, ModelError, RequestError
from byheart.media.documents import Reading
from byheart.protocols.body import Json
from byheart.protocols.exchange import TenantModel
from byheart.tasks.asking import Asked, ask, places_of, read_listed, retriever_of, without_sampling

log = logging.getLogger(__name__)


class DocumentChat(NamedTuple):
    asked: Asked[Chat]
    fields: Json  # that the reply gains


def ask_documents(
    model: TenantModel,
    entries: object,
    reading: Reading,
    messages: Sequence[Message],
    options: Mapping[str, object],
    forms: Sequence[Form],
) -> DocumentChat:
    """The passages go before the user's last message, which is the question."""
    place = max((index for index, turn in enumerate(messages) if turn["role"] == "user"), default=-1)
    question = messages[place]["content"] if place >= 0 else None
    if not isinstance(question, str) or not question.strip():
        raise RequestError("documents need a question: the user's last message, as text", param="messages")
    options = without_sampling(options, model.settings)

    def chat(prompt: str) -> Chat:
        turns = [*messages[:place], {**messages[place], "content": prompt}, *messages[place + 1 :]]
        return model.requests.chat(turns, options, forms)

    places = places_of(entries, lambda entry, index: read_listed(entry, index, reading))
    try:
        retriever = retriever_of(model.runtime, model.settings.tenant, options)
    except ModelError as error:  # it may name the server's folders
        log.error("%s", error)
        raise ByheartError(
            "the --embedder or the --reranker could not be loaded; the log says why"
        ) from error
    # A tool may have what the documents lack.
    may_call = bool(options.get("tools")) and options.get("tool_choice") in (None, "auto")
    must_call = bool(options.get("tools")) and not may_call and options.get("tool_choice") != "none"
    fixed = [Form("json_object", None, "tool_choice")] if must_call else forms
    asked = ask(retriever, list(places), question, model.runtime.context, fixed, chat, always=may_call)
    citations = list(map(asdict, asked.citations(places)))
    return DocumentChat(asked, {"found": asked.found, "citations": citations})
