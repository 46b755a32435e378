"""The one typed home of every setting: a flag beats a BYHEART_* variable, which beats the config file."""

import datetime
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, SecretStr, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, PydanticBaseSettingsSource, SettingsConfigDict

from byheart.config.files import Given, read_config, read_text
from byheart.errors import SettingsError

MAX_CANDIDATES = 16  # for best_of and n

_VARIABLE_PREFIX = "BYHEART_"

# llama.cpp's ways to say "choose for me", which are all None here.
_AUTOMATIC = {"threads": (-1, 0), "ctx_size": (0,), "seed": (-1,), "max_tokens": (-1, -2)}


class _Variables(EnvSettingsSource):
    def __call__(self) -> dict[str, Any]:
        """Beside a service named byheart, Kubernetes and Docker's links set BYHEART_PORT=tcp://HOST:PORT."""
        values = super().__call__()
        if str(values.get("port")).startswith(("tcp://", "udp://", "sctp://")):
            del values["port"]
        return values


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=_VARIABLE_PREFIX,
        env_ignore_empty=True,
        enable_decoding=False,  # a variable's list has commas, and is no JSON
        frozen=True,
        hide_input_in_errors=True,
    )

    config: Path | None = None  # the file that `load` reads
    home: Path = Path("~/.byheart")
    model: list[str] = []  # for a command that names none

    # The engine. None leaves the choice to it.
    backend: Literal["native", "llamacpp"] | None = None
    threads: int | None = Field(default=None, ge=-1, le=1024)
    ctx_size: int | None = Field(default=None, ge=0)
    kv_type: Literal["f16", "q8_0", "q4_0"] | None = None
    kv_memory_mb: int | None = Field(default=None, ge=1)
    parallel: int = Field(default=16, ge=1)  # sequences at once
    step_tokens: int = Field(default=256, ge=1)  # a step's token budget
    tile_tokens: int | None = Field(default=None, ge=16, le=64, multiple_of=16)
    cache: bool = True
    cache_dir: Path | None = None  # see `cache_folder`
    cache_size_mb: int | None = Field(default=None, ge=1)  # one cap on the disk, for all models
    cache_days: float | None = Field(default=None, gt=0, allow_inf_nan=False)  # None: nothing expires
    shared_store: SecretStr | None = None  # a URL, which may hold a password
    speculation: bool = True
    draft_model: str | None = None
    draft_max: int | None = Field(default=None, ge=0)  # a ceiling on drafted tokens
    isa: str | None = None  # the backend knows which ones this CPU can run
    mlock: bool = False
    pin_threads: bool = False
    date: datetime.date | None = None  # pins the date that chat templates print

    # The llama.cpp backend. Any of these chooses it.
    gpu_layers: int | None = Field(default=None, ge=-1, lt=2**31)  # -1: all
    devices: list[str] = []
    split_mode: Literal["none", "layer", "row", "tensor"] | None = None
    tensor_split: list[Annotated[float, Field(ge=0, allow_inf_nan=False)]] = []
    lora: Path | None = None

    # Images and video.
    mmproj: Path | None = None
    image_detail: Literal["auto", "low", "high"] = "auto"  # for images that ask for none
    video_frames: int = Field(default=16, ge=1, le=256)
    fetch_hosts: list[str] = []  # those that media may be fetched from; * is any public one

    # Defaults for requests that omit them. `Sampling` holds the ranges, and the values for None.
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    repeat_penalty: float | None = None
    seed: int | None = None
    max_tokens: int | None = Field(default=None, ge=-2)
    system: str | None = None
    best_of: int = Field(default=1, ge=1, le=MAX_CANDIDATES)

    date_order: Literal["dmy", "mdy", "ymd"] | None = None  # how a batch reads 03/04/20; None: by the row

    # Finding passages of long documents.
    passages: int = Field(default=4, ge=1, le=64)
    embedder: str = Field(default="all-minilm-l6-v2", min_length=1)
    reranker: str = Field(default="ms-marco-minilm-l6-v2", min_length=1)

    # The server.
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8080, ge=0, le=65535)  # 0 takes any free port
    alias: list[str] = []
    memory_mb: int | None = Field(default=None, ge=1)  # one budget for all models
    api_key: SecretStr | None = None
    api_key_file: Path | None = None  # `load` reads it into `api_key`
    no_auth: bool = False
    tls_cert: Path | None = None
    tls_key: Path | None = None  # None: the key is in the certificate's file
    cors_origins: list[str] = []
    allowed_hosts: list[str] = []
    max_body_mb: int = Field(default=8, ge=1)
    max_queue: int = Field(default=256, ge=0)
    max_sessions_mb: int = Field(default=1024, ge=1)  # of each tenant
    max_files_mb: int = Field(default=10240, ge=1)  # of each tenant, with its batches
    drain_seconds: float = Field(default=5, ge=0, allow_inf_nan=False)  # Docker kills 10 s after SIGTERM

    _origins: dict[str, str] = PrivateAttr(default_factory=dict)
    _tenant: str = PrivateAttr(default="")  # private, since only a key may say who the tenant is

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, _Variables(settings_cls)

    @classmethod
    def load(cls, given: Mapping[str, Any], *, spell: Callable[[str], str] = str) -> Self:
        """Lay the given values over the environment, and both over the file. None counts as not given.

        `spell` turns a field's name into what the user typed, for error messages.
        """
        for name in given:
            if name not in cls.model_fields:
                raise SettingsError(f"there is no setting named {spell(name)}")
        flags = {name: Given(value, spell(name)) for name, value in given.items() if value is not None}
        variables = {name: Given(value, _variable(name)) for name, value in _Variables(cls)().items()}
        config = (variables | flags).get("config")
        file = read_config(Path(config.value), cls.model_fields.keys() - {"config"}) if config else {}
        chosen = _overlay(file, variables, flags)
        try:
            settings = cls(**{name: value for name, (value, _) in chosen.items()})
        except ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0])
            origin = chosen[name].origin if name in chosen else _variable(name)
            value = "that" if name in ("api_key", "shared_store") else repr(fault["input"])
            cause = fault["msg"].removeprefix("Value error, ")
            raise SettingsError(f"{origin} cannot be {value}: {cause}") from None
        settings._origins = {name: origin for name, (_, origin) in chosen.items()}
        if settings.tls_key and not settings.tls_cert:
            raise SettingsError(f"{settings.origin('tls_key')} needs a certificate too: give --tls-cert")
        return settings

    def origin(self, name: str) -> str:
        """The flag, keyword, variable or key that set a field, for errors that are found later."""
        return self._origins.get(name, _variable(name))

    def for_tenant(self, tenant: str) -> Self:
        """A copy for one tenant's work. What is built from it reuses nothing of another tenant's."""
        settings = self.model_copy()
        settings._tenant = tenant
        return settings

    @property
    def tenant(self) -> str:
        return self._tenant

    @property
    def cache_folder(self) -> Path:
        """Always a folder of its own, since it is made private and what is in it gets deleted."""
        return self.cache_dir / "byheart-cache" if self.cache_dir else self.home / "cache"

    @property
    def packed_folder(self) -> Path:
        """For what is made from a model's files once. It can be deleted at any time."""
        return self.home / "models" / "packed"

    @property
    def drafts_are_on(self) -> bool:
        return self.speculation and self.draft_max != 0

    def make_home(self) -> Path:
        """Create the home folder, for its owner alone: it will hold what users wrote."""
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SettingsError(
                f"cannot create {self.home}: {error.strerror}; set {_variable('home')} to a writable folder"
            ) from None
        return self.home

    @field_validator("*", mode="before")
    @classmethod
    def _only_switches_are_booleans(cls, value: object, info: ValidationInfo) -> object:
        """pydantic would take `threads = true` for one thread."""
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation is not bool:
            raise ValueError("it is not a switch")
        return value

    @field_validator("home", "cache_dir", "lora", "mmproj", "tls_cert", "tls_key", mode="before")
    @classmethod
    def _expand_path(cls, path: object) -> object:
        if path == "":  # which would mean the current folder
            raise ValueError("a path cannot be empty")
        try:
            return Path(path).expanduser() if isinstance(path, str | Path) else path
        except RuntimeError as error:  # a container's user may have no home directory
            raise ValueError(str(error)) from None

    @field_validator("model", "alias", "cors_origins", "allowed_hosts", "fetch_hosts", mode="before")
    @classmethod
    def _split_at_commas(cls, value: object) -> object:
        if isinstance(value, str):
            return [item.strip() for item in value.split(",") if item.strip()]
        return value

    @field_validator("devices", "tensor_split", mode="before")
    @classmethod
    def _split_as_llama_cpp_does(cls, value: object) -> object:
        return re.findall(r"[^,/\s]+", value) if isinstance(value, str) else value

    @field_validator("gpu_layers", mode="before")
    @classmethod
    def _name_all_layers(cls, value: object) -> object:
        return -1 if value in ("all", "auto") else value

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

    @field_validator(*_AUTOMATIC)
    @classmethod
    def _automatic_is_none(cls, value: int | None, info: ValidationInfo) -> int | None:
        return None if value in _AUTOMATIC[str(info.field_name)] else value


def split_model(argument: str) -> tuple[str | None, str]:
    """The name, if any, and the model of [NAME=]MODEL."""
    name, equals, model = argument.partition("=")
    if not equals or os.path.lexists(argument.partition(":")[0]):  # a path such as runs/lr=0.1:q4
        return None, argument
    if not name or not model:
        raise SettingsError(f"{argument!r} is neither MODEL nor NAME=MODEL")
    return name, model


def _overlay(*layers: dict[str, Given]) -> dict[str, Given]:
    """The last layer wins. The key and its file count as one setting."""
    chosen: dict[str, Given] = {}
    for layer in layers:
        key, file = layer.get("api_key"), layer.get("api_key_file")
        if key and file:
            raise SettingsError(f"give {key.origin} or {file.origin}, not both")
        if key:
            chosen.pop("api_key_file", None)
        chosen |= layer
    if file := chosen.get("api_key_file"):
        chosen["api_key"] = Given(read_text(Path(str(file.value))).strip(), f"the key in {file.value}")
    return chosen


def _variable(name: str) -> str:
    return _VARIABLE_PREFIX + name.upper()
