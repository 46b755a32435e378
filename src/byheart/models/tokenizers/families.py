"""How each family of byte-level BPE splits text into words before it merges.

A GGUF holds only the family's name, as `tokenizer.ggml.pre`. A wrong split gives valid ids and
worse answers, so a name that is not listed here is refused.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from byheart.errors import ModelError

MODELS = ("gemma4", "gpt2", "llama")  # as `tokenizer.ggml.model` has them; only "gpt2" has families


@dataclass(frozen=True)
class Family:
    splits: tuple[str, ...]  # each pattern cuts up the pieces that the one before it left
    composes: bool = False  # text is normalised to NFC
    whole_words: bool = False  # a word in the vocabulary is one token, whatever the merges say
    adds_bos: bool = False  # where the file does not say


_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_DIGIT = r"\p{N}"
_THREE_DIGITS = r"\p{N}{1,3}"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def _gpt4(number: str, letters: str = r"\p{L}") -> str:
    symbols = rf" ?[^\s{letters}\p{{N}}]+[\r\n]*"
    return "|".join([_CONTRACTION, f"{_LEAD}[{letters}]+", number, symbols, _SPACES])


def _cased_words(number: str, ending: str = "") -> str:
    words = [f"{_LEAD}{_UPPER}*{_LOWER}+{ending}", f"{_LEAD}{_UPPER}+{_LOWER}*{ending}"]
    return "|".join([*words, number, r" ?[^\s\p{L}\p{N}]+[\r\n/]*", _SPACES])


_NEOX = Family((_GPT2,), composes=True)
_STARCODER = Family((_DIGIT, _GPT2))
_LLAMA3 = Family((_gpt4(_THREE_DIGITS),), whole_words=True, adds_bos=True)
_QWEN2 = Family((_gpt4(_DIGIT),), composes=True)

FAMILIES = {
    "command-r": Family((_DIGIT, _GPT2), composes=True),
    "dbrx": Family((_gpt4(_THREE_DIGITS),)),  # also Phi-4
    "deepseek-coder": Family(
        (r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+", _DIGIT)
    ),
    "deepseek-r1-qwen": _QWEN2,
    "falcon": Family((r"[\p{P}$+<=>^~|`]+", _GPT2, "[0-9]{3}")),
    "gpt-2": Family((_GPT2,)),
    "gpt-4o": Family((_cased_words(_THREE_DIGITS, f"{_CONTRACTION}?"),)),  # also Phi-4-mini and gpt-oss
    "llama-bpe": _LLAMA3,
    "llama-v3": _LLAMA3,
    "llama3": _LLAMA3,
    "lfm2": _LLAMA3,  # after Llama's own names, as an exported GGUF gets the first that fits
    "mpt": _NEOX,
    "olmo": _NEOX,  # also OLMoE and TriLM
    "qwen2": _QWEN2,  # also Qwen2.5 and Qwen3
    "qwen35": Family((_gpt4(_DIGIT, r"\p{L}\p{M}"),)),
    "refact": _STARCODER,
    "smollm": _STARCODER,
    "starcoder": _STARCODER,
    "tekken": Family((_cased_words(_DIGIT),), whole_words=True, adds_bos=True),
}


def is_known_tokenizer(fields: Mapping[str, object]) -> bool:
    """A GGUF with none at all counts, as no other backend could do better."""
    model = fields.get("tokenizer.ggml.model")
    return fields.get("tokenizer.ggml.pre") in list(FAMILIES) if model == "gpt2" else model in (None, *MODELS)


def find_family(name: str | None, architecture: str | None) -> Family:
    if name is None:
        raise ModelError("the tokenizer does not name its family (tokenizer.ggml.pre); use a newer GGUF")
    if name == "refact" and architecture in ("granite", "granitemoe"):
        # The converter names a family by its ids for one sample text, on which these two agree.
        # But Granite's tokenizer.json does not split digits off first, which shows in "a  1".
        name = "gpt-2"
    if name not in FAMILIES:
        raise ModelError(f"the tokenizer family {name!r} is not supported (known: {', '.join(FAMILIES)})")
    if name == "qwen35" and architecture in ("qwen35", "qwen35moe"):
        return replace(FAMILIES[name], composes=True)  # as transformers has it, though llama.cpp does not
    return FAMILIES[name]
