"""Refuses the fields that would change an answer, on the routes that do not read them.

Clients send the fields of many servers. Each is listed with the values that ask for nothing, as null never
does. A field that is in no list is ignored.
"""

from collections.abc import Collection, Mapping
from typing import Any

from byheart.errors import RequestError

NeutralValues = Mapping[str, tuple[object, ...]]

_NOTHING: tuple[object, ...] = ("", [], {})

# What a model is asked. Each route reads some of these.
PROMPT_FIELDS: NeutralValues = {
    **dict.fromkeys(("messages", "prompt", "input", "system", "instructions", "suffix", "tools"), _NOTHING),
    **dict.fromkeys(("documents", "examples", "images", "input_prefix", "input_suffix"), _NOTHING),
    **dict.fromkeys(("system_prompt", "preamble", "chat_history", "chat_template", "template"), _NOTHING),
    "add_generation_prompt": (True,),
    "functions": _NOTHING,
    "lora": _NOTHING,
    "session": (),
    "truncate_prompt_tokens": (),
}
# How it answers.
ANSWER_FIELDS: NeutralValues = {
    # OpenAI's, some of which only one of its routes has
    "audio": (),
    "echo": (False,),
    "function_call": ("none", "auto"),
    "logprobs": (False, 0),
    "modalities": (["text"],),
    "moderation": (),
    "n": (1,),
    "text": ({}, {"format": {"type": "text"}}),
    "tool_choice": ("none", "auto"),
    "top_logprobs": (0,),
    "web_search_options": (),
    # Anthropic's
    "output_config": _NOTHING,
    "output_format": (),
    # Ollama's
    "format": _NOTHING,
    "options": _NOTHING,
    # llama-server's
    "dry_multiplier": (0,),
    "dynatemp_range": (0,),
    "grammar_lazy": (False,),
    "ignore_eos": (False,),
    "image_data": _NOTHING,
    "mirostat": (0,),
    "mirostat_mode": (0,),
    "n_cmpl": (1,),
    "n_probs": (0,),
    "repeat_last_n": (64,),
    "tfs_z": (1,),
    "top_a": (0,),
    "top_n_sigma": (-1, 0),
    "typ_p": (1,),
    "typical_p": (1,),
    "xtc_probability": (0,),
    # vLLM's
    "allowed_token_ids": _NOTHING,
    "bad_words": _NOTHING,
    "guided_whitespace_pattern": (),
    "include_stop_str_in_output": (False,),
    "length_penalty": (1,),
    "logits_processors": _NOTHING,
    "min_tokens": (0,),
    "prompt_embeds": (),
    "prompt_logprobs": (),
    "skip_special_tokens": (True,),
    "stop_token_ids": _NOTHING,
    "structural_tag": (),
    "use_beam_search": (False,),
}
# Those of Cohere, Jina, Voyage, vLLM, llama-server and text-embeddings-inference.
ENCODER_FIELDS: NeutralValues = {
    **dict.fromkeys(("input_type", "instruction", "instructions", "prompt_name", "task"), _NOTHING),
    **dict.fromkeys(("max_chunks_per_doc", "max_tokens_per_doc", "rank_fields"), ()),
    "add_special_tokens": (True,),
    "embd_normalize": (2,),
    "embedding_type": ("float",),
    "embedding_types": (["float"],),
    "late_chunking": (False,),
    "normalize": (True,),
    "normalized": (True,),
    "output_dimension": (),
    "output_dtype": ("float",),
    "raw_scores": (False,),
    "truncate_prompt_tokens": (),
    "truncation": (False,),
    "truncation_direction": ("right", "Right"),
}


def refuse_unread(body: Mapping[str, Any], *, reads: Collection[str]) -> None:
    """For the routes that write a text."""
    refuse_fields(body, {**PROMPT_FIELDS, **ANSWER_FIELDS}, reads=reads)


def refuse_fields(body: Mapping[str, Any], fields: NeutralValues, *, reads: Collection[str] = ()) -> None:
    for field, neutral in fields.items():
        if field not in reads and body.get(field) not in (None, *neutral):
            raise unsupported(field, field)


def unsupported(param: str, what: str) -> RequestError:
    return RequestError(f"{what} is not supported", param=param, code="unsupported_parameter")
