"""llama.cpp's tokenizer, behind the interface of byheart's own."""

import ctypes
import re
from functools import cached_property
from itertools import pairwise

from byheart.backends.llamacpp.library import llama
from byheart.backends.llamacpp.model import LlamaModel
from byheart.errors import ModelError
from byheart.models.tokenizers import Tokenizer
from byheart.models.tokenizers.markers import visible_markers
from byheart.models.tokenizers.quoting import Quoter

_SPACES = " \t\n\v\f\r"  # C's isspace
# llama.cpp matches some families' words by recursion, and a long enough one overflows the stack.
_LONGEST_WORD = 4096  # characters
_LONG_WORD = re.compile(rf"(?<![^ ])[^ ]{{{_LONGEST_WORD},}}|(?<!\s)\s{{{_LONGEST_WORD},}}")


class LlamaTokenizer(Tokenizer):
    def __init__(self, model: LlamaModel) -> None:
        self._model, vocab = model, model.vocab
        if llama.llama_vocab_type(vocab) == llama.LLAMA_VOCAB_TYPE_NONE:
            raise ModelError("the file holds no tokenizer")
        self._matches_words = llama.llama_vocab_type(vocab) == llama.LLAMA_VOCAB_TYPE_BPE
        self.size = model.vocabulary
        self._attributes = [llama.llama_vocab_get_attr(vocab, token) for token in range(self.size)]
        control = llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_UNKNOWN
        added = {
            token: self._name(token)
            for token, kind in enumerate(self._attributes)
            if kind & (control | llama.LLAMA_TOKEN_ATTR_USER_DEFINED)
        }
        visible = visible_markers(added.values())
        self._control_names = {
            token: name
            for token, name in added.items()
            if self._attributes[token] & control or name in visible
        }
        # llama.cpp finds these in any text, so a typed one is tokenised in two parts.
        self._visible_marker = re.compile("|".join(map(re.escape, visible)) or "(?!)")
        self._pieces = _read_pieces(vocab, self.size)
        for token in self._control_names:
            self._pieces[token] = b""
        self.longest_token_bytes = max(
            map(len, (*self._pieces, *map(str.encode, self._control_names.values())))
        )
        # llama.cpp turns whatever ends a turn into a control token.
        self.end_tokens = frozenset(
            token for token in (*self._control_names, llama.llama_vocab_eos(vocab))
            if llama.llama_vocab_is_eog(vocab, token)
        )  # fmt: skip
        template = llama.llama_model_chat_template(model.pointer, None)
        self.chat_template = template.decode(errors="replace") if template else None
        roles = {role: getattr(llama, f"llama_vocab_{role}")(vocab) for role in ("bos", "eos", "pad")}
        self.named_tokens = {
            f"{role}_token": self._name(token) for role, token in roles.items() if 0 <= token < self.size
        }
        wants_bos = llama.llama_vocab_get_add_bos(vocab) and roles["bos"] >= 0
        self._first_token = roles["bos"] if wants_bos else None
        self._quoter = Quoter(self._control_names.values())
        self.adds_space = self._find_added_space()

    def token_bytes(self, token: int) -> bytes:
        return self._pieces[token] if 0 <= token < self.size else b""

    def _split(self, text: str) -> list[int]:
        if self._quoter.mark not in text and not self._find_cuts(text):
            return self._tokenize(text, parses_control=True)
        # llama.cpp reads all control tokens or none, so the true ones are found here.
        parts = self._control_pattern.split(text)
        controls = [self._control_tokens[name] for name in parts[1::2]]
        tokens = []
        for index, stretch in enumerate(parts[::2]):
            if index and self._attributes[controls[index - 1]] & llama.LLAMA_TOKEN_ATTR_RSTRIP:
                stretch = stretch.lstrip(_SPACES)
            if index < len(controls) and self._attributes[controls[index]] & llama.LLAMA_TOKEN_ATTR_LSTRIP:
                stretch = stretch.rstrip(_SPACES)
            tokens += self._split_plain(self.unquote(stretch)) + controls[index : index + 1]
        return tokens

    def _split_plain(self, text: str) -> list[int]:
        cuts = [*self._find_cuts(text), *(typed.start() + 1 for typed in self._visible_marker.finditer(text))]
        parts = (text[start:end] for start, end in pairwise([0, *sorted(cuts), len(text)]))
        return [token for part in parts for token in self._tokenize(part, parses_control=False)]

    def _find_cuts(self, text: str) -> list[int]:
        words = _LONG_WORD.finditer(text) if self._matches_words else ()
        return [cut for word in words for cut in range(*word.span(), _LONGEST_WORD)[1:]]

    @cached_property
    def _control_tokens(self) -> dict[str, int]:
        return {name: token for token, name in self._control_names.items() if name}

    @cached_property
    def _control_pattern(self) -> re.Pattern[str]:
        names = sorted(self._control_tokens, key=len, reverse=True)
        return re.compile(f"({'|'.join(map(re.escape, names)) or '(?!)'})")

    def _tokenize(self, text: str, *, parses_control: bool) -> list[int]:
        data, room = text.encode(), len(text) + 8
        while True:
            tokens = (ctypes.c_int32 * room)()
            count = llama.llama_tokenize(
                self._model.vocab, data, len(data), tokens, room, False, parses_control
            )
            if count >= 0:
                return tokens[:count]
            room = -count

    def _name(self, token: int) -> str:
        name: bytes = llama.llama_vocab_get_text(self._model.vocab, token)
        return name.decode(errors="replace")


def _read_pieces(vocab: int, size: int) -> list[bytes]:
    pieces, buffer = [], ctypes.create_string_buffer(256)
    for token in range(size):
        while (length := llama.llama_token_to_piece(vocab, token, buffer, len(buffer), 0, False)) < 0:
            buffer = ctypes.create_string_buffer(-length)
        pieces.append(buffer.raw[:length])
    return pieces
