"""Llama 3: the whole answer is one call, as a JSON object."""

from byheart.chat.formats.json_calls import JsonCallFormat

LLAMA = JsonCallFormat(
    openers=('{"name": "', '<|python_tag|>{"name": "', '{"type": "function", "name": "'),
    lead="",
    middle='", "parameters": ',
    end="}",
    is_bare=True,
    is_parallel=False,
)
