"""The building blocks of an architecture. Each call checks its tensors' shapes and records operations."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from byheart.backends.budget import MAX_CONTEXT
from byheart.backends.native._core import Activation, ExpertSoftmax, Pairing
from byheart.backends.native.cache_spec import KvSpec, keeps_window
from byheart.backends.native.operations import BufferRef, CacheRef, MatrixRef, OnesRef, Operation, VectorRef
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
        self.hidden = self._stream  # what the logits are made of, for a head to go on from
        self.variant = ""  # names any choice that the context's length made, for the fingerprint
        self._model, self._context = model, context
        self._unused = set(model.tensors) - {_LONG_FACTORS, _SHORT_FACTORS}
        self._unused -= {name for name in model.tensors if model.shape.is_in_head(name)}
        self._layer: int | None = None
        self._carried = [self._stream]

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

    def carry(self, *buffers: BufferRef) -> None:
        """Layers that keep no KV read these, so their rows are dropped along with the stream's."""
        self._carried += buffers

    def layers(self) -> Iterator[KvSpec]:
        """Enters each layer in turn, and gives its cache spec."""
        for layer, spec in enumerate(self.cache_specs[: self.shape.layers]):
            self._layer = layer
            yield spec
        self._layer = None

    def norm(self, x: BufferRef, name: str, size: int | None = None, *, kind: str = "weight") -> BufferRef:
        """RMS norm, of the whole row or of each run of `size` values."""
        weight, out = self.vector(f"{name}.{kind}", size or x.width), BufferRef(name, x.width)
        self.emit("rms_norm", x=x, weight=weight, epsilon=self.shape.epsilon, out=out)
        return out

    def bare_norm(self, x: BufferRef, name: str, size: int) -> BufferRef:
        """The same without weights. The name is only the result's."""
        out = BufferRef(name, x.width)
        self.emit("rms_norm", x=x, weight=OnesRef(size), epsilon=self.shape.epsilon, out=out)
        return out

    def gate(self, x: BufferRef, gates: BufferRef, activation: Activation | None = None) -> BufferRef:
        self.emit("gate", target=x, gates=gates, activation=activation)
        return x

    def scale(self, x: BufferRef, factor: float) -> BufferRef:
        if factor != 1:
            self.emit("scale", target=x, factor=factor)
        return x

    def add(self, x: BufferRef, addend: BufferRef, factor: float = 1.0) -> None:
        self.emit("add", target=x, addend=addend, factor=factor)

    def join(self, first: BufferRef, second: BufferRef) -> BufferRef:
        out = BufferRef("joined", first.width + second.width)
        self.emit("join", first=first, second=second, out=out)
        return out

    def linear(self, x: BufferRef, name: str, rows: int | None = None) -> BufferRef:
        return self._products(x, {name: self.matrix(name, x.width, rows)})[0]

    def qkv(self, x: BufferRef, *, values_are_keys: bool = False) -> list[BufferRef]:
        """Queries, keys and values, from three matrices or from one that holds them all."""
        queries, keys = self.shape.heads * self._kv.head_size, self._kv.heads * self._kv.head_size
        rows = {"attn_q": queries, "attn_k": keys, "attn_v": keys}
        if values_are_keys and not self.has("attn_qkv.weight"):
            q, k = self.projections(x, "attn_qkv", rows, ["attn_q", "attn_k"])
            return [q, k, k]
        return self.projections(x, "attn_qkv", rows)

    def projections(
        self, x: BufferRef, fused: str, rows: Mapping[str, int], wanted: Sequence[str] | None = None
    ) -> list[BufferRef]:
        """By matrices of these names and heights, or by one, `fused`, that holds them all."""
        names = wanted or list(rows)
        if not self.has(f"{fused}.weight"):
            return self._products(x, {name: self.matrix(name, x.width, rows[name]) for name in names})
        whole = self.matrix(fused, x.width, sum(rows.values()))
        starts = dict(zip(rows, accumulate(rows.values(), initial=0), strict=False))
        return self._products(
            x, {name: replace(whole, first_row=starts[name], rows=rows[name]) for name in names}
        )

    def queries(self, x: BufferRef) -> BufferRef:
        """For a layer that keeps no KV. Some files hold tensors for it all the same."""
        self._unused -= {self._full_name(f"attn_{part}.weight") for part in ("k", "v", "k_norm")}
        rows = self.shape.heads * self._kv.head_size
        if not self.has("attn_qkv.weight"):
            return self.linear(x, "attn_q", rows)
        part = replace(self.matrix("attn_qkv", x.width), first_row=0, rows=rows)
        return self._products(x, {"attn_q": part})[0]

    def angles(self, rotary: Rotary | None = None, name: str = "angles") -> BufferRef:
        """Each position's rotary angles: by default, those that the metadata describes."""
        rotary = rotary or scaled_rotary(self.shape, self._rotary_divisors())
        out = BufferRef(name, 2 * len(rotary.frequencies))
        self.emit("rotary_angles", frequencies=rotary.frequencies, magnitude=rotary.magnitude, out=out)
        return out

    def rotate(self, queries: BufferRef, keys: BufferRef, angles: BufferRef, pairing: Pairing) -> None:
        for x in (queries, keys):
            self.turn(x, angles, pairing)

    def turn(self, x: BufferRef, angles: BufferRef, pairing: Pairing) -> None:
        self.emit("rotate", target=x, angles=angles, head_size=self._kv.head_size, pairing=pairing)

    def store_kv(self, k: BufferRef, v: BufferRef) -> None:
        self.emit("store_kv", keys=k, values=v, **self._cache)

    def drop_unread(self, *buffers: BufferRef) -> None:
        """Once every layer has kept its part, nothing more is needed of a token without an output."""
        if self._is_last_to_keep and self.shape.pooling != "mean":
            self.emit("keep_outputs", buffers=[*self._carried, *buffers])

    def attend(
        self,
        q: BufferRef,
        k: BufferRef,
        v: BufferRef,
        *,
        scale: float | None = None,
        gates: BufferRef | None = None,
    ) -> BufferRef:
        """Attention, as the layer's cache spec says, and its output projection."""
        self.store_kv(k, v)
        self.drop_unread(*filter(None, (q, gates)))
        return self.attend_to_cache(q, scale=scale, gates=gates)

    def attend_to_cache(
        self, q: BufferRef, *, scale: float | None = None, gates: BufferRef | None = None
    ) -> BufferRef:
        """The same, once the keys and values are stored."""
        scale = scale or 1 / math.sqrt(self._kv.head_size)
        out = BufferRef("attention", q.width)
        window = min(self._kv.window, MAX_CONTEXT)
        sinks = self.vector("attn_sinks.weight", self.shape.heads) if self.has("attn_sinks.weight") else ()
        self.emit("attention", queries=q, **self._cache, scale=scale, window=window, out=out, sinks=sinks)
        if gates:
            self.gate(out, gates, Activation.SIGMOID)
        return self.linear(out, "attn_output", self.shape.width)

    def feed_forward(
        self, x: BufferRef, activation: Activation = Activation.SILU, suffix: str = ""
    ) -> BufferRef:
        """A gated MLP. Without a gate of its own, the first half of "ffn_up" is the gate."""
        up = self.matrix(f"ffn_up{suffix}", x.width)
        if self.has(f"ffn_gate{suffix}.weight"):
            gate = self.matrix(f"ffn_gate{suffix}", x.width, up.rows)
        else:
            half = up.rows // 2
            gate, up = replace(up, first_row=0, rows=half), replace(up, first_row=half, rows=half)
        hidden = BufferRef("ffn_up", up.rows)
        self.emit("gated_linear", x=x, gate=gate, up=up, activation=activation, out=hidden)
        return self.linear(hidden, f"ffn_down{suffix}", self.shape.width)

    def experts(
        self,
        x: BufferRef,
        *,
        renormalised: bool = True,
        sigmoid: bool = False,
        routed_by: BufferRef | None = None,
        activation: Activation = Activation.SILU,
    ) -> BufferRef:
        """A mixture of experts. `renormalised`: the chosen weights sum to 1, unless the metadata says."""
        count = self.shape.count("expert_count")
        used = self.shape.count("expert_used_count", most=count)
        renormalised = self.shape.get("expert_weights_norm", renormalised)
        softmax = ExpertSoftmax.OVER_USED if renormalised else ExpertSoftmax.OVER_ALL
        if sigmoid:
            softmax = ExpertSoftmax.SIGMOID_OVER_USED if renormalised else ExpertSoftmax.SIGMOID
        scores = self.linear(routed_by or x, "ffn_gate_inp", count)
        gate = self.matrix("ffn_gate_exps", x.width, experts=count)
        up = self.matrix("ffn_up_exps", x.width, gate.rows, experts=count)
        down = self.matrix("ffn_down_exps", gate.rows, x.width, experts=count)
        out = BufferRef("ffn_down_exps", x.width)
        scales = self.vector("ffn_down_exps.scale", count) if self.has("ffn_down_exps.scale") else ()
        routing = {"scores": scores, "used": used, "softmax": softmax, "scales": scales}
        if sigmoid and self.has("exp_probs_b.bias"):
            routing["choice_bias"] = self.vector("exp_probs_b.bias", count)
        self.emit("experts", x=x, **routing, gate=gate, up=up, down=down, activation=activation, out=out)
        return out

    def logits(self, x: BufferRef, scale: float = 1.0) -> BufferRef:
        """The final norm and the output head."""
        return self.output_head(self.scale(self.norm(x, "output_norm"), scale))

    def output_head(self, x: BufferRef) -> BufferRef:
        self.hidden = x
        name = "output" if self.has("output.weight") else "token_embd"
        weights, out = (
            self.matrix(name, x.width, self.shape.vocabulary),
            BufferRef("logits", self.shape.vocabulary),
        )
        cap = self.shape.number("final_logit_softcapping", 0.0)
        self.emit("output_head", x=x, weights=weights, cap=cap, out=out)
        return out

    def constant(self, name: str, default: float) -> float:
        """A tensor of one value, which a file may leave out."""
        name = f"{name}.weight"
        return self._model.vector(self._take(name, (1,)))[0] if self.has(name) else default

    def matrix(
        self, name: str, columns: int, rows: int | None = None, *, experts: int | None = None
    ) -> MatrixRef:
        tensor = self._take(
            f"{name}.weight", (rows, columns) if experts is None else (experts, rows, columns)
        )
        rows = rows or self._model.tensors[tensor].shape[-2]
        bias = self.vector(f"{name}.bias", rows * (experts or 1)) if self.has(f"{name}.bias") else None
        return MatrixRef(tensor, rows, bias)

    @property
    def _kv(self) -> KvSpec:
        assert self._layer is not None
        return self.cache_specs[self._layer]

    @property
    def _cache(self) -> dict[str, object]:
        # An encoder's KV does not outlive a step, so each of its layers writes over the first one's.
        own = 0 if self.shape.is_encoder else self._layer
        return {
            "cache": CacheRef(keeps_window(self.shape, self._kv)),
            "layer": own if self._kv.source is None else self._kv.source,
        }

    @property
    def _is_last_to_keep(self) -> bool:
        assert self._layer is not None
        return all(spec.source is not None for spec in self.cache_specs[self._layer + 1 :])

    def _products(self, x: BufferRef, matrices: dict[str, MatrixRef]) -> list[BufferRef]:
        outputs = [(matrix, BufferRef(name, matrix.rows)) for name, matrix in matrices.items()]
        self.emit("linear", x=x, outputs=outputs)
        return [buffer for _, buffer in outputs]

    def _rotary_divisors(self) -> list[float] | None:
        name = "rope_freqs.weight"
        if self.has(_LONG_FACTORS):
            # Chosen once, as in llama.cpp: a switch in mid-sequence would outdate every cached key.
            is_long = self._context > unscaled_context(self.shape)
            name, self.variant = (_LONG_FACTORS, "long") if is_long else (_SHORT_FACTORS, "")
        elif not self.has(name):
            return None
        return self._model.vector(self._take(name, (None,)))

    def vector(self, name: str, size: int) -> VectorRef:
        return VectorRef(self._take(name, (size,)))

    def _full_name(self, name: str) -> str:
        return name if self._layer is None else f"blk.{self._layer}.{name}"

    def has(self, name: str) -> bool:
        return self._full_name(name) in self._model.tensors

    def _take(self, name: str, shape: tuple[int | None, ...]) -> str:
        """A tensor's full name, once it is known to have this shape. None stands for any size."""
        name = self._full_name(name)
        if name not in self._model.tensors:
            raise ModelError(f"it lacks the tensor {name}")
        found = self._model.tensors[name].shape
        if shape[0] == 1 and len(found) == len(shape) - 1:  # GGUF may drop such an axis
            shape = shape[1:]
        if len(found) != len(shape) or any(
            size not in (None, got) for size, got in zip(shape, found, strict=True)
        ):
            wanted = " x ".join(str(size or "any") for size in shape)
            raise ModelError(f"its tensor {name} is {' x '.join(map(str, found))}, but should be {wanted}")
        self._unused.discard(name)
        return name
