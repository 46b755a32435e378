"""Fill-in-the-middle: prompts that ask a code model for the text between a prefix and a suffix."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from byheart.chat.requests import RequestBuilder
from byheart.decoding.request import Request
from byheart.errors import RequestError
from byheart.models.tokenizers import Tokenizer

# As Qwen, StarCoder and Granite, DeepSeek, and Code Llama spell them. Some of Code Llama's files have
# them as control tokens, and others as ordinary words.
_PREFIX = ("<|fim_prefix|>", "<fim_prefix>", "<\uff5cfim▁begin\uff5c>", "▁<PRE>", "<PRE>")
_SUFFIX = ("<|fim_suffix|>", "<fim_suffix>", "<\uff5cfim▁hole\uff5c>", "▁<SUF>", "<SUF>")
_MIDDLE = ("<|fim_middle|>", "<fim_middle>", "<\uff5cfim▁end\uff5c>", "▁<MID>", "<MID>")
_REPOSITORY = ("<|repo_name|>", "<repo_name>", "<reponame>")
_FILE = ("<|file_sep|>", "<|file_separator|>", "<file_sep>", "<filename>")
_END = ("<|fim_pad|>", "<fim_pad>", "▁<EOT>", "<EOT>")


class ExtraFile(NamedTuple):
    name: str
    text: str


class Infill:
    """One model's way to ask. `param` names the request's field in errors."""

    def __init__(self, requests: RequestBuilder, param: str) -> None:
        self._requests = requests
        self._tokenizer = tokenizer = requests.tokenizer
        self._param = param
        self._prefix, self._suffix, self._middle, self._repository, self._file = (
            tokens_named(tokenizer, names)[:1] for names in (_PREFIX, _SUFFIX, _MIDDLE, _REPOSITORY, _FILE)
        )
        if not (self._prefix and self._suffix and self._middle):
            raise RequestError(
                "this model cannot fill in the middle: its vocabulary has no tokens such as <|fim_prefix|>",
                param=param,
                code="infill_not_supported",
            )
        # After any of these, the model has left the gap and gone on to another file.
        self._markers = tokens_named(tokenizer, _PREFIX + _SUFFIX + _MIDDLE + _REPOSITORY + _FILE + _END)

    def request(
        self, options: Request, prefix: str, suffix: str, others: Sequence[ExtraFile] = ()
    ) -> Request:
        """`options` with a prompt. Other files come first, so that they stay cached while the user types."""
        texts = [prefix, suffix, *(file.name + file.text for file in others)]
        self._requests.refuse_oversized("".join(texts), self._param)
        prompt = [
            *self._tokenizer.encode(""),  # BOS, if the model wants one
            *self._other_files(others),
            *self._prefix,
            *self._text(prefix),
            *self._suffix,
            *self._text(suffix, continues=True),
            *self._middle,
        ]
        return replace(options, prompt=prompt, stop_tokens=[*options.stop_tokens, *self._markers])

    def _other_files(self, files: Sequence[ExtraFile]) -> list[int]:
        if not files or not self._file:
            return self._text("".join(f"{file.text}\n\n" for file in files))
        tokens = [*self._repository, *self._text("project\n")] if self._repository else []
        for file in (*files, ExtraFile("current", "")):
            tokens += [*self._file, *self._text(f"{file.name}\n{file.text}")]
        return tokens

    def _text(self, text: str, *, continues: bool = False) -> list[int]:
        """Tokens that are only text. One that `continues` another gets no space from SentencePiece."""
        tokenizer = self._tokenizer
        encoded = tokenizer.encode_exactly(text) if continues and tokenizer.adds_space else None
        tokens = []
        for token in encoded or tokenizer.encode_verbatim(tokenizer.quote(text), param=self._param):
            if token in self._markers:  # quoting cannot hide a marker that is an ordinary word
                for character in tokenizer.token_bytes(token).decode():
                    tokens += self._text(character, continues=True)
            else:
                tokens.append(token)
        return tokens


def tokens_named(tokenizer: Tokenizer, names: Iterable[str]) -> list[int]:
    """The tokens of those names that are one token each."""
    return [tokens[0] for tokens in map(tokenizer.encode_verbatim, names) if len(tokens) == 1]
