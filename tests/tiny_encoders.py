"""Small random encoders, saved as transformers and sentence-transformers save real ones."""

import json
import string

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

from tests.tiny_models import make_tiny_model

CONTEXT = 300  # more than one span of attention
QWEN_PROMPTS = {
    "query": "Instruct: Given a web search query, retrieve relevant passages that answer the query\nQuery:",
    "document": "",
}
GEMMA_PROMPTS = {"query": "task: search result | query: ", "document": "title: none | text: "}


def make_tiny_encoder(folder, model_type, pooling):
    """`pooling` is "mean", "cls" or "rank". Returns the model and its tokenizer."""
    tokenizer = _word_pieces() if model_type == "bert" else _unigram()
    config = AutoConfig.for_model(
        model_type,
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=64,
        intermediate_size=104,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=CONTEXT if model_type == "bert" else CONTEXT + 2,
        type_vocab_size=2 if model_type == "bert" else 1,
        num_labels=1,
    )
    kind = AutoModelForSequenceClassification if pooling == "rank" else AutoModel
    model = kind.from_config(config, dtype=torch.float32, attn_implementation="eager")
    _randomise(model)
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    if pooling != "rank":
        write_json(folder / "modules.json", modules(Transformer="", Pooling="1_Pooling"))
        write_json(folder / "1_Pooling/config.json", {"pooling_mode": pooling})
    return model.eval(), tokenizer


def make_tiny_embedder(folder):
    """A Qwen3 as Qwen3-Embedding is published: without its output head, and with a marker after each text."""
    model = make_tiny_model("qwen3", folder).model
    model.config.tie_word_embeddings = False
    model.save_pretrained(folder)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    end = "<|endoftext|>"
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"$A {end}", pair=f"$A $B {end}", special_tokens=[(end, tokenizer.token_to_id(end))]
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    write_json(folder / "modules.json", modules(Transformer="", Pooling="1_Pooling", Normalize="2_Normalize"))
    write_json(folder / "1_Pooling/config.json", {"pooling_mode_lasttoken": True, "include_prompt": True})
    write_json(folder / "config_sentence_transformers.json", {"prompts": QWEN_PROMPTS})
    return model, tokenizer


def make_tiny_embedding_gemma(folder):
    """As EmbeddingGemma is published. Returns the model, with its projections, and its tokenizer."""
    # llama.cpp's converter records neither the order of the layers nor the scale of the scores.
    usual = {"layer_types": ["sliding_attention"] * 5 + ["full_attention"], "query_pre_attn_scalar": 64}
    make_tiny_model("gemma3", folder, num_hidden_layers=6, **usual).model.save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    write_json(folder / "config.json", config | {"use_bidirectional_attention": True, "sliding_window": 40})
    model = AutoModel.from_pretrained(folder, attn_implementation="eager")
    model.projections = torch.nn.Sequential(
        *(torch.nn.Linear(*sizes, bias=False) for sizes in [(128, 96), (96, 128)])
    )
    _randomise(model.projections)
    places = {
        "Transformer": "",
        "Pooling": "1_Pooling",
        "x.Dense": "2_Dense",
        "Dense": "3_Dense",
        "Normalize": "4_Normalize",
    }
    for place, linear in zip(("2_Dense", "3_Dense"), model.projections, strict=True):
        sizes = {"in_features": linear.in_features, "out_features": linear.out_features, "bias": False}
        write_json(
            folder / place / "config.json",
            sizes | {"activation_function": "torch.nn.modules.linear.Identity"},
        )
        save_file({"linear.weight": linear.weight}, folder / place / "model.safetensors")
    write_json(folder / "modules.json", modules(**places))
    write_json(folder / "1_Pooling/config.json", {"pooling_mode_mean_tokens": True, "include_prompt": True})
    write_json(folder / "config_sentence_transformers.json", {"prompts": GEMMA_PROMPTS})
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    start, end = "<|endoftext|>", "<|im_end|>"
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{start} $A {end}",
        pair=f"{start} $A {end} {start} $B {end}",
        special_tokens=[(start, 0), (end, 2)],
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    return model, tokenizer


def modules(**paths):
    return [{"type": f"sentence_transformers.models.{kind}", "path": path} for kind, path in paths.items()]


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


@torch.no_grad()
def reference(model, encoding, pooling):
    """A vector of length 1, or a logit."""
    output = model(torch.tensor([encoding.ids]), token_type_ids=torch.tensor([encoding.type_ids]))
    if pooling == "rank":
        return output.logits.item()
    rows = output.last_hidden_state[0]
    row = {"mean": rows.mean(0), "cls": rows[0], "last": rows[-1]}[pooling]
    if hasattr(model, "projections"):
        row = model.projections(row)
    return torch.nn.functional.normalize(row, dim=0).numpy()


@torch.no_grad()
def _randomise(model):
    generator = torch.Generator().manual_seed(0)
    for name, parameter in sorted(model.named_parameters()):
        noise = torch.randint(-(2**15), 2**15, parameter.shape, generator=generator) / 2**17
        parameter.copy_(noise + name.endswith("LayerNorm.weight"))


def _word_pieces():
    control = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    pieces = [*control, *string.ascii_lowercase, *"[]", *(f"##{letter}" for letter in string.ascii_lowercase)]
    tokenizer = Tokenizer(models.WordPiece({piece: index for index, piece in enumerate(pieces)}))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(control)
    return tokenizer


def _unigram():
    control = ["<s>", "<pad>", "</s>", "<unk>"]
    pieces = [(piece, 0.0) for piece in control] + [
        (piece, -3.0) for piece in "▁</>" + string.ascii_lowercase
    ]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=3))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", pair="<s> $A </s> </s> $B </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    tokenizer.add_special_tokens(control)
    return tokenizer
