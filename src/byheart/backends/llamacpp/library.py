"""llama-cpp-python's low-level API. Importing this module starts llama.cpp, with its log diverted."""

import ctypes
import logging
import re
from collections import deque
from typing import Any, NamedTuple

from byheart.errors import ModelError

INSTALL = "pip install 'byheart[llamacpp]'"
_OLDEST_VERSION = (0, 3, 38)
_LOG_ERROR = 4  # in ggml_log_level
_CPU_DEVICE, _ACCELERATOR_DEVICE = 0, 3  # in ggml_backend_dev_type

log = logging.getLogger(__name__)

try:
    import llama_cpp
    from llama_cpp._ggml import libggml
except ImportError:
    raise ModelError(f"the llamacpp backend is not installed; run {INSTALL}") from None
except RuntimeError as error:  # such as a CUDA build on a machine with no driver
    raise ModelError(f"llama-cpp-python cannot start: {error}") from None

VERSION: str = llama_cpp.__version__
if tuple(map(int, re.findall(r"\d+", VERSION))) < _OLDEST_VERSION:
    raise ModelError(f"llama-cpp-python {VERSION} is too old; run {INSTALL}")

llama: Any = llama_cpp  # its annotations do not describe the pointers that ctypes takes
_errors: deque[str] = deque(maxlen=8)


def _on_log(level: int, text: bytes, _: object) -> None:
    line = text.decode(errors="replace").strip()
    if level == _LOG_ERROR:
        _errors.append(re.sub(r"^(\w+: )+", "", line))
    log.debug("%s", line)


listener = llama.llama_log_callback(_on_log)
llama.llama_log_set(listener, None)
llama.llama_backend_init()


def forget_errors() -> None:
    _errors.clear()


def first_error() -> str:
    """Since `forget_errors`. The later ones only say that the first one's caller failed too."""
    return _errors[0] if _errors else "llama.cpp gave no reason"


class Gpu(NamedTuple):
    name: str  # such as CUDA0
    pointer: int
    memory: int


def find_gpus() -> list[Gpu]:
    def call(name: str, result: Any, *arguments: Any) -> Any:
        function = libggml[f"ggml_backend_dev_{name}"]
        function.restype = result
        return function(*arguments)

    gpus = []
    for index in range(call("count", ctypes.c_size_t)):
        pointer = call("get", ctypes.c_void_p, ctypes.c_size_t(index))
        device, free, total = ctypes.c_void_p(pointer), ctypes.c_size_t(), ctypes.c_size_t()
        if call("type", ctypes.c_int, device) not in (_CPU_DEVICE, _ACCELERATOR_DEVICE):
            call("memory", None, device, ctypes.byref(free), ctypes.byref(total))
            gpus.append(Gpu(call("name", ctypes.c_char_p, device).decode(), pointer, total.value))
    return gpus
