"""Where later prompts are likely to part from a prompt, and a snapshot is therefore worth its memory."""

from collections.abc import Collection, Sequence

DENSE_TOKENS = 1024  # at each end of a prompt, where others part from it most; the middle keeps less

_PERIOD = 512  # tokens of a prompt; the most that a fork at any other place computes again
_SHORT_END = 32  # tokens after a prompt's last turn that are not worth another snapshot


def likely_branch_points(prompt: Sequence[int], turn_ends: Collection[int]) -> list[int]:
    """Chats diverge where the last message starts, after a picture, and where the answer is opened."""
    turns = [index for index, token in enumerate(prompt[:-1], 1) if token in turn_ends][-2:]
    end = [] if turns and len(prompt) - turns[-1] <= _SHORT_END else [len(prompt) - 1]
    picture = [index for index, token in enumerate(prompt, 1) if token < 0][-1:]
    return [*range(_PERIOD, len(prompt), _PERIOD), *turns, *picture, *end]
