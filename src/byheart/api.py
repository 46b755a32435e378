"""The Python API. `byheart.__all__` lists what is public."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack, overload

from byheart.chat.formats import PLAIN_TEXT, Syntax
from byheart.chat.options import ChatOptions, Defaults, Options
from byheart.chat.reply import Logprob, Reply, ToolCall
from byheart.chat.stream import Stream
from byheart.chat.warming import require_cache, warm_request
from byheart.config.settings import Settings
from byheart.decoding.request import Request
from byheart.jobs.executor import LocalExecutor
from byheart.jobs.keywords import Keywords, Rows, TaskOptions
from byheart.retrieval.passages import Citation
from byheart.runtime.language import Runtime
from byheart.tasks.asking import Answer, Source, ask_locally
from byheart.tasks.class_schemas import Quote
from byheart.tasks.definition import Assembly, Definition
from byheart.tasks.worker import Worker

if TYPE_CHECKING:
    from narwhals.typing import IntoDataFrameT, IntoLazyFrame

__all__ = ["Answer", "Citation", "Logprob", "Model", "Quote", "Reply", "Stream", "ToolCall", "load"]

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

    def ask(self, question: str, documents: Source | Sequence[Source], **options: Unpack[Options]) -> Answer:
        """Answer from the best passages of documents, as `byheart run --document` does.

        A document is the path of a file or a folder, or a dict such as `{"name": "notes", "text": "..."}`.
        """
        return ask_locally(self._runtime, self._requests, self._settings, question, documents, options)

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

    @overload
    def batch(
        self,
        rows: "IntoDataFrameT",
        prompt: str = ...,
        *,
        resume: str | None = ...,
        **options: Unpack[TaskOptions],
    ) -> "IntoDataFrameT": ...
    @overload
    def batch(
        self,
        rows: "IntoLazyFrame",
        prompt: str = ...,
        *,
        resume: str | None = ...,
        **options: Unpack[TaskOptions],
    ) -> Any: ...
    @overload
    def batch(
        self, rows: Rows, prompt: str = ..., *, resume: str | None = ..., **options: Unpack[TaskOptions]
    ) -> Iterator[dict[str, Any]]: ...
    def batch(
        self,
        rows: Any,
        prompt: str = "{record}",
        *,
        resume: str | None = None,
        **options: Unpack[TaskOptions],
    ) -> Any:
        """Add answers to rows, as `byheart batch` does. A DataFrame gives a new one; dicts or a path, dicts.

        With `resume`, a name for the job, finished rows are kept on disk and never done again.
        """
        from byheart.jobs.stream import PythonJob, as_table  # slow to import, and a chat does without it

        definition, settings, form = Keywords.read(prompt, options, self._settings)
        examples, wanted = options.get("examples"), [*definition.input_columns, *definition.answer_columns]

        def assemble(definition: Definition, columns: Sequence[str], table: str) -> Assembly:
            tables = [] if examples is None else [as_table("examples", examples, wanted, settings)]
            return definition.assemble_for(settings, columns, table, tables)

        load = partial(LocalExecutor, Worker(self._runtime, settings))
        return PythonJob(definition, settings, assemble, load, form, resume=resume).fill(rows)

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
