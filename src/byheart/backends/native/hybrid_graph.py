"""The further building blocks of an architecture with recurrent layers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from byheart.backends.native._core import Activation
from byheart.backends.native.cache_spec import KvSpec, convolution_state, delta_state
from byheart.backends.native.graph import Graph
from byheart.backends.native.operations import BufferRef, Operation, StateRef
from byheart.backends.native.packed import PackedModel


class HybridGraph(Graph):
    """Its operations take their parts of the recurrent state in turn, which the cache specs have counted."""

    def __init__(self, model: PackedModel, cache_specs: Sequence[KvSpec], context: int) -> None:
        super().__init__(model, cache_specs, context)
        self.replayed: list[Operation] = []  # they take a state past the drafts that were right
        self._state_floats = 0

    @property
    def runs_head(self) -> bool:
        return len(self.cache_specs) > self.shape.layers

    @contextmanager
    def head_layer(self) -> Iterator[None]:
        self._layer = self.shape.layers
        yield
        self._layer = None

    @contextmanager
    def own_or_shared(self, own: str, shared: str) -> Iterator[str]:
        """Gives the name of the head's own tensor or, if it has none, of the model's that it shares."""
        self._layer = self.shape.layers if self.has(f"{own}.weight") else None
        yield shared if self._layer is None else own
        self._layer = self.shape.layers

    def head_embedding(self) -> BufferRef:
        out = BufferRef("embedding", self.shape.width)
        with self.own_or_shared("nextn.embed_tokens", "token_embd") as name:
            self.emit("embed", table=self.matrix(name, out.width), out=out)
        return out

    def split(self, x: BufferRef, size: int) -> tuple[BufferRef, BufferRef]:
        """Runs of `size` values go to the first and to the second in turn."""
        even, odd = (BufferRef(f"{x.name}.{part}", x.width // 2) for part in ("even", "odd"))
        self.emit("split", x=x, size=size, even=even, odd=odd)
        return even, odd

    def convolve(self, x: BufferRef, name: str, taps: int, activation: Activation | None = None) -> BufferRef:
        """Each channel becomes a weighted sum of its last `taps` values."""
        weights, out = self.matrix(name, taps, x.width), BufferRef(name, x.width)
        self._recur(
            "convolve", convolution_state(x.width, taps), out, x=x, taps=weights, activation=activation
        )
        return out

    def delta_rule(
        self, qkv: BufferRef, alpha: BufferRef, beta: BufferRef, key_size: int, value_size: int
    ) -> BufferRef:
        """See kernels/delta.h. There is an alpha and a beta for each head of values."""
        heads = alpha.width
        out = BufferRef("delta_rule", heads * value_size)
        decay = {"alpha_bias": self.vector("ssm_dt.bias", heads), "decay_scale": self.vector("ssm_a", heads)}
        size = delta_state(heads, key_size, value_size)
        self._recur("delta_rule", size, out, qkv=qkv, alpha=alpha, beta=beta, **decay, key_size=key_size)
        return out

    def delay(self, x: BufferRef) -> BufferRef:
        """Each token gets the row of the token before it."""
        out = BufferRef("delayed", x.width)
        self._recur("delay", convolution_state(x.width, 2), out, x=x)
        return out

    def _recur(self, name: str, size: int, out: BufferRef, **arguments: object) -> None:
        """Records the operation, and its twin that reads what was kept of the drafts' rows."""
        arguments |= {"states": StateRef(self._state_floats, size), "out": out}
        self._state_floats += size
        twin = dict(arguments)
        # What the twin before it has made need not be kept.
        made = self.replayed[-1].arguments["out"] if self.replayed else out
        for key, x in arguments.items():
            if isinstance(x, BufferRef) and x not in (out, made):
                twin[key] = kept = BufferRef(f"{self._full_name(x.name)}.drafts", x.width)
                self.emit("keep_drafts", x=x, out=kept)
        self.emit(name, **arguments)
        self.replayed.append(Operation(name, twin))
