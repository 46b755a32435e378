"""Hermes, Qwen and Granite 4: each call is a JSON object in a tag of its own."""

from byheart.chat.formats.json_calls import JsonCallFormat

HERMES = JsonCallFormat(
    openers=("<tool_call>",),
    lead='\n{"name": "',
    between='}\n</tool_call>\n<tool_call>\n{"name": "',
    end="}\n</tool_call>",
    gap="\n",
)
