"""What a run measured, turn by turn, and what it takes to measure it again."""

import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from byheart.store.atomic import atomic_write

OURS = "byheart"  # its name among the engines and servers
ProgramKind = Literal["llama-bench", "server"]


class Machine(BaseModel):
    cpu: str
    system: str
    memory_bytes: int
    threads: int
    kernels: str


class ModelFile(BaseModel):
    name: str
    sha256: str  # of its files, one after another


class Program(BaseModel):
    name: str
    kind: ProgramKind
    command: str  # with file names in place of paths
    version: str | None  # as the program gives it


class Limits(BaseModel):
    turn: int
    bytes_per_second: float
    products_per_second: float  # of int8 values


class Speed(BaseModel):
    """`width` tokens computed after `depth` others. Decode is a step of width 1."""

    engine: str
    turn: int
    kind: Literal["prompt", "step"]
    depth: int
    width: int
    seconds: float
    bytes_read: int | None = None  # weights and KV, where that is known
    products: int | None = None  # of a prompt, likewise


class PythonShare(BaseModel):
    turn: int
    steps: int
    seconds: float
    core_seconds: float


class Recall(BaseModel):
    kv_type: str
    tokens: int
    found: list[bool]  # for each needle, from the start of the context to its end


class JobResult(BaseModel):
    server: str
    turn: int
    workload: str
    requests: int
    clients: int
    seconds: float
    first_token_seconds: float  # the median request's
    prompt_tokens: int
    completion_tokens: int
    accuracy: float | None


class Receipt(BaseModel):
    format: Literal[1] = 1
    date: datetime.date
    byheart: str  # the version
    settings: dict[str, str]  # those that were not left to byheart
    machine: Machine
    model: ModelFile | None
    fingerprint: str | None = None  # of the speeds' backend
    programs: list[Program] = []
    limits: list[Limits] = []
    speeds: list[Speed] = []
    python: list[PythonShare] = []
    recalls: list[Recall] = []
    jobs: list[JobResult] = []
    failures: list[str] = []

    def add_program(self, name: str, kind: ProgramKind, command: str, version: str | None) -> None:
        if (program := Program(name=name, kind=kind, command=command, version=version)) not in self.programs:
            self.programs.append(program)

    def write(self, path: Path) -> None:
        with atomic_write(path) as partial:
            partial.write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")
