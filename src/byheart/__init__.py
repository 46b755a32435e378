"""An LLM inference server for ordinary CPUs that never computes the same thing twice.

with byheart.load("smollm2-360m") as model:
    print(model.chat("What is the capital of France?").text)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from byheart.errors import ByheartError, RequestError

__version__ = "0.1.0"
__all__ = [
    "Answer",
    "ByheartError",
    "Citation",
    "Logprob",
    "Model",
    "Quote",
    "Reply",
    "RequestError",
    "Stream",
    "TaskInfo",
    "Tasks",
    "ToolCall",
    "load",
]

if TYPE_CHECKING:
    from byheart.api import Answer, Citation, Logprob, Model, Quote, Reply, Stream, ToolCall, load
    from byheart.jobs.stored_tasks import TaskInfo, Tasks
else:
    # The API brings in the whole engine, which `byheart --help` should not wait for.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "jobs.stored_tasks" if name in ("TaskInfo", "Tasks") else "api"
        return getattr(import_module(f"byheart.{module}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
