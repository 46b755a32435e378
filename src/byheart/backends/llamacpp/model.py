"""A model's weights in llama.cpp, on the devices that the settings name."""

import ctypes
import logging
import os
import weakref
from pathlib import Path

from byheart.backends.llamacpp.library import Gpu, find_gpus, first_error, forget_errors, llama
from byheart.config.settings import Settings
from byheart.errors import ModelError, SettingsError

log = logging.getLogger(__name__)


def choose_gpus(settings: Settings) -> list[Gpu]:
    if settings.gpu_layers == 0 or settings.devices == ["none"]:
        return []
    present = {gpu.name.lower(): gpu for gpu in find_gpus()}
    for name in settings.devices:
        if name.lower() not in present:
            found = ", ".join(gpu.name for gpu in present.values()) or "no GPU"
            raise SettingsError(f"{settings.origin('devices')} cannot be {name!r}: llama.cpp finds {found}")
    return [present[name.lower()] for name in settings.devices] or list(present.values())


class LlamaModel:
    """Its memory is freed when the last context and tokenizer that use it are gone."""

    def __init__(self, path: Path, settings: Settings, *, with_head: bool = False) -> None:
        self.gpus = choose_gpus(settings)
        if settings.gpu_layers and not self.gpus and not settings.devices:
            log.warning(
                "llama.cpp finds no GPU, so the model runs on the CPU; it may have been built without one"
            )
        parameters = llama.llama_model_default_params()
        devices = (ctypes.c_void_p * (len(self.gpus) + 1))(*(gpu.pointer for gpu in self.gpus))
        parameters.devices = ctypes.addressof(devices)
        parameters.n_gpu_layers = -1 if settings.gpu_layers is None else settings.gpu_layers
        if settings.split_mode and self.gpus:
            parameters.split_mode = getattr(llama, f"LLAMA_SPLIT_MODE_{settings.split_mode.upper()}")
        if settings.tensor_split:
            parameters.tensor_split = _shares(settings)
        if settings.mlock:
            parameters.load_mode = llama.LLAMA_LOAD_MODE_MMAP_MLOCK
        parameters.load_mtp = with_head

        forget_errors()
        self.pointer: int = llama.llama_model_load_from_file(os.fsencode(path), parameters)
        if not self.pointer:
            raise ModelError(f"cannot run {path}: {first_error()}")
        self._arguments = devices, parameters  # llama.cpp keeps pointers into them
        weakref.finalize(self, llama.llama_model_free, self.pointer).atexit = False
        self.vocab: int = llama.llama_model_get_vocab(self.pointer)
        self.vocabulary: int = llama.llama_vocab_n_tokens(self.vocab)
        self.window: int = llama.llama_model_n_swa(self.pointer)  # 0: every layer sees every token
        self.hidden_width: int = llama.llama_model_n_embd_out(self.pointer)
        self.is_recurrent = bool(
            llama.llama_model_is_recurrent(self.pointer) or llama.llama_model_is_hybrid(self.pointer)
        )
        if llama.llama_model_has_encoder(self.pointer) or llama.llama_model_is_diffusion(self.pointer):
            raise ModelError(f"cannot run {path}: it does not write one token after another")

    def load_adapter(self, path: Path) -> object:
        """A LoRA adapter, which is freed with the model."""
        forget_errors()
        adapter: object = llama.llama_adapter_lora_init(self.pointer, os.fsencode(path))
        if not adapter:
            raise ModelError(f"cannot use the adapter {path}: {first_error()}")
        return adapter

    def suppressed_tokens(self) -> list[int]:
        """Those that the file says must never be written, such as a picture's markers."""
        count = ctypes.c_int32()
        tokens = llama.llama_vocab_get_suppress_tokens(self.vocab, ctypes.byref(count))
        return [tokens[index] for index in range(count.value)]


def _shares(settings: Settings) -> "ctypes.Array[ctypes.c_float]":
    most: int = llama.llama_max_devices()
    if len(settings.tensor_split) > most:
        raise SettingsError(f"{settings.origin('tensor_split')} can have at most {most} shares")
    return (ctypes.c_float * most)(*settings.tensor_split)
