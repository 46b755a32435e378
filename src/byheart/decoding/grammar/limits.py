"""Bounds the work that one grammar can cause.

llguidance bounds each step itself, but not its compiler: a long chain of references overflows the
stack, which would end the server. So a large definition is first tried in a process of its own,
which runs this file. The file imports nothing of byheart's, so that the process starts quickly.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from subprocess import DEVNULL, PIPE

from llguidance import LLMatcher, LLParserLimits, LLTokenizer

PARSER_LIMITS = LLParserLimits(
    max_items_in_row=8_000,  # an object needs four for each optional property
    step_lexer_fuel=400_000,  # enough for the first token of one among 50,000 values
    verbose_errors=False,
)
MAX_FORCED_TOKENS = 10_000  # in a row; llguidance holds the GIL while it finds them
TRIAL_SECONDS = 4  # of CPU time, so that a busy machine refuses no more than an idle one
_SMALL_DEFINITION = 8_000  # characters: too few to nest deeply enough
_TRIAL_STACK = 2 << 20  # bytes: a quarter of a thread's usual stack, to leave a margin


def is_safe_to_compile(definition: str, give_up: Callable[[], bool]) -> bool:
    """Whether compiling ends soon and without a crash, and before `give_up` says so.

    It may still end with an error.
    """
    if len(definition) <= _SMALL_DEFINITION:
        return True
    command = [sys.executable, "-P", __file__]
    trial = subprocess.Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL)
    waiting = threading.Thread(target=trial.communicate, args=[definition.encode()], daemon=True)
    waiting.start()
    while waiting.is_alive():
        if give_up():
            trial.kill()
        waiting.join(0.05)
    return trial.returncode == 0


def _compile(definition: str) -> None:
    LLMatcher(LLTokenizer("byte"), definition, log_level=0, limits=PARSER_LIMITS).compute_bitmask()


if __name__ == "__main__":
    threading.stack_size(_TRIAL_STACK)
    trial = threading.Thread(target=_compile, args=[sys.stdin.buffer.read().decode()])
    trial.start()
    # The process keeps its own time, so it ends even if the server has gone.
    while trial.is_alive() and time.process_time() < TRIAL_SECONDS:
        trial.join(0.1)
    os._exit(trial.is_alive())
