"""Harmony, of gpt-oss: reasoning, a call and the answer's text are messages, each in a channel of its own.

<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city": "Oslo"}
"""

import re

from byheart.chat.formats.json_calls import JsonCallFormat

_OPENER, _MIDDLE = "<|channel|>commentary to=functions.", " <|constrain|>json<|message|>"
_TEMPLATES_HEADER = re.compile(r" to=functions\.([^<]*)<\|channel\|>commentary json<\|message\|>")


class _Harmony(JsonCallFormat):
    def as_written(self, prompt: str) -> str:
        """The template names the tool before the channel, and the model after it. Harmony allows both."""
        return _TEMPLATES_HEADER.sub(lambda header: _OPENER + header[1] + _MIDDLE, prompt)


HARMONY = _Harmony(openers=(_OPENER,), lead="", middle=_MIDDLE, end="", is_parallel=False, is_message=True)
