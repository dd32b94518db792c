"""Finds each Keras layer's output, gradient and weights among the kernels of a graph."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tfnative_dbg.recording.dataflow import Kernel, Output
from tfnative_dbg.recording.graphs import Layer
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.ops import Trait, has_trait


@dataclass(eq=False)
class LayerCall:
    """One use of a layer or a loss in a graph. It holds only tensors of floats."""

    layer: Layer
    # Its name scope, such as sequential/enc.
    scope: str
    # The layer's name, with as much of the scope as tells it from others.
    name: str = ""
    inputs: list[Output] = field(default_factory=list)
    # The kernels that read its own variables, and not those of the layers inside it.
    weights: list[Output] = field(default_factory=list)
    # None if it was fused into the next layer's kernel.
    output: Output | None = None
    # With respect to the output.
    gradient: Output | None = None
    # With respect to its inputs and weights.
    gradients_out: list[Output] = field(default_factory=list)

    def tensors(self) -> dict[Output, str]:
        """With the names that a report gives them."""
        named = {weight: variable_label(weight.kernel.node) for weight in self.weights}
        ends = (self.output, "output"), (self.gradient, "gradient")
        return named | {tensor: f"{self.name} {role}" for tensor, role in ends if tensor}


def variable_label(node: Node) -> str:
    is_whole = any(has_trait(node.op, t) for t in (Trait.WRITES_VARIABLES, Trait.GIVES_VARIABLE))
    return node.variable if is_whole else f"rows of {node.variable}"


def subpaths(path: str) -> Iterator[str]:
    """a/b gives a, a/b and b."""
    names = path.split("/")
    for end in range(1, len(names) + 1):
        yield from ("/".join(names[start:end]) for start in range(end))


def first_reads(kernels: Sequence[Kernel]) -> list[Kernel]:
    """One for each variable. A layer's read is preferred to the optimiser's of the same value."""
    feeding = {i.kernel for k in kernels if k.has_data and not k.is_backward for i in k.inputs}
    for kernel in reversed(kernels):
        if kernel in feeding:
            feeding.update(each.kernel for each in kernel.inputs)
    reads: dict[object, Kernel] = {}
    for kernel in sorted(kernels, key=lambda kernel: kernel not in feeding):
        if kernel.reads_variable:
            reads.setdefault((kernel.node.variable, kernel.handle), kernel)
    return list(reads.values())


def _scopes(kernels: Sequence[Kernel]) -> dict[str, LayerCall]:
    calls: dict[str, LayerCall] = {}
    for kernel in kernels:
        if (layer := kernel.traced.layer) and not kernel.is_backward:
            # A graph numbers a scope that is opened again.
            pattern = rf"((?:.*/)?{re.escape(layer['name'])}(?:_\d+)?)/"
            if found := re.match(pattern, kernel.traced.name):
                calls.setdefault(found[1], LayerCall(layer, found[1]))
    return calls


def _name(calls: Sequence[LayerCall]) -> None:
    names = Counter(call.layer["name"] for call in calls)
    paths = Counter(path for call in calls for path in subpaths(call.scope))
    for call in calls:
        tails = (p for p in subpaths(call.scope) if paths[p] == 1 and call.scope.endswith(p))
        is_unique = names[call.layer["name"]] == 1
        call.name = call.layer["name"] if is_unique else min(tails, key=len, default=call.scope)


def layer_calls(kernels: Sequence[Kernel]) -> list[LayerCall]:
    """In the order in which they finish.

    Optimisers and metrics drop out, since they hand on nothing that is computed from the batch.
    """
    if not (calls := _scopes(kernels)):
        return []
    # By its name, a gradient or an inlined op is also inside the scopes of the op that it is from.
    inside = {k: {calls[p] for p in subpaths(k.node.name) if p in calls} for k in kernels}
    order = {kernel: index for index, kernel in enumerate(kernels)}
    best: dict[LayerCall, tuple[bool, int]] = {}
    for kernel in kernels:
        if has_trait(kernel.node.op, Trait.IGNORES_VALUES):
            continue
        for tensor in (each for each in kernel.inputs if each.is_float):
            source = tensor.kernel
            entered, left = inside[kernel] - inside[source], inside[source] - inside[kernel]
            if source.is_backward:
                for call in entered:
                    call.gradient = call.gradient or tensor
                for call in left:
                    call.gradients_out.append(tensor)
            elif not kernel.is_backward:
                for call in entered:
                    call.inputs.append(tensor)
                # A regulariser's penalty leaves the layer too, but goes to no other layer.
                rank = bool(entered), order[source]
                for call in left:
                    if source.has_data and rank > best.get(call, (False, -1)):
                        best[call], call.output = rank, tensor
    for read in first_reads(kernels):
        if inside[read] and (weight := Output(read, 0)).is_float:
            max(inside[read], key=lambda call: len(call.scope)).weights.append(weight)
    for call in calls.values():
        call.weights.sort(key=lambda weight: weight.kernel.node.variable)

    # A layer that was fused into the next one ends with the kernel that takes its weights.
    ends = {call: order[call.output.kernel] for call in best if call.output}
    for kernel in (each for each in kernels if each.has_data and not each.is_backward):
        for tensor in kernel.inputs:
            for call in inside[tensor.kernel] - inside[kernel]:
                if call.weights and kernel.node.merged_ops:
                    ends.setdefault(call, order[kernel])
    found = sorted(ends, key=lambda call: (ends[call], bool(call.output), -len(call.scope)))
    _name(found)
    return found
