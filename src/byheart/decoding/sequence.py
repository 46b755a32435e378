"""A request's tokens, and how far the backend has come with them."""

from array import array

from byheart.decoding.request import Request


class Sequence:
    """A step lets `computed` catch up with `tokens`; when it has, the next token can be drawn."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.tokens = array("i", request.prompt)
        self.prompt_length = len(self.tokens)
        self.computed = 0
        self.cached: int | None = None  # prompt tokens that were found computed when it first ran
        # While it waits: a running sequence that is computing its first so many tokens.
        self.follows: tuple[Sequence, int] | None = None

    @property
    def pending(self) -> int:
        return len(self.tokens) - self.computed

    @property
    def worth_keeping(self) -> int:
        """How many of its tokens the caches should have, once it stops running.

        An ending would keep a block or two, and no later score could use them, as it needs their logits.
        """
        if self.request.endings:
            return min(self.computed, self.prompt_length)
        return self.computed
