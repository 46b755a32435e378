"""Every instruction set prints the same hashes from driver.cpp, on this CPU or on an emulated one."""

import hashlib
import os
import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest

from byheart.backends.native import _core
from tests.models.k_quant_samples import SAMPLES, TYPES, encode
from tests.tiers import require

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
FOR_ARM = [
    "-DCMAKE_SYSTEM_NAME=Linux",
    "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
    "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++",
    "-DCMAKE_EXE_LINKER_FLAGS=-static",  # so that qemu needs no ARM libraries
]


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.splitlines()


def build(home, name, target, options=()):
    """Builds are kept, so that a rerun compiles only what changed. CMake ties each to one checkout."""
    require("cmake")
    folder = home / "kernels" / hashlib.sha256(bytes(HERE)).hexdigest()[:8] / name
    run("cmake", "-S", HERE, "-B", folder, *options)
    run("cmake", "--build", folder, "--target", target, "--parallel", str(min(os.cpu_count(), 4)))
    return folder / target


def assert_golden(*command):
    assert run(*command) == (HERE / "golden.txt").read_text().splitlines(), (
        "If every instruction set prints the same and the change is meant, "
        f"raise kNumericsVersion from {_core.NUMERICS_VERSION} and update golden.txt"
    )


@pytest.fixture(scope="module")
def driver(home):
    return build(home, "native", "driver")


@pytest.fixture(scope="module")
def arm_driver(home):
    require("aarch64-linux-gnu-g++", "qemu-aarch64")
    return build(home, "aarch64", "driver", FOR_ARM)


@pytest.mark.parametrize("instruction_set", _core.instruction_sets())
def test_on_this_cpu(driver, instruction_set):
    assert_golden(driver, instruction_set)


def test_avx512_on_emulated_intrinsics(home):
    assert_golden(build(home, "native", "emulated_driver"), "avx512_vnni")


@pytest.mark.skipif("avx2" not in _core.instruction_sets(), reason="all but VNNI's products run on this CPU")
def test_avx_vnni_on_emulated_intrinsics(home):
    assert_golden(build(home, "native", "emulated_avx_vnni"), "avx_vnni")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads this machine's own build")
def test_avx_vnni_has_no_instruction_of_avx512(driver):
    """`vpdpbusd` has both encodings, and an assembler prefers the one that these CPUs lack."""
    require("objdump")
    objects = list(driver.parent.glob("kernels/CMakeFiles/byheart_avx_vnni.dir/vector/*.o"))
    if not objects:
        pytest.skip("the compiler is too old for AVX-VNNI")
    lines = [line.split("\t") for line in run("objdump", "-d", *objects)]
    instructions = [line[1:] for line in lines if len(line) == 3]
    assert any("vpdpbusd" in text for _, text in instructions)
    assert not [text for code, text in instructions if code.startswith("62 ")]  # the EVEX prefix


@pytest.mark.parametrize(
    ("cpu", "runnable"),
    [
        pytest.param("max", ["neon_i8mm", "neon", "portable"], id="i8mm"),
        pytest.param("neoverse-n1", ["neon", "portable"], id="no-i8mm"),
        pytest.param("cortex-a53", ["portable"], id="no-dot-products"),
    ],
)
def test_on_arm(arm_driver, cpu, runnable):
    command = ["qemu-aarch64", "-cpu", cpu, arm_driver]
    assert run(*command) == runnable
    assert_golden(*command, runnable[0])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it runs this machine's own build")
@pytest.mark.parametrize(
    ("cpu", "runnable"),
    [
        pytest.param("core2duo", ["portable"], id="no-avx"),
        pytest.param("IvyBridge", ["portable"], id="no-avx2"),
        pytest.param("Haswell", ["avx2", "portable"], id="no-avx512"),
    ],
)
def test_on_older_x86(driver, cpu, runnable):
    require("qemu-x86_64")
    command = ["qemu-x86_64", "-cpu", cpu, driver]
    assert run(*command) == runnable
    assert_golden(*command, runnable[0])


def test_k_quants_have_the_same_bytes_on_arm(home, tmp_path):
    require("aarch64-linux-gnu-g++", "qemu-aarch64")
    program, values = build(home, "aarch64", "k_quants", FOR_ARM), np.concatenate(list(SAMPLES.values()))
    values.tofile(tmp_path / "values")
    for type_ in TYPES:
        run("qemu-aarch64", program, type_, tmp_path / "values", tmp_path / "blocks")
        assert (tmp_path / "blocks").read_bytes() == encode(type_, values).tobytes()
