"""Rebuilds every op whose code is in the wheel's headers, and compares it with the stock kernel.

python benchmarks/survey.py [OP...]
"""

import collections
import os
import sys
from collections.abc import Iterator

os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}

from op_calls import agreement, in_child, make_kernel, run_kernel

from tfnative_dbg import Error
from tfnative_dbg.builder.library import Library
from tfnative_dbg.catalog.registrations import Registration, load_catalog
from tfnative_dbg.catalog.selection import rebuildable
from tfnative_dbg.kernels.choice import Choice
from tfnative_dbg.kernels.loaded import load
from tfnative_dbg.kernels.swap import swap_in

_BATCH = 16


def _built(ops: list[str]) -> Iterator[tuple[str, Library | Error]]:
    try:
        yield from zip(ops, Choice(ops).libraries(), strict=True)
    except Error as error:
        if len(ops) == 1:
            yield ops[0], error
        else:
            yield from _built(ops[: len(ops) // 2])
            yield from _built(ops[len(ops) // 2 :])


def _owns_compute(library: Library, registration: Registration) -> bool:
    swap_in([library], keep_optimizers=True)
    make_kernel(registration)
    return load(library).kernels_made() > 0


def _rebuilt_outputs(library: Library, registration: Registration) -> list[object] | None:
    swap = swap_in([library], keep_optimizers=True)
    outputs = run_kernel(registration)
    return outputs if any(swap.calls.values()) else None


def verdict(library: Library, registrations: list[Registration]) -> str:
    registration = max(registrations, key=lambda r: list(r.constraints.values()).count(["float32"]))
    if not in_child(_owns_compute, library, registration):
        return "built, but no kernel of ours was made"
    if (stock := in_child(run_kernel, registration)) is None:
        return "owns its Compute; not compared"
    return (
        f"owns its Compute; {agreement(stock, in_child(_rebuilt_outputs, library, registration))}"
    )


def main(ops: list[str]) -> None:
    catalog = load_catalog()
    ops = ops or [op for op in catalog.ops if any(r.recipe for r in catalog.registrations(op))]
    totals: collections.Counter[str] = collections.Counter()
    sizes = {}
    for start in range(0, len(ops), _BATCH):
        for op, library in _built(ops[start : start + _BATCH]):
            if isinstance(library, Error):
                result, detail = "did not build", library.problem
            else:
                sizes[op] = sum(file.stat().st_size for file in library.path.parent.iterdir()) / 1e6
                result, detail = verdict(library, rebuildable(op, ())), f"{sizes[op]:.1f} MB"
            totals[result] += 1
            print(f"{op:40}{result:42}{detail}", flush=True)
    print(*(f"{count:4} {result}" for result, count in sorted(totals.items())), sep="\n")
    largest, median = max(sizes, key=sizes.__getitem__), sorted(sizes.values())[len(sizes) // 2]
    print(f"median {median:.1f} MB; largest {sizes[largest]:.1f} MB ({largest})")


if __name__ == "__main__":
    main(sys.argv[1:])
