"""Small random GGUF files for the llama.cpp backend, with states, windows and heads.

Their layers change a token's embedding only in part, and their heads pass it on. So a head guesses
the next token often, but not always.
"""

import numpy as np
from gguf import GGUFValueType, GGUFWriter, TokenType
from tokenizers import pre_tokenizers

WIDTH, INNER, HEAD = 64, 96, 32
CONTROL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
PIECES = [*CONTROL, *sorted(pre_tokenizers.ByteLevel.alphabet()), "he"]
VOCABULARY = len(PIECES)
WINDOW = 16
CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m['role'] + '\\n' + m['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
_TYPES = {bool: "BOOL", int: "UINT32", float: "FLOAT32"}


class Builder:
    def __init__(self, architecture, **metadata):
        self.architecture = architecture
        self.random = np.random.default_rng(0)
        self.tensors = {}
        self.metadata = {
            "context_length": 2048,
            "embedding_length": WIDTH,
            "feed_forward_length": INNER,
            "attention.head_count": 2,
            "attention.head_count_kv": 1,
            "attention.key_length": HEAD,
            "attention.value_length": HEAD,
            "attention.layer_norm_rms_epsilon": 1e-6,
        } | {key.replace("__", "."): value for key, value in metadata.items()}

    def add(self, name, *shape, scale=1.0):
        values = self.random.normal(0, scale / np.sqrt(shape[-1]), shape)
        self.tensors[name if name.endswith(("bias", "_a", "_b", "_d")) else f"{name}.weight"] = values

    def fill(self, names, width, value=1.0):
        self.tensors |= {f"{name}.weight": np.full(width, value) for name in names}

    def add_ends(self):
        self.add("token_embd", VOCABULARY, WIDTH, scale=8)
        self.add("output", VOCABULARY, WIDTH, scale=4)
        self.tensors["output.weight"][: len(CONTROL)] = 0  # so that answers run to their limit
        self.fill(["output_norm"], WIDTH)

    def add_feed_forward(self, layer, width=WIDTH):
        self.add(f"blk.{layer}.ffn_gate", INNER, width)
        self.add(f"blk.{layer}.ffn_up", INNER, width)
        self.add(f"blk.{layer}.ffn_down", width, INNER, scale=0.3)

    def add_attention(self, layer, queries, scale=1.0):
        self.add(f"blk.{layer}.attn_q", queries, WIDTH)
        self.add(f"blk.{layer}.attn_k", HEAD, WIDTH)
        self.add(f"blk.{layer}.attn_v", HEAD, WIDTH)
        self.add(f"blk.{layer}.attn_output", WIDTH, 2 * HEAD, scale=scale)

    def write(self, path):
        writer = GGUFWriter(path, self.architecture)
        for key, value in self.metadata.items():
            key = f"{self.architecture}.{key}"
            if isinstance(value, list):
                writer.add_array(key, value)
            else:
                writer.add_key_value(key, value, GGUFValueType[_TYPES[type(value)]])
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_list(PIECES)
        writer.add_token_types([TokenType.CONTROL if p in CONTROL else TokenType.NORMAL for p in PIECES])
        writer.add_token_merges(["h e"])
        writer.add_bos_token_id(0)
        writer.add_eos_token_id(2)
        writer.add_chat_template(CHATML)
        return _finish(writer, self.tensors, path)


def _finish(writer, tensors, path):
    for name, values in tensors.items():
        writer.add_tensor(name, values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def qwen35(path, *, head=True):
    """Recurrent layers and attention layers by turns, and a head. llama.cpp can roll its state back."""
    model = Builder(
        "qwen35",
        block_count=4 + head,
        nextn_predict_layers=int(head),
        full_attention_interval=2,
        rope__dimension_count=16,
        rope__dimension_sections=[3, 3, 2, 0],
        ssm__conv_kernel=4,
        ssm__inner_size=2 * HEAD,
        ssm__state_size=HEAD,
        ssm__time_step_rank=2,
        ssm__group_count=1,
    )
    model.add_ends()
    for layer in range(4 + head):
        block = f"blk.{layer}"
        model.fill([f"{block}.attn_norm", f"{block}.post_attention_norm"], WIDTH)
        model.add_feed_forward(layer)
        if layer in (0, 2):
            model.add(f"{block}.attn_qkv", 4 * HEAD, WIDTH)
            model.add(f"{block}.attn_gate", 2 * HEAD, WIDTH)
            model.add(f"{block}.ssm_conv1d", 4 * HEAD, 4)
            model.add(f"{block}.ssm_dt.bias", 2)
            model.tensors[f"{block}.ssm_a"] = np.array([-0.02, -0.2])
            model.add(f"{block}.ssm_beta", 2, WIDTH)
            model.add(f"{block}.ssm_alpha", 2, WIDTH)
            model.fill([f"{block}.ssm_norm"], HEAD)
            model.add(f"{block}.ssm_out", WIDTH, 2 * HEAD, scale=0.4)
        else:
            model.add_attention(layer, 4 * HEAD)
            model.fill([f"{block}.attn_q_norm", f"{block}.attn_k_norm"], HEAD, 1.2)
    if head:
        model.add("blk.4.nextn.eh_proj", WIDTH, 2 * WIDTH, scale=0.1)
        model.tensors["blk.4.nextn.eh_proj.weight"] += np.eye(WIDTH, 2 * WIDTH)
        model.fill(["blk.4.nextn.enorm", "blk.4.nextn.hnorm"], WIDTH)
    return model.write(path)


def mamba(path):
    """No attention at all, and a state that llama.cpp cannot roll back."""
    model = Builder(
        "mamba",
        block_count=2,
        attention__head_count=0,
        attention__head_count_kv=0,
        ssm__conv_kernel=4,
        ssm__inner_size=2 * WIDTH,
        ssm__state_size=16,
        ssm__time_step_rank=4,
    )
    model.add_ends()
    for block in ("blk.0", "blk.1"):
        model.fill([f"{block}.attn_norm"], WIDTH)
        model.add(f"{block}.ssm_in", 4 * WIDTH, WIDTH)
        model.add(f"{block}.ssm_conv1d", 2 * WIDTH, 4)
        model.add(f"{block}.ssm_conv1d.bias", 2 * WIDTH)
        model.add(f"{block}.ssm_x", 4 + 2 * 16, 2 * WIDTH)
        model.add(f"{block}.ssm_dt", 2 * WIDTH, 4)
        model.add(f"{block}.ssm_dt.bias", 2 * WIDTH)
        model.tensors[f"{block}.ssm_a"] = np.full((2 * WIDTH, 16), -0.1)
        model.add(f"{block}.ssm_d", 2 * WIDTH)
        model.add(f"{block}.ssm_out", WIDTH, 2 * WIDTH, scale=0.3)
    return model.write(path)


def _gemma(architecture, pattern, width, **metadata):
    model = Builder(
        architecture,
        block_count=len(pattern),
        embedding_length=width,
        attention__sliding_window=WINDOW,
        attention__sliding_window_pattern=pattern,
        attention__key_length_swa=HEAD,
        attention__value_length_swa=HEAD,
        **metadata,
    )
    for layer in range(len(pattern)):
        block = f"blk.{layer}"
        model.fill([f"{block}.attn_norm", f"{block}.ffn_norm"], width)
        model.fill([f"{block}.post_attention_norm", f"{block}.post_ffw_norm"], width, 1.2)
        model.fill([f"{block}.attn_q_norm"], HEAD, 0.3)
        model.fill([f"{block}.layer_output_scale"], 1)
        model.add_feed_forward(layer, width)
    model.fill(["rope_freqs"], HEAD // 2)
    return model


def _gemma4():
    model = _gemma("gemma4", [True, False] * 2, WIDTH, embedding_length_per_layer_input=0)
    model.add_ends()
    for layer in range(4):
        model.add_attention(layer, 2 * HEAD)
        model.fill([f"blk.{layer}.attn_k_norm"], HEAD)
    return model


def gemma4(path, **metadata):
    """Half of its layers see only a window."""
    model = _gemma4()
    model.metadata |= {key.replace("__", "."): value for key, value in metadata.items()}
    return model.write(path)


def gemma4_assistant(path):
    width = WIDTH + 32
    model = _gemma(
        "gemma4-assistant", [True, False], width, embedding_length_out=WIDTH, nextn_predict_layers=2
    )
    model.tensors["token_embd.weight"] = _gemma4().tensors["output.weight"] @ np.eye(WIDTH, width)
    model.fill(["output_norm"], width)
    model.add("nextn.pre_projection", width, 2 * WIDTH, scale=0.1)
    model.tensors["nextn.pre_projection.weight"][:WIDTH, :WIDTH] += np.eye(WIDTH)
    model.add("nextn.post_projection", WIDTH, width)
    for layer in range(2):
        model.add(f"blk.{layer}.attn_q", 2 * HEAD, width)
        model.add(f"blk.{layer}.attn_output", width, 2 * HEAD)
    return model.write(path)


def adapter(path, architecture, seed):
    writer, random = GGUFWriter(path, architecture), np.random.default_rng(seed)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 4.0)
    name = "blk.0.ffn_down.weight"
    tensors = {
        f"{name}.lora_a": random.normal(size=(4, INNER)),
        f"{name}.lora_b": random.normal(size=(WIDTH, 4)),
    }
    return _finish(writer, tensors, path)
