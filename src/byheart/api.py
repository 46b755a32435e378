"""The Python API. `byheart.__all__` lists what is public."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, Unpack

from byheart.chat.formats import PLAIN_TEXT, Syntax
from byheart.chat.options import ChatOptions, Defaults, Options
from byheart.chat.reply import Logprob, Reply, ToolCall
from byheart.chat.stream import Stream
from byheart.chat.warming import require_cache, warm_request
from byheart.config.settings import Settings
from byheart.decoding.request import Request
from byheart.jobs.stream import as_row, fill_rows
from byheart.runtime.language import Runtime
from byheart.tables.table import table_of
from byheart.tasks.definition import Assembly, Definition
from byheart.tasks.images import ImageColumns
from byheart.tasks.worker import Worker

__all__ = ["Logprob", "Model", "Reply", "Stream", "ToolCall", "load"]

Messages = str | Sequence[Mapping[str, Any]]
Prompt = str | list[int] | tuple[int, ...]


def load(model: str | os.PathLike[str], **settings: Any) -> "Model":
    """Load a model, downloading it first if need be.

    `model` is a catalog name, `owner/repo[:quant]` on Hugging Face, a GGUF file or a safetensors
    folder. Settings such as `threads`, `ctx_size` and `kv_type` override the BYHEART_* variables.
    """
    return Model(os.fspath(model), Settings.load(settings))


class Model:
    """A loaded model, from `load`. Threads may share it: their requests run in one batch."""

    def __init__(self, model: str, settings: Settings) -> None:
        Defaults.from_settings(settings)  # checks them first, as a typo should not wait for a download
        self._runtime = Runtime(model, settings)
        self._settings = settings
        self._requests = self._runtime.request_builder(settings)

    @property
    def name(self) -> str:
        return self._runtime.name

    @property
    def context(self) -> int:
        """The most tokens that a prompt and its answer can have together."""
        return self._runtime.context

    @property
    def fingerprint(self) -> str:
        """Under one fingerprint of the native backend, a greedy or seeded request gets one answer."""
        return self._runtime.fingerprint

    @property
    def can_chat(self) -> bool:
        """False for a base model, which has no chat template and can only `complete`."""
        return self._runtime.template.available

    def chat(self, messages: Messages, **options: Unpack[ChatOptions]) -> Reply:
        """Answer messages in OpenAI's form. A string is one message from the user."""
        with self.stream_chat(messages, **options) as stream:
            return stream.reply()

    def complete(self, prompt: Prompt, **options: Unpack[Options]) -> Reply:
        """Continue a text or token ids, with no chat template."""
        with self.stream_complete(prompt, **options) as stream:
            return stream.reply()

    def stream_chat(self, messages: Messages, **options: Unpack[ChatOptions]) -> Stream:
        """Like `chat`, but yields the text as it is written."""
        return self._start(*self._requests.chat(_as_messages(messages), options))

    def stream_complete(self, prompt: Prompt, **options: Unpack[Options]) -> Stream:
        """Like `complete`, but yields the text as it is written."""
        return self._start(self._requests.completion(prompt, options))

    def warm(
        self, messages: Messages | None = None, *, prompt: Prompt | None = None, pin: bool = False
    ) -> int:
        """Read what later chats, or with `prompt` later completions, will start with, and count its tokens.

        Returns once they are on disk. With `pin`, they are never evicted from there.
        """
        require_cache(self._settings)
        request = warm_request(self._requests, messages=_as_messages(messages), prompt=prompt, pin=pin)
        with self._start(request) as stream:
            return stream.reply().prompt_tokens

    def batch(
        self,
        rows: Iterable[Mapping[str, Any]],
        prompt: str = "{record}",
        *,
        system: str | None = None,
        schema: Mapping[str, Any] | None = None,
        fields: str | Sequence[str] | None = None,
        labels: str | Sequence[str] | Mapping[str, str | None] | None = None,
        multi_label: bool = False,
        images: str | Sequence[str] = (),
        probabilities: bool = False,
        examples: Iterable[Mapping[str, Any]] | None = None,
        expect: str | Sequence[str] = (),
        method: str | None = None,
        long: Literal["passages"] | None = None,
        agree: float | None = None,
        resume: str | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        seed: int | None = None,
        best_of: int | None = None,
    ) -> Iterator[dict[str, Any]]:
        """Yield the rows in their order with answers added, as `byheart batch` writes them.

        With `resume`, a name for the job, finished rows are kept on disk and never done again. `images` names
        columns that hold the paths, URLs or bytes of images. `labels` may map each to its description.
        """
        settings = self._settings if system is None else self._settings.model_copy(update={"system": system})
        options = {"max_tokens": max_tokens, "temperature": temperature, "seed": seed, "best_of": best_of}
        image_columns = tuple([images] if isinstance(images, str) else images)
        described = labels if isinstance(labels, Mapping) else {}
        definition = Definition(
            prompt=prompt,
            schema=schema,
            fields=fields,
            labels=list(labels) if isinstance(labels, Mapping) else labels,
            descriptions={label: text for label, text in described.items() if text is not None},
            multi_label=multi_label,
            images=ImageColumns(image_columns, Path.cwd()) if image_columns else None,
            probabilities=probabilities,
            expect=[expect] if isinstance(expect, str) else expect,
            method=method,
            long=long,
            options=options,
        )
        definition.check(settings)

        def task_for(columns: list[str]) -> Assembly:
            tables = [] if examples is None else [table_of("examples", map(as_row, examples))]
            return definition.assemble_for(settings, columns, "the first row", tables)

        return fill_rows(Worker(self._runtime, settings), rows, task_for, agree, resume)

    def close(self) -> None:
        """Stop the engine and save the cache; running requests fail. The memory goes with the model."""
        self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self, request: Request, syntax: Syntax = PLAIN_TEXT) -> Stream:
        return Stream(self._runtime.answerer, self._runtime.tokenizer, request, syntax)


def _as_messages(messages: Messages | None) -> object:
    return [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
