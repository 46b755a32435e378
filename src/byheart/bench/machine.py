"""This machine, and its two ceilings: bytes read and int8 products made in a second."""

import platform

from byheart.backends.native import _core
from byheart.backends.native.backend import choose_instruction_set
from byheart.bench.receipt import Limits, Machine
from byheart.config import host
from byheart.config.settings import Settings

_READ_BYTES = 2**30  # more than any CPU's caches hold


def describe_machine(settings: Settings) -> Machine:
    return Machine(
        cpu=host.cpu_name(),
        system=f"{platform.system()} {platform.machine()}",
        memory_bytes=host.memory_limit(),
        threads=settings.threads or host.default_threads(),
        kernels=choose_instruction_set(settings),
    )


def measure_limits(machine: Machine, turn: int) -> Limits:
    size = min(_READ_BYTES, host.memory_available() // 2)
    return Limits(
        turn=turn,
        bytes_per_second=round(_core.measure_bandwidth(machine.kernels, machine.threads, size)),
        products_per_second=round(_core.measure_products(machine.kernels, machine.threads)),
    )
