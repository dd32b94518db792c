"""How many inputs stock kernels accept from the fuzzer, and how many of their lines it reaches."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

_TFNDBG = Path(sys.executable).with_name("tfndbg")
# Fixed before the mutator was written. All can be rebuilt from the wheel's headers.
OPS = """
    Log AddV2 Pow FloorDiv Equal LeftShift Igamma Complex SqrtGrad Relu LeakyReluGrad
    ApproximateEqual Sum All MatMul BatchMatMulV2 MatrixTriangularSolve Einsum Conv2D
    Conv2DBackpropInput MaxPool MaxPoolV2 SegmentSum UnsortedSegmentMax SparseSegmentMean
    SparseSegmentSumGrad Reshape ExpandDims Squeeze ShapeN
"""


def fuzzed(op: str, out: Path, *flags: object) -> dict[str, Any]:
    command = [_TFNDBG, "fuzz", op, "--seed", 1, "--out", out, *flags]
    done = subprocess.run([*map(str, command)], capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    report = subprocess.run([_TFNDBG, "report", out, "--json"], capture_output=True, check=True)
    return json.loads(report.stdout)


def covered(figures: dict[str, Any]) -> float:
    files = figures["coverage"]
    return sum(file["covered"] for file in files) / sum(file["lines"] for file in files)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", default=OPS.split())
    parser.add_argument("--time", default=10, help="seconds for each op")
    parser.add_argument("--out", type=Path, help="keep the corpora and the findings here")
    arguments = parser.parse_args()
    rows = []
    print(f"{'op':24}{'a second':>9}{'accepted':>9}{'lines':>7}  findings")
    with tempfile.TemporaryDirectory() as scratch:
        for op in arguments.ops:
            report = fuzzed(op, Path(arguments.out or scratch, op), "--time", arguments.time)
            figures = report["fuzz"]
            inputs = figures["inputs"]
            rows.append(
                (inputs / figures["seconds"], figures["accepted"] / inputs, covered(figures))
            )
            found = ", ".join(each["fuzz"]["failure"] for each in report["findings"])
            print("{:24}{:9,.0f}{:9.0%}{:7.0%}  {}".format(op, *rows[-1], found), flush=True)
    medians = map(statistics.median, zip(*rows, strict=True))
    print("{:24}{:9,.0f}{:9.0%}{:7.0%}".format("median", *medians))
