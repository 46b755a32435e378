"""A llama.cpp context: its batches, its outputs and its memory, by sequence id and position."""

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from byheart.backends.llamacpp.library import first_error, forget_errors, llama
from byheart.backends.llamacpp.model import LlamaModel
from byheart.errors import EngineError, ModelError

Floats = NDArray[np.float32]
Bytes = bytes | memoryview

_WIDEST_PASS = 2048  # tokens; llama.cpp cuts a wider batch up
_BYTE_POINTER, _FLOAT_POINTER = ctypes.POINTER(ctypes.c_uint8), ctypes.POINTER(ctypes.c_float)


class Dimensions(NamedTuple):
    cells: int  # of KV, each for one token of any number of sequences
    ids: int
    batch: int
    outputs: int
    rollback: int
    kv_type: str
    threads: int


class TokenRun(NamedTuple):
    """Consecutive tokens of one sequence."""

    id: int
    position: int
    tokens: Sequence[int]
    outputs: int = 0
    hidden: Floats | None = None  # for a head, [tokens][width]: the model's state before each token


class Context:
    def __init__(
        self, model: LlamaModel, dimensions: Dimensions, drafts_for: "Context | None" = None
    ) -> None:
        self.model, self.dimensions = model, dimensions
        parameters = llama.llama_context_default_params()
        parameters.n_ctx, parameters.n_seq_max = dimensions.cells, dimensions.ids
        parameters.n_batch, parameters.n_ubatch = dimensions.batch, min(dimensions.batch, _WIDEST_PASS)
        parameters.n_outputs_max = max(dimensions.outputs, dimensions.ids)
        parameters.n_rs_seq = dimensions.rollback
        parameters.n_threads = parameters.n_threads_batch = dimensions.threads
        parameters.type_k = parameters.type_v = getattr(llama, f"GGML_TYPE_{dimensions.kv_type.upper()}")
        parameters.kv_unified = True  # so that a fork shares cells
        parameters.swa_full = True  # so that a fork can start further back than a window
        if drafts_for:
            parameters.ctx_type, parameters.ctx_other = llama.LLAMA_CONTEXT_TYPE_MTP, drafts_for.pointer

        forget_errors()
        self.pointer: int = llama.llama_init_from_model(model.pointer, parameters)
        if not self.pointer:
            raise ModelError(
                f"llama.cpp cannot make a context of {dimensions.cells:,} tokens: {first_error()}"
            )
        self._batch = llama.llama_batch_ext_init(self.pointer)
        weakref.finalize(self, _free, self.pointer, self._batch, (model, drafts_for)).atexit = False
        self._memory = llama.llama_get_memory(self.pointer)
        if not self._memory:
            raise ModelError("it is an encoder and writes no text")
        self.batch_tokens: int = llama.llama_n_batch(self.pointer)
        self.rollback: int = llama.llama_n_rs_seq(self.pointer)  # 0 where the architecture cannot

    def use_adapter(self, adapter: object) -> None:
        llama.llama_set_adapters_lora(
            self.pointer, (llama.llama_adapter_lora_p_ctypes * 1)(adapter), 1, (ctypes.c_float * 1)(1)
        )

    def decode(self, runs: Sequence[TokenRun]) -> None:
        batch, position = self._batch, ctypes.c_int32()
        llama.llama_batch_ext_clear(batch)
        for run in runs:
            for offset, token in enumerate(run.tokens):
                if (index := llama.llama_batch_ext_add_token(batch, run.id, token)) < 0:
                    raise EngineError(f"llama.cpp did not take the token {token} into a batch ({index})")
                position.value = run.position + offset
                llama.llama_batch_ext_set_pos(batch, index, position)
                if offset >= len(run.tokens) - run.outputs:
                    llama.llama_batch_ext_set_output_logits(batch, index, True)
                if run.hidden is not None:
                    row = run.hidden[offset]
                    state = llama.llama_embd(row.ctypes.data_as(_FLOAT_POINTER), 1, len(row))
                    llama.llama_batch_ext_set_embd_state(batch, index, state)
        forget_errors()
        if status := llama.llama_process(self.pointer, llama.LLAMA_PROCESS_TYPE_DECODE, batch):
            raise EngineError(f"llama.cpp failed in a step (status {status}): {first_error()}")

    def logits(self, rows: int) -> Floats:
        """A view, until the next `decode`: [rows][vocabulary]."""
        return _view(llama.llama_get_logits(self.pointer), rows, self.model.vocabulary)

    def keep_hidden(self, *, outputs_only: bool) -> None:
        llama.llama_set_embeddings_nextn(self.pointer, True, outputs_only)

    def hidden(self, rows: int) -> Floats:
        """A copy of the last layer's states that `keep_hidden` asked for: [rows][width]."""
        return _view(llama.llama_get_embeddings_nextn(self.pointer), rows, self.model.hidden_width).copy()

    def share(self, source: int, target: int, start: int, end: int) -> None:
        """The cells from `start` to `end`, and in any case the recurrent state."""
        llama.llama_memory_seq_cp(self._memory, source, target, start, end)

    def cut(self, id: int, start: int = 0) -> bool:
        """False, and nothing has changed, if a recurrent state cannot go back that far."""
        return bool(llama.llama_memory_seq_rm(self._memory, id, start, -1))

    def save(self, id: int, *, state_only: bool = False) -> memoryview:
        flags = llama.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY if state_only else 0
        data = np.empty(llama.llama_state_seq_get_size_ext(self.pointer, id, flags), np.uint8)
        address = data.ctypes.data_as(_BYTE_POINTER)
        if not llama.llama_state_seq_get_data_ext(self.pointer, address, len(data), id, flags):
            raise EngineError(f"llama.cpp could not copy a sequence: {first_error()}")
        return data.data

    def load(self, id: int, data: Bytes, *, state_only: bool = False) -> bool:
        flags = llama.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY if state_only else 0
        address = np.frombuffer(data, np.uint8).ctypes.data_as(_BYTE_POINTER)
        return bool(llama.llama_state_seq_set_data_ext(self.pointer, address, len(data), id, flags))


def _view(pointer: Any, rows: int, width: int) -> Floats:
    if not pointer:
        raise EngineError(f"llama.cpp gave no output: {first_error()}")
    values: Any = (ctypes.c_float * (rows * width)).from_address(ctypes.addressof(pointer.contents))
    return np.frombuffer(values, np.float32).reshape(rows, width)


def _free(context: int, batch: int, _outlives_it: object) -> None:
    llama.llama_batch_ext_free(batch)
    llama.llama_free(context)
