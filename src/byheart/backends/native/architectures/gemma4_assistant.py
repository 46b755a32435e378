"""Gemma 4's assistant: a few small layers that guess the next token, with the KV of the model itself.

It keeps nothing. All guesses of a draft are made at the position after the model's last token.
"""

import math

from byheart.backends.native.architectures import gemma4
from byheart.backends.native.assistant import AssistantGraph
from byheart.backends.native.operations import BufferRef, hidden_input

cache_specs = gemma4.attention_of_layers


def build(g: AssistantGraph) -> BufferRef:
    width = g.shape.count("embedding_length_out")  # the model's
    angles = gemma4.angles_by_window(g)
    embedding = g.scale(g.embed_as_the_model(), math.sqrt(width))  # [1][width]
    x = g.linear(g.join(embedding, hidden_input(width)), "nextn.pre_projection", g.shape.width)
    for kv in g.layers():
        gemma4.add_attention_and_mlp(g, x, kv, angles[kv.window and g.shape.window])
        g.scale(x, g.constant("layer_output_scale", 1.0))
    x = g.norm(x, "output_norm")  # [1][its own width]
    g.hidden = g.linear(x, "nextn.post_projection", width)
    return g.linear(x, "output" if g.has("output.weight") else "token_embd", g.shape.vocabulary)
