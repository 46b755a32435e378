"""Estimate the matrix tiles' cycles with llvm-mca, for CPUs that are not at hand.

python benchmarks/estimate_tiles.py [--mca llvm-mca-19]

It runs on x86-64, and needs g++, aarch64-linux-gnu-g++ and llvm-mca 19 or later.
"""

import argparse
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

KERNELS = Path(__file__).parent.parent / "kernels"
X86 = "g++ -mavx2 -mfma -mf16c"
ARM = "aarch64-linux-gnu-g++ -fno-schedule-insns -march=armv8.2-a+dotprod"
BLOCK_COLUMNS = {"Q4_K": 256, "Q6_K": 256, "Q8_0": 32}
ROWS = 16
ITERATIONS = 20


@dataclass
class InstructionSet:
    compiler: str
    instruction: str  # the one that multiplies bytes
    products: int  # that it makes
    per_cycle: dict[str, int]  # how many of them each CPU starts
    tokens: tuple[int, int, int]  # in a prompt's tile, by format
    header: str = "multiply.h"
    tile: str = "add_blocks<{tokens}, sizeof(Block<{format}>) / 2, {format}, 8>"


SETS = {
    "avx2": InstructionSet(X86, "vpmaddubsw", 32, {"alderlake": 2}, (4, 4, 4)),
    "avx_vnni": InstructionSet(f"{X86} -mavxvnni", "vpdpbusd", 32, {"alderlake": 2}, (4, 4, 4)),
    "neon": InstructionSet(ARM, "sdot", 16, {"neoverse-n1": 2, "neoverse-v2": 4}, (4, 4, 4)),
    "neon_i8mm": InstructionSet(
        f"{ARM}+i8mm",
        "smmla",
        32,
        {"neoverse-v2": 4},
        (2, 2, 2),
        "squares.h",
        "add_squares<Arranged<{format}>, Block<{format}>::Input>",
    ),
}


def run(command: str, source: str) -> str:
    done = subprocess.run(
        command.split(), input=source, cwd=KERNELS, stdout=subprocess.PIPE, text=True, check=True
    )
    return done.stdout


def assembly(name: str, tile: str) -> list[str]:
    """The tile's labels and instructions."""
    source = f"""
        #define BYHEART_ISA {name}
        #define BYHEART_ISA_HEADER "../isa/{name}.h"
        #include "vector/{SETS[name].header}"
        namespace byheart::{name} {{ auto kept = {tile}; }}
    """
    flags = "-std=c++20 -O3 -ffp-contract=off -fno-strict-aliasing -fPIC -I. -xc++ -S -o - -"
    return re.findall(
        r"^(?:\.L\d+:|\t[a-z{].*)$", run(f"{SETS[name].compiler} {flags}", source), re.MULTILINE
    )


def one_block(lines: list[str], instruction: str, count: int) -> str:
    """A turn of the outer loop, which has `count` such instructions. llvm-mca follows no branches."""
    loops = [
        range(lines.index(f"{jump[1]}:"), at + 1)
        for at, line in enumerate(lines)
        if (jump := re.match(r"\t(?:j|b|cb).*(\.L\d+)$", line)) and f"{jump[1]}:" in lines[:at]
    ]
    outer = max(loops, key=len)
    inner = min((loop for loop in loops if loop.start in outer and loop[-1] in outer), key=len)
    turns = count // sum(instruction in lines[at] for at in inner)
    order = [*range(outer.start, inner.start), *[*inner] * turns, *range(inner.stop, outer.stop)]
    text = "\n".join(lines[at] for at in order if not lines[at].endswith(":"))
    if not re.search("vcvtdq2ps|scvtf", text):
        raise ValueError("the longest loop is not the one over blocks, for it scales no sums")
    text = re.sub(r"(prfm.*\[\w+).*", r"\1]", text)  # LLVM takes fewer offsets here than GNU's assembler
    return re.sub(r"\.L\d+", ".", text)


def cycles(mca: str, cpu: str, block: str) -> float:
    target = "aarch64" if cpu.startswith("neoverse") else "x86_64"
    report = run(f"{mca} -mtriple={target} -mcpu={cpu} -iterations={ITERATIONS}", block)
    return int(re.search(r"Total Cycles: +(\d+)", report)[1]) / ITERATIONS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mca", default="llvm-mca-19")
    mca = parser.parse_args().mca
    print(f"| Kernels | CPU | Ceiling | {' | '.join(BLOCK_COLUMNS)} |\n|---|---|---|---|---|---|")
    for name, kernels in SETS.items():
        blocks = []
        for (weights, columns), tokens in zip(BLOCK_COLUMNS.items(), kernels.tokens, strict=True):
            products = ROWS * columns * tokens
            lines = assembly(name, kernels.tile.format(format=weights, tokens=tokens))
            blocks.append((products, one_block(lines, kernels.instruction, products // kernels.products)))
        for cpu, per_cycle in kernels.per_cycle.items():
            ceiling = per_cycle * kernels.products
            rates = [products / cycles(mca, cpu, block) for products, block in blocks]
            cells = " | ".join(f"{rate:.0f} ({rate / ceiling:.0%})" for rate in rates)
            print(f"| `{name}` | {cpu} | {ceiling} | {cells} |")


if __name__ == "__main__":
    main()
