"""What the llama.cpp backend knows of one sequence."""

from array import array
from dataclasses import dataclass, field

from byheart.backends.llamacpp.snapshots import Snapshot


@dataclass(eq=False)
class Slot:
    """To the engine all its tokens are computed. llama.cpp may be behind, until logits are wanted:

    0 . . . . base . . . . . filled . . . . len(tokens)
              |              |              a picture's tile waits here until it is whole
              |              cells reach this far, and so does the recurrent state unless it `is_stale`
              a stale state starts again from this snapshot
    """

    seq_id: int
    lineage: int  # the same for a new sequence and all forks of it
    tenant: str = ""
    tokens: "array[int]" = field(default_factory=lambda: array("i"))
    filled: int = 0
    is_stale: bool = False
    base: Snapshot | None = None
    marks: set[int] = field(default_factory=set)  # lengths at which to take a snapshot
    # In some models a tile takes fewer positions than tokens. For each: its start, its end and
    # the position after it.
    jumps: list[tuple[int, int, int]] = field(default_factory=list)
    has_pictures: bool = False

    def position(self, index: int) -> int:
        for _, end, position in reversed(self.jumps):
            if end <= index:
                return position + index - end
        return index

    def shorten(self, length: int) -> None:
        """To its first `length` tokens, or fewer where their cells cannot be told from the later ones'."""
        length = min(length, self.filled)
        self.filled = next((start for start, end, _ in self.jumps if start < length < end), length)
        self.jumps = [jump for jump in self.jumps if jump[1] <= self.filled]
        if self.base and self.base.length > self.filled:
            self.base = None
