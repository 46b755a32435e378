"""Loading the settings: a flag beats a BYHEART_* variable, which beats the config file."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, PydanticBaseSettingsSource, SettingsConfigDict

from byheart.config.files import Given, read_config, read_settings_file
from byheart.config.groups import (
    AnswerSettings,
    DateSettings,
    EngineSettings,
    Names,
    PassageSettings,
    ServerSettings,
    UserPath,
    setting,
)
from byheart.errors import SettingsError

_VARIABLE_PREFIX = "BYHEART_"

# llama.cpp's ways to say "choose for me", which are all None here.
_AUTOMATIC = {"threads": (-1, 0), "ctx_size": (0,), "seed": (-1,), "max_tokens": (-1,)}


class _Variables(EnvSettingsSource):
    def __call__(self) -> dict[str, Any]:
        """Beside a service named byheart, Kubernetes and Docker's links set BYHEART_PORT=tcp://HOST:PORT."""
        values = super().__call__()
        if str(values.get("port")).startswith(("tcp://", "udp://", "sctp://")):
            del values["port"]
        return values


class Settings(BaseSettings, EngineSettings, AnswerSettings, PassageSettings, DateSettings, ServerSettings):
    model_config = SettingsConfigDict(
        env_prefix=_VARIABLE_PREFIX,
        env_ignore_empty=True,
        enable_decoding=False,  # a variable's list has commas, and is no JSON
        frozen=True,
        hide_input_in_errors=True,
    )

    config: Path | None = setting(
        None, "--config FILE", "Read settings from a .toml file, or from Reame's INI file."
    )
    home: UserPath = Path("~/.byheart")
    model: Names = []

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

    @classmethod
    def flags(cls, name: str) -> list[str]:
        """A field's spellings on the command line and then, unless it is a switch, the name of its value."""
        extra = cls.model_fields[name].json_schema_extra
        return str(extra["flags"]).split() if isinstance(extra, dict) else []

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
        chosen["api_key"] = Given(
            read_settings_file(Path(str(file.value))).strip(), f"the key in {file.value}"
        )
    return chosen


def _variable(name: str) -> str:
    return _VARIABLE_PREFIX + name.upper()
