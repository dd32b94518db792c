"""The kernels of each graph as it ran, after inlining and fusion, and what feeds each of them."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfnative_dbg.recording.graphs import SourceOp
from tfnative_dbg.recording.layout import Records
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.process import ProcessRecording


@dataclass(eq=False)
class Kernel:
    node: Node
    # Its numbers in the recording. It gets another each time that its function is instantiated.
    numbers: list[int]
    # For a fused kernel, the last of its ops.
    traced: SourceOp
    # Without constants, which run no kernel, and without the handles of resources.
    inputs: list["Output"]
    # The kernel that gave its first input, if that is a handle. Names do not tell variables apart.
    handle: "Kernel | None"
    # It is part of a gradient, or is computed from one.
    is_backward: bool
    # It depends on more than variables and constants.
    has_data: bool

    @property
    def reads_variable(self) -> bool:
        return bool(self.node.variable) and has_trait(self.node.op, Trait.READS_VARIABLES)

    @property
    def writes_variable(self) -> bool:
        return bool(self.node.variable) and has_trait(self.node.op, Trait.WRITES_VARIABLES)


class Output(NamedTuple):
    kernel: Kernel
    slot: int

    @property
    def dtype(self) -> str:
        return "".join(self.kernel.node.output_dtypes[self.slot : self.slot + 1])

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def keys(self) -> list[int]:
        return [output_key(number, self.slot) for number in self.kernel.numbers]


def output_key(node: int, slot: int) -> int:
    """One number for an output, by which NumPy can pick out its records."""
    return node << 32 | slot


def output_keys(records: Records) -> NDArray[np.int64]:
    keys: NDArray[np.int64] = records["node"].astype(np.int64) << 32 | records["slot"]
    return keys


def _kernel(number: int, node: Node, traced: SourceOp, earlier: dict[str, Kernel]) -> Kernel:
    inputs, handle = [], None
    for index, (text, dtype) in enumerate(zip(node.inputs, node.input_dtypes, strict=False)):
        name, _, slot = text.partition(":")
        if (source := earlier.get(name)) and dtype != "resource":
            inputs.append(Output(source, int(slot or 0)))
        elif source and index == 0:
            handle = source.handle or source
    is_backward = bool(traced.gradient_of) or any(each.kernel.is_backward for each in inputs)
    is_read = has_trait(node.op, Trait.READS_VARIABLES)
    has_data = any(each.kernel.has_data for each in inputs) if inputs else not is_read
    return Kernel(node, [number], traced, inputs, handle, is_backward, has_data)


def graphs_as_run(part: ProcessRecording) -> list[list[Kernel]]:
    """Kernels are in the order of their first calls, so each comes after those that feed it."""
    graphs: dict[str, dict[str, Kernel]] = defaultdict(dict)
    for number, node in part.nodes.items():
        if node.eager or not node.graph:
            continue
        kernels = graphs[node.graph]
        if node.name in kernels:
            kernels[node.name].numbers.append(number)
        else:
            traced = part.graphs.named(node.graph, node.name) or SourceOp(node.op)
            kernels[node.name] = _kernel(number, node, traced, kernels)
    return [list(kernels.values()) for kernels in graphs.values()]
