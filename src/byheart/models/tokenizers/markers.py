"""The tokens that mark the parts of a chat, by name, as models' files often fail to say what they are."""

from collections.abc import Collection, Iterable, Mapping

# Many files name only the end of a document as their EOS, and a chat would then never stop.
# "</s>" is missing on purpose: for Gemma and Qwen it is an HTML tag.
_END_OF_TURN = frozenset(
    {"<end_of_turn>", "<|end|>", "<|end_of_text|>", "<|endoftext|>", "<|eom_id|>", "<|eot_id|>", "<|im_end|>"}
)
# After its calls, Gemma 4 opens their results, which are not for it to write.
_GEMMA_ENDS = frozenset({"<eos>", "<turn|>", "<|tool_response>"})
_HARMONY_ENDS = frozenset({"<|return|>", "<|call|>"})

# llama.cpp calls these ordinary, for the sake of its own parsers. A user could then type them.
_GEMMA_MARKERS = frozenset(
    {'<|"|>', "<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<tool_response|>"}
)
_HARMONY_MARKERS = frozenset({"<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"})

# Control tokens, whatever a file calls them.
TURN_MARKERS = _END_OF_TURN | _GEMMA_MARKERS | {"<start_of_turn>", "<|turn>", "<turn|>", "<|tool_response>"}


def visible_markers(added: Collection[str]) -> frozenset[str]:
    """Those of a vocabulary's added tokens that are control tokens here, though not in llama.cpp."""
    families = (_GEMMA_MARKERS, _GEMMA_ENDS), (_HARMONY_MARKERS, _HARMONY_ENDS)
    return next((markers for markers, ends in families if (markers | ends).issubset(added)), frozenset())


def find_end_tokens(added: Mapping[str, int], declared: Iterable[int]) -> list[int]:
    """`added` are a vocabulary's added tokens, and `declared` the ends that its files name."""
    names = _END_OF_TURN.union(*(ends for ends in (_GEMMA_ENDS, _HARMONY_ENDS) if ends.issubset(added)))
    tokens = {*declared, *(added[name] for name in names if name in added)}
    if _HARMONY_ENDS.issubset(added):
        tokens -= {added.get("<|end|>")}  # there it ends one message, of which an answer has several
    return sorted(tokens)
