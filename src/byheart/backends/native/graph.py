"""The building blocks of an architecture. Each call checks its tensors' shapes and records operations."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from byheart.backends.budget import MAX_CONTEXT
from byheart.backends.native._core import Activation, ExpertSoftmax, Pairing
from byheart.backends.native.cache_spec import KvSpec
from byheart.backends.native.operations import BufferRef, CacheRef, MatrixRef, Operation, VectorRef
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.rotary import Rotary, scaled_rotary, unscaled_context
from byheart.errors import ModelError

_LONG_FACTORS, _SHORT_FACTORS = "rope_factors_long.weight", "rope_factors_short.weight"


class Graph:
    """Tensors go by their GGUF names, without "blk.N." and ".weight".

    A result lives in a buffer named after its tensor, which the next layer writes again.
    """

    def __init__(self, model: PackedModel, cache_specs: Sequence[KvSpec], context: int) -> None:
        self.shape = model.shape
        self.cache_specs = cache_specs
        self.operations: list[Operation] = []
        self.output = self._stream = BufferRef("stream", self.shape.width)
        self.variant = ""  # names any choice that the context's length made, for the fingerprint
        self._model, self._context = model, context
        self._unused = set(model.tensors) - {_LONG_FACTORS, _SHORT_FACTORS}
        self._layer: int | None = None

    def __str__(self) -> str:
        return "\n".join(map(str, self.operations))

    def finish(self, output: BufferRef) -> None:
        if self._unused:  # running without it would give wrong answers and no error
            raise ModelError(
                f"it has a tensor, {min(self._unused)}, that {self.shape.architecture} does not use"
            )
        self.output = output

    def emit(self, name: str, **arguments: object) -> None:
        self.operations.append(Operation(name, arguments))

    def embed(self, scale: float = 1.0) -> BufferRef:
        """The residual stream."""
        self.emit("embed", table=self.matrix("token_embd", self.shape.width), out=self._stream)
        return self.scale(self._stream, scale)

    def layers(self) -> Iterator[KvSpec]:
        """Enters each layer in turn, and gives its cache spec."""
        for layer, spec in enumerate(self.cache_specs):
            self._layer = layer
            yield spec
        self._layer = None

    def norm(self, x: BufferRef, name: str, size: int | None = None) -> BufferRef:
        """RMS norm, of the whole row or of each run of `size` values."""
        weight, out = self._vector(f"{name}.weight", size or x.width), BufferRef(name, x.width)
        self.emit("rms_norm", x=x, weight=weight, epsilon=self.shape.epsilon, out=out)
        return out

    def scale(self, x: BufferRef, factor: float) -> BufferRef:
        if factor != 1:
            self.emit("scale", target=x, factor=factor)
        return x

    def add(self, x: BufferRef, addend: BufferRef, factor: float = 1.0) -> None:
        self.emit("add", target=x, addend=addend, factor=factor)

    def linear(self, x: BufferRef, name: str, rows: int | None = None) -> BufferRef:
        return self._products(x, {name: self.matrix(name, x.width, rows)})[0]

    def qkv(self, x: BufferRef) -> list[BufferRef]:
        """Queries, keys and values, from three matrices or from one that holds them all."""
        queries, keys = self.shape.heads * self._kv.head_size, self._kv.heads * self._kv.head_size
        rows = {"attn_q": queries, "attn_k": keys, "attn_v": keys}
        if not self._has("attn_qkv.weight"):
            return self._products(x, {name: self.matrix(name, x.width, rows[name]) for name in rows})
        fused = self.matrix("attn_qkv", x.width, queries + 2 * keys)
        starts = zip(rows, (0, queries, queries + keys), strict=True)
        return self._products(x, {name: replace(fused, first_row=at, rows=rows[name]) for name, at in starts})

    def angles(self, rotary: Rotary | None = None, name: str = "angles") -> BufferRef:
        """Each position's rotary angles: by default, those that the metadata describes."""
        rotary = rotary or scaled_rotary(self.shape, self._rotary_divisors())
        out = BufferRef(name, 2 * len(rotary.frequencies))
        self.emit("rotary_angles", frequencies=rotary.frequencies, magnitude=rotary.magnitude, out=out)
        return out

    def rotate(self, queries: BufferRef, keys: BufferRef, angles: BufferRef, pairing: Pairing) -> None:
        for x in (queries, keys):
            self.emit("rotate", target=x, angles=angles, head_size=self._kv.head_size, pairing=pairing)

    def attend(self, q: BufferRef, k: BufferRef, v: BufferRef, *, scale: float | None = None) -> BufferRef:
        """Attention, as the layer's cache spec says, and its output projection."""
        # An encoder's KV does not outlive a step, so each of its layers writes over the first one's.
        cache = {"cache": CacheRef(), "layer": 0 if self.shape.is_encoder else self._layer}
        self.emit("store_kv", keys=k, values=v, **cache)
        if self._layer == self.shape.layers - 1 and self.shape.get("pooling") != "mean":
            # Later tokens need nothing more of a token whose output nobody reads.
            self.emit("keep_outputs", buffers=[self._stream, q])
        scale = scale or 1 / math.sqrt(self._kv.head_size)
        out = BufferRef("attention", q.width)
        self.emit(
            "attention", queries=q, **cache, scale=scale, window=min(self._kv.window, MAX_CONTEXT), out=out
        )
        return self.linear(out, "attn_output", self.shape.width)

    def feed_forward(self, x: BufferRef, activation: Activation = Activation.SILU) -> BufferRef:
        """A gated MLP. Without a gate of its own, the first half of "ffn_up" is the gate."""
        up = self.matrix("ffn_up", x.width)
        if self._has("ffn_gate.weight"):
            gate = self.matrix("ffn_gate", x.width, up.rows)
        else:
            half = up.rows // 2
            gate, up = replace(up, first_row=0, rows=half), replace(up, first_row=half, rows=half)
        hidden = BufferRef("ffn_up", up.rows)
        self.emit("gated_linear", x=x, gate=gate, up=up, activation=activation, out=hidden)
        return self.linear(hidden, "ffn_down", self.shape.width)

    def experts(self, x: BufferRef, *, renormalised: bool = True) -> BufferRef:
        """A mixture of experts. `renormalised`: the chosen weights sum to 1, unless the metadata says."""
        count = self.shape.count("expert_count")
        used = self.shape.count("expert_used_count", most=count)
        renormalised = self.shape.get("expert_weights_norm", renormalised)
        softmax = ExpertSoftmax.OVER_USED if renormalised else ExpertSoftmax.OVER_ALL
        scores = self.linear(x, "ffn_gate_inp", count)
        gate = self.matrix("ffn_gate_exps", x.width, experts=count)
        up = self.matrix("ffn_up_exps", x.width, gate.rows, experts=count)
        down = self.matrix("ffn_down_exps", gate.rows, x.width, experts=count)
        out = BufferRef("ffn_down_exps", x.width)
        self.emit(
            "experts", x=x, scores=scores, gate=gate, up=up, down=down, used=used, softmax=softmax, out=out
        )
        return out

    def logits(self, x: BufferRef, scale: float = 1.0) -> BufferRef:
        """The final norm and the output head."""
        x = self.scale(self.norm(x, "output_norm"), scale)
        return self.linear(x, "output" if self._has("output.weight") else "token_embd", self.shape.vocabulary)

    def matrix(
        self, name: str, columns: int, rows: int | None = None, *, experts: int | None = None
    ) -> MatrixRef:
        tensor = self._take(
            f"{name}.weight", (rows, columns) if experts is None else (experts, rows, columns)
        )
        rows = self._model.tensors[tensor].shape[-2]
        return MatrixRef(
            tensor, rows, self._vector(f"{name}.bias", rows) if self._has(f"{name}.bias") else None
        )

    @property
    def _kv(self) -> KvSpec:
        assert self._layer is not None
        return self.cache_specs[self._layer]

    def _products(self, x: BufferRef, matrices: dict[str, MatrixRef]) -> list[BufferRef]:
        outputs = [(matrix, BufferRef(name, matrix.rows)) for name, matrix in matrices.items()]
        self.emit("linear", x=x, outputs=outputs)
        return [buffer for _, buffer in outputs]

    def _rotary_divisors(self) -> list[float] | None:
        name = "rope_freqs.weight"
        if self._has(_LONG_FACTORS):
            # Chosen once, as in llama.cpp: a switch in mid-sequence would outdate every cached key.
            is_long = self._context > unscaled_context(self.shape)
            name, self.variant = (_LONG_FACTORS, "long") if is_long else (_SHORT_FACTORS, "")
        elif not self._has(name):
            return None
        return self._model.vector(self._take(name, (None,)))

    def _vector(self, name: str, size: int) -> VectorRef:
        return VectorRef(self._take(name, (size,)))

    def _full_name(self, name: str) -> str:
        return name if self._layer is None else f"blk.{self._layer}.{name}"

    def _has(self, name: str) -> bool:
        return self._full_name(name) in self._model.tensors

    def _take(self, name: str, shape: tuple[int | None, ...]) -> str:
        """A tensor's full name, once it is known to have this shape. None stands for any size."""
        name = self._full_name(name)
        if name not in self._model.tensors:
            raise ModelError(f"it lacks the tensor {name}")
        found = self._model.tensors[name].shape
        if len(found) != len(shape) or any(
            size not in (None, got) for size, got in zip(shape, found, strict=True)
        ):
            wanted = " x ".join(str(size or "any") for size in shape)
            raise ModelError(f"its tensor {name} is {' x '.join(map(str, found))}, but should be {wanted}")
        self._unused.discard(name)
        return name
