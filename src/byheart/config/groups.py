"""Every setting, declared once: its type, default, limits, flags and help. Commands take them by group.

A default of None leaves the choice to byheart.
"""

import datetime
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, SecretStr, field_validator

MAX_CANDIDATES = 16  # for best_of and n


def setting(default: Any, flags: str, help: str, **limits: Any) -> Any:
    """`flags` ends in the name of the value, unless it is a switch. Errors use the first flag."""
    return Field(default, description=help, json_schema_extra={"flags": flags}, **limits)


def _expand_path(path: object) -> object:
    if path == "":  # which would mean the current folder
        raise ValueError("a path cannot be empty")
    try:
        return Path(path).expanduser() if isinstance(path, str | Path) else path
    except RuntimeError as error:  # a container's user may have no home directory
        raise ValueError(str(error)) from None


def _split_at_commas(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


UserPath = Annotated[Path, BeforeValidator(_expand_path)]
Names = Annotated[list[str], BeforeValidator(_split_at_commas)]
_Share = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Group(BaseModel, defer_build=True):
    """Only `Settings`, which has all the groups, is ever made."""


class LlamaCppSettings(_Group):
    """Any of these but `backend` chooses the llama.cpp backend."""

    backend: Literal["native", "llamacpp"] | None = setting(
        None, "--backend NAME", "native or llamacpp; by default native, if it can run the model."
    )
    gpu_layers: int | None = setting(
        None, "-ngl --gpu-layers --n-gpu-layers N", "How many layers go to GPUs, or all.", ge=-1, lt=2**31
    )
    devices: Names = setting([], "-dev --device NAMES", "The GPUs to use, such as CUDA0,CUDA1; or none.")
    split_mode: Literal["none", "layer", "row", "tensor"] | None = setting(
        None, "-sm --split-mode MODE", "How GPUs share a model: none, layer, row or tensor."
    )
    tensor_split: Annotated[list[_Share], BeforeValidator(_split_at_commas)] = setting(
        [], "-ts --tensor-split SHARES", "Each GPU's share of the model, such as 3,1."
    )
    lora: UserPath | None = setting(None, "--lora FILE", "A LoRA adapter, as GGUF.")

    @field_validator("gpu_layers", mode="before")
    @classmethod
    def _name_all_layers(cls, value: object) -> object:
        return -1 if value == "all" else value


class EngineSettings(LlamaCppSettings):
    threads: int | None = setting(
        None, "--threads -t N", "Threads; by default the physical cores that are allowed.", ge=-1, le=1024
    )
    ctx_size: int | None = setting(
        None, "--ctx-size -c N", "The most tokens in a prompt and its answer; 0 is automatic.", ge=0
    )
    kv_type: Literal["f16", "q8_0", "q4_0"] | None = setting(
        None, "--kv-type --cache-type-k --ctk -ctk TYPE", "The KV cache's type: f16, q8_0 or q4_0."
    )
    kv_memory_mb: int | None = setting(
        None, "--kv-memory-mb N", "The KV cache's budget; by default a share of the memory.", ge=1
    )
    parallel: int = setting(16, "--parallel -np N", "The most requests that run at once; others wait.", ge=1)
    cache: bool = setting(True, "--cache/--no-cache", "Whether work is reused between requests.")
    cache_dir: UserPath | None = setting(None, "--cache-dir FOLDER", "Keep the cache under this folder.")
    cache_size_mb: int | None = setting(
        None, "--cache-size-mb N", "The most disk that the cache takes, for all models.", ge=1
    )
    cache_days: float | None = setting(
        None, "--cache-days X", "Erase what the cache has not used for X days.", gt=0, allow_inf_nan=False
    )
    shared_store: SecretStr | None = setting(  # a URL may hold a password
        None, "--shared-store URL", "Share the cache with other machines: redis://HOST:PORT."
    )
    speculation: bool = setting(True, "--speculation/--no-speculation", "Whether tokens are drafted ahead.")
    draft_model: str | None = setting(
        None, "--draft-model -md MODEL", "A small model with the same vocabulary, for drafts."
    )
    draft_max: int | None = setting(
        None, "--draft-max N", "The most tokens drafted for one answer in a step.", ge=0
    )
    isa: str | None = setting(
        None, "--isa NAME", "Force the kernels: avx512_vnni, avx_vnni, avx2, neon_i8mm, neon or portable."
    )
    mlock: bool = setting(False, "--mlock/--no-mlock", "Whether the weights are locked in RAM.")
    step_tokens: int = setting(256, "--step-tokens N", "The most tokens in a step.", ge=1)
    tile_tokens: int | None = setting(
        None, "--tile-tokens N", "Tokens in a matrix tile: 16, 32, 48 or 64.", ge=16, le=64, multiple_of=16
    )
    pin_threads: bool = setting(False, "--pin-threads/--no-pin-threads", "Keep each thread on one core.")
    date: datetime.date | None = setting(None, "--date YYYY-MM-DD", "Pin the date that chat templates print.")

    mmproj: UserPath | None = setting(None, "--mmproj -mm FILE", "The GGUF projector, for images and video.")
    image_detail: Literal["auto", "low", "high"] = setting(
        "auto", "--image-detail LEVEL", "How closely images are read: auto, low or high."
    )
    video_frames: int = setting(16, "--video-frames N", "The most frames taken from a video.", ge=1, le=256)
    fetch_hosts: Names = setting([], "--fetch-host NAME", "A host that images may be fetched from, or *.")


class AnswerSettings(_Group):
    """Defaults for requests that omit them. `Sampling` holds the ranges, and the values for None."""

    system: str | None = setting(None, "--system --system-prompt -sys TEXT", "The system message.")
    max_tokens: int | None = setting(
        None, "--max-tokens --n-predict -n N", "The most tokens in an answer; -1 is no limit.", ge=-1
    )
    temperature: float | None = setting(
        None, "--temp --temperature X", "The temperature; 0 always picks the likeliest token."
    )
    top_k: int | None = setting(None, "--top-k N", "Sample from the N likeliest tokens; 0 is off.")
    top_p: float | None = setting(
        None, "--top-p X", "Sample from the likeliest tokens that add up to X; 1 is off."
    )
    min_p: float | None = setting(
        None, "--min-p X", "Drop tokens less than X times as likely as the likeliest; 0 is off."
    )
    repeat_penalty: float | None = setting(
        None, "--repeat-penalty X", "Penalise the last 64 tokens; 1 is off."
    )
    seed: int | None = setting(None, "--seed -s N", "The sampling seed; -1 draws a new one for each answer.")
    best_of: int = setting(1, "--best-of N", "Let N candidates vote on the answer.", ge=1, le=MAX_CANDIDATES)


class PassageSettings(_Group):
    passages: int = setting(4, "--passages N", "How many passages of long documents are read.", ge=1, le=64)
    embedder: str = setting("all-minilm-l6-v2", "--embedder MODEL", "What embeds texts.", min_length=1)
    reranker: str = setting("ms-marco-minilm-l6-v2", "--reranker MODEL", "What ranks passages.", min_length=1)


class DateSettings(_Group):
    date_order: Literal["dmy", "mdy", "ymd"] | None = setting(
        None, "--date-order ORDER", "How a date such as 03/04/20 is read: dmy, mdy or ymd."
    )


class ServerSettings(_Group):
    host: str = setting("127.0.0.1", "--host ADDRESS", "The address to listen on.", min_length=1)
    port: int = setting(8080, "--port N", "The port to listen on; 0 takes any free one.", ge=0, le=65535)
    alias: Names = setting([], "--alias -a NAME", "Another name for the first model.")
    memory_mb: int | None = setting(None, "--memory-mb N", "One memory budget for all models.", ge=1)
    api_key: SecretStr | None = setting(None, "--api-key KEY", "The key that clients must send.")
    api_key_file: Path | None = setting(
        None, "--api-key-file FILE", "A file with that key, which keeps it out of `ps`."
    )
    no_auth: bool = setting(False, "--no-auth", "Serve beyond this machine with no key.")
    tls_cert: UserPath | None = setting(
        None, "--tls-cert --ssl-cert-file FILE", "Serve HTTPS with this PEM certificate chain."
    )
    tls_key: UserPath | None = setting(
        None, "--tls-key --ssl-key-file FILE", "The private key, unless the certificate's file has it."
    )
    cors_origins: Names = setting([], "--cors-origin ORIGIN", "A web origin that may call the server.")
    allowed_hosts: Names = setting([], "--allowed-host NAME", "A host name that the server answers to.")
    max_body_mb: int = setting(8, "--max-body-mb N", "The largest request body.", ge=1)
    read_seconds: float = setting(
        120, "--read-seconds X", "How long reading a request's files may take.", gt=0, le=86400
    )
    max_queue: int = setting(256, "--max-queue N", "The most requests that wait.", ge=0)
    max_sessions_mb: int = setting(1024, "--max-sessions-mb N", "Each tenant's disk for sessions.", ge=1)
    max_files_mb: int = setting(10240, "--max-files-mb N", "Each tenant's disk for uploads and jobs.", ge=1)
    drain_seconds: float = setting(  # Docker kills 10 s after SIGTERM
        5, "--drain-seconds X", "How long answers get at shutdown.", ge=0, allow_inf_nan=False
    )

    @field_validator("cors_origins")
    @classmethod
    def _spell_as_browsers_do(cls, origins: list[str]) -> list[str]:
        origins = [origin.lower().removesuffix("/") for origin in origins]
        if not all(re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/\s]+", origin) for origin in origins):
            raise ValueError("an origin is * or has a scheme and no path, such as https://app.example.com")
        return origins

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and not re.fullmatch(r"[!-~]+", key.get_secret_value()):
            raise ValueError("a key is one word of printable ASCII")
        return key
