"""LFM2 and LFM2.5: a Python list of calls.

<|tool_call_start|>[weather(city="Oslo", days=3)]<|tool_call_end|>
"""

from dataclasses import replace

from byheart.chat.formats.base import Call
from byheart.chat.formats.keyword_calls import KeywordCallFormat
from byheart.chat.formats.notation import Notation
from byheart.chat.formats.reasoning import THINK


class _Lfm(KeywordCallFormat):
    def appears_in(self, prompt: str, call: Call) -> bool:
        return super().appears_in(prompt.replace("'", '"'), call)

    def is_named_in(self, prompt: str) -> bool:
        """The first templates write no calls, and have no word of them. They only list the tools."""
        return any(f"List of tools: {start}[" in prompt for start in ("", "<|tool_list_start|>"))


LFM = _Lfm(
    openers=("<|tool_call_start|>",),
    lead="[",
    middle="(",
    notation=Notation(),
    assign="=",
    closing=")",
    between=", ",
    end="]<|tool_call_end|>",
    thought=replace(THINK, needs_gap=False),
)
