"""For templates that know no tools. SmolLM2 was trained on this format, though its template lacks it."""

from byheart.chat.formats.json_calls import JsonCallFormat

GENERIC = JsonCallFormat(openers=("<tool_call>",), lead='[{"name": "', end="}]</tool_call>", gap="\n")

INSTRUCTIONS = """\
You can call these functions:
<tools>{tools}</tools>

To call one or more of them, reply in exactly this form:
<tool_call>[{{"name": "function_name", "arguments": {{"parameter": "value"}}}}]</tool_call>
If the request needs none of them, or you have their results, answer in plain text instead."""
