"""The further building blocks of an encoder's architecture."""

from byheart.backends.native._core import Activation
from byheart.backends.native.graph import Graph
from byheart.backends.native.operations import BufferRef


class EncoderGraph(Graph):
    def positions(self) -> BufferRef:
        table = self.matrix("position_embd", self.shape.width, self.shape.trained_context)
        out = BufferRef("embedding", self.shape.width)
        self.emit("embed_position", table=table, out=out)
        return out

    def segments(self) -> BufferRef:
        out = BufferRef("embedding", self.shape.width)
        self.emit("embed_segment", table=self.matrix("token_types", self.shape.width), out=out)
        return out

    def layer_norm(self, x: BufferRef, name: str) -> None:
        weight, bias = self.vector(f"{name}.weight", x.width), self.vector(f"{name}.bias", x.width)
        self.emit("layer_norm", target=x, weight=weight, bias=bias, epsilon=self.shape.epsilon)

    def activate(self, x: BufferRef, activation: Activation) -> BufferRef:
        self.emit("activate", target=x, activation=activation)
        return x

    def pool(self, x: BufferRef) -> None:
        """From here on, each text has one row."""
        if self.shape.pooling == "mean":
            self.emit("average_texts", target=x)
            self.emit("keep_outputs", buffers=[x])
