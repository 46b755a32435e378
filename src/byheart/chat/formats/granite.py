"""Granite 3: a JSON list of calls."""

from byheart.chat.formats.json_calls import JsonCallFormat

GRANITE = JsonCallFormat(openers=("<|tool_call|>", "<tool_call>"), lead='[{"name": "', end="}]", gap="\n")
