"""Mistral: a JSON list of calls or, in newer models, each name before its arguments."""

from byheart.chat.formats.json_calls import JsonCallFormat

_CALLS = "[TOOL_CALLS]"

MISTRAL_NEMO = JsonCallFormat(openers=(_CALLS,), lead='[{"name": "', end="}]")
MISTRAL_7B = JsonCallFormat(openers=(_CALLS,), lead=' [{"name": "', end="}]")
MINISTRAL = JsonCallFormat(openers=(_CALLS,), lead="", middle="[ARGS]", between=_CALLS, end="")
