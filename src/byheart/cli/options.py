"""The arguments and flags that commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import typer

from byheart.config.settings import Settings

MODEL_HELP = "A catalog name, owner/repo[:quant] on Hugging Face, a .gguf file or a safetensors folder."

ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
# For commands that also take the model as llama.cpp does.
OptionalModelArgument = Annotated[str | None, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
ModelFlag = Annotated[
    str | None, typer.Option("--model", "-m", metavar="MODEL", help="The same as the MODEL argument.")
]
RawFlag = Annotated[
    bool,
    typer.Option(
        "--no-cnv", "-no-cnv", "--no-conversation", help="Continue the text, with no chat template."
    ),
]


class Flag(NamedTuple):
    """How a field of `Settings` is typed. Values stay text, so flags and variables parse alike."""

    names: str  # the first is the one that errors use
    metavar: str | None  # None: a switch
    help: str
    repeats: bool = False


LLAMACPP = {
    "backend": Flag("--backend", "NAME", "native or llamacpp; by default native, if it can run the model."),
    "gpu_layers": Flag("-ngl --gpu-layers --n-gpu-layers", "N", "How many layers go to GPUs, or all."),
    "devices": Flag("-dev --device", "NAMES", "The GPUs to use, such as CUDA0,CUDA1; or none."),
    "split_mode": Flag("-sm --split-mode", "MODE", "How GPUs share a model: none, layer, row or tensor."),
    "tensor_split": Flag("-ts --tensor-split", "SHARES", "Each GPU's share of the model, such as 3,1."),
    "lora": Flag("--lora", "FILE", "A LoRA adapter, as GGUF."),
}
ENGINE = LLAMACPP | {
    "threads": Flag("--threads -t", "N", "Threads; by default the physical cores that are allowed."),
    "ctx_size": Flag("--ctx-size -c", "N", "The most tokens in a prompt and its answer; 0 is automatic."),
    "kv_type": Flag("--kv-type --cache-type-k --ctk -ctk", "TYPE", "The KV cache's type: f16, q8_0 or q4_0."),
    "kv_memory_mb": Flag("--kv-memory-mb", "N", "The KV cache's budget; by default a share of the memory."),
    "parallel": Flag("--parallel -np", "N", "The most requests that run at once; others wait."),
    "cache": Flag("--cache/--no-cache", None, "Whether work is reused between requests."),
    "cache_dir": Flag("--cache-dir", "FOLDER", "Keep the cache under this folder, not in the home."),
    "cache_size_mb": Flag("--cache-size-mb", "N", "The most disk that the cache takes, for all models."),
    "cache_days": Flag("--cache-days", "X", "Erase what the cache has not used for X days."),
    "shared_store": Flag("--shared-store", "URL", "Share the cache with other machines: redis://HOST:PORT."),
    "speculation": Flag("--speculation/--no-speculation", None, "Whether tokens are drafted ahead."),
    "draft_model": Flag("--draft-model -md", "MODEL", "A small model with the same vocabulary, for drafts."),
    "draft_max": Flag("--draft-max", "N", "The most tokens drafted for one answer in a step."),
    "isa": Flag("--isa", "NAME", "Force an instruction set: avx512_vnni, avx2, neon or portable."),
    "mlock": Flag("--mlock/--no-mlock", None, "Whether the weights are locked in RAM."),
    "step_tokens": Flag("--step-tokens", "N", "The most tokens in a step; 256 by default."),
    "tile_tokens": Flag("--tile-tokens", "N", "How many tokens pass the weights together: 16, 32, 48 or 64."),
    "pin_threads": Flag("--pin-threads/--no-pin-threads", None, "Whether each thread keeps to one core."),
    "date": Flag("--date", "YYYY-MM-DD", "Pin the date that chat templates print."),
    "mmproj": Flag("--mmproj -mm", "FILE", "The model's projector, a GGUF file, for images and video."),
    "image_detail": Flag("--image-detail", "LEVEL", "How closely images are read: auto, low or high."),
    "video_frames": Flag("--video-frames", "N", "The most frames taken from a video; 16 by default."),
    "fetch_hosts": Flag("--fetch-host", "NAME", "A host that images may be fetched from.", repeats=True),
}
ANSWERS = {
    "system": Flag("--system --system-prompt -sys", "TEXT", "The system message."),
    "max_tokens": Flag("--max-tokens --n-predict -n", "N", "The most tokens in an answer; -1 is no limit."),
    "temperature": Flag("--temp --temperature", "X", "The temperature; 0 always picks the likeliest token."),
    "top_k": Flag("--top-k", "N", "Sample from the N likeliest tokens; 0 is off."),
    "top_p": Flag("--top-p", "X", "Sample from the likeliest tokens that add up to X; 1 is off."),
    "min_p": Flag("--min-p", "X", "Drop tokens less than X times as likely as the likeliest; 0 is off."),
    "repeat_penalty": Flag("--repeat-penalty", "X", "Penalise the last 64 tokens; 1 is off."),
    "seed": Flag("--seed -s", "N", "The seed for sampling; -1 draws a new one for each answer."),
    "best_of": Flag("--best-of", "N", "Let N candidates vote on the answer."),
}
PASSAGES = {
    "passages": Flag("--passages", "N", "How many passages of long documents the model reads; 4 by default."),
    "embedder": Flag("--embedder", "MODEL", "What embeds texts; all-minilm-l6-v2 by default."),
    "reranker": Flag("--reranker", "MODEL", "What ranks passages; ms-marco-minilm-l6-v2 by default."),
}
DATES = {"date_order": Flag("--date-order", "ORDER", "How a date such as 03/04/20 is read: dmy, mdy or ymd.")}
SERVER = {
    "host": Flag("--host", "ADDRESS", "The address to listen on; 127.0.0.1 by default."),
    "port": Flag("--port", "N", "The port to listen on; 8080 by default, and 0 takes any free one."),
    "alias": Flag("--alias -a", "NAME", "Another name for the first model.", repeats=True),
    "memory_mb": Flag("--memory-mb", "N", "One memory budget for all models."),
    "api_key": Flag("--api-key", "KEY", "The key that clients must send."),
    "api_key_file": Flag("--api-key-file", "FILE", "A file with that key, which keeps it out of `ps`."),
    "no_auth": Flag("--no-auth", None, "Serve beyond this machine with no key."),
    "tls_cert": Flag("--tls-cert --ssl-cert-file", "FILE", "Serve HTTPS with this PEM certificate chain."),
    "tls_key": Flag("--tls-key --ssl-key-file", "FILE", "The certificate's private key."),
    "cors_origins": Flag("--cors-origin", "ORIGIN", "A web origin that may call the server.", repeats=True),
    "allowed_hosts": Flag("--allowed-host", "NAME", "A host name that the server answers to.", repeats=True),
    "max_body_mb": Flag("--max-body-mb", "N", "The largest request body; 8 by default."),
    "max_queue": Flag("--max-queue", "N", "The most requests that wait; 256 by default."),
    "max_sessions_mb": Flag("--max-sessions-mb", "N", "Each tenant's disk for sessions; 1024 by default."),
    "max_files_mb": Flag(
        "--max-files-mb", "N", "Each tenant's disk for files and batches; 10240 by default."
    ),
    "drain_seconds": Flag("--drain-seconds", "X", "How long answers get at shutdown; 5 by default."),
}
_CONFIG = Flag("--config", "FILE", "Read settings from a .toml file, or from Reame's INI file.")
_FLAGS = ENGINE | ANSWERS | PASSAGES | DATES | SERVER | {"config": _CONFIG}

Command = Callable[..., None]


def with_settings(*fields: str) -> Callable[[Command], Command]:
    """Give a command --config and the flags for these fields of `Settings`, and pass it `settings`."""
    fields = (*fields, "config")

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            given = {field: _joined(arguments.pop(field)) for field in fields}
            command(**arguments, settings=Settings.load(given, spell=_first_name))

        # typer reads a command's flags from its signature.
        own = [item for item in inspect.signature(command).parameters.values() if item.name != "settings"]
        parameters = [*own, *(_parameter(field) for field in fields)]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def _joined(value: object) -> object:
    """A repeated flag as its variable would have it."""
    return ",".join(value) if isinstance(value, list) else value


def _first_name(field: str) -> str:
    return _FLAGS[field].names.split()[0]


def _parameter(field: str) -> inspect.Parameter:
    flag = _FLAGS[field]
    option = typer.Option(*flag.names.split(), metavar=flag.metavar, help=flag.help, show_default=False)
    if flag.repeats:
        return _keyword(field, Annotated[list[str] | None, option])
    return _keyword(field, Annotated[str | None, option] if flag.metavar else Annotated[bool | None, option])


def _keyword(name: str, annotation: object) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
