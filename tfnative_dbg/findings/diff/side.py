"""One of the two runs: its tensors, and the step that each is in."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tfnative_dbg.findings.diff.joins import Mask, Numbers, join
from tfnative_dbg.recording.layout import Records, Type
from tfnative_dbg.recording.names import dtype_name
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.process import ProcessRecording

# A step's key is its function's number, and then this many bits of its own.
STEP_BITS = 40


def is_float(dtype: str) -> bool:
    return "float" in dtype or "complex" in dtype


IS_FLOAT = np.array([is_float(dtype_name(number)) for number in range(256)])


def in_pipeline(graph: str) -> bool:
    return "Dataset_" in graph or "tf_data_" in graph


class Side:
    """A row is an index into `records`, which are oldest first."""

    def __init__(
        self, name: str, part: ProcessRecording, functions: dict[int, int], first_steps: Numbers
    ) -> None:
        """`functions` renumbers the part's own, as both runs share them. Eager code has 0."""
        self.name, self.part = name, part
        self._functions = np.array([functions.get(i, 0) for i in range(max(functions) + 1)])
        self._first_steps = first_steps
        # Small eager constants are cached, so whether _EagerConst runs depends on what ran before.
        constant = self.of_nodes(lambda node: node.ran_as == "_EagerConst", part.tensors) > 0
        self.records = part.tensors[~constant & (self.steps_of(part.tensors) >= 0)]
        self.step = self.steps_of(self.records)
        self.in_pipeline: Mask = self.of_nodes(lambda node: in_pipeline(node.graph)) > 0
        self.is_eager: Mask = (self.of_nodes(lambda node: node.eager) > 0) & (self.step == 0)
        # The other run's row, or -1.
        self.partner: Numbers = np.full(len(self.records), -1)

    def node(self, row: int) -> Node:
        return self.part.nodes[int(self.records["node"][row])]

    def of_nodes(self, value: Callable[[Node], int], records: Records | None = None) -> Numbers:
        """The value for the node of each record."""
        nodes = self.part.nodes
        values = np.zeros(max(nodes, default=0) + 1, np.int64)
        values[list(nodes)] = [value(node) for node in nodes.values()]
        return np.take(values, (self.records if records is None else records)["node"], mode="clip")

    def has_trait(self, trait: Trait) -> Mask:
        return self.of_nodes(lambda node: has_trait(node.op, trait)) > 0

    @functools.cached_property
    def is_rounded(self) -> Mask:
        """Floats, and what is computed from their values, such as a mask or an argmax.

        Of an eager op, only its own inputs are known.
        """
        rounded: set[tuple[str, str]] = set()

        def from_floats(node: Node) -> bool:
            sources = ((node.graph, name.partition(":")[0]) for name in node.inputs)
            found = any(map(is_float, node.input_dtypes)) or not rounded.isdisjoint(sources)
            if found := found and not has_trait(node.op, Trait.IGNORES_VALUES):
                rounded.add((node.graph, node.name))
            return found and not node.is_xla

        # Nodes are in the order of their first calls, so each comes after its inputs.
        found: Mask = (self.of_nodes(from_floats) > 0) | IS_FLOAT[self.records["dtype"]]
        return found

    def steps_of(self, records: Records) -> Numbers:
        """The key of each record's step, or -1 if the size cap has cut into it in either run."""
        function = np.take(self._functions, records["function"], mode="clip")
        step = np.where(function > 0, records["step"], 0)
        return np.where(step >= self._first_steps[function], function << STEP_BITS | step, -1)

    @functools.cached_property
    def steps(self) -> Numbers:
        """All that ran. One that XLA compiled may have a call and no tensor."""
        steps: Numbers = np.union1d(self.step, self.steps_of(self.part.calls))
        return steps[steps > 0]

    @functools.cached_property
    def digests(self) -> NDArray[np.uint64]:
        """Zero where there is none."""
        hashed = self.part.ring.new_records(Type.DIGEST)
        found = np.zeros(len(self.records), np.uint64)
        if len(hashed):
            key = ["call", "slot", "role"]
            ours, theirs = join([self.records[k] for k in key], [hashed[k] for k in key])
            found[ours] = hashed["digest"][theirs]
        return found


def _called(part: ProcessRecording) -> list[str]:
    """A part also lists the functions of the process's earlier watches."""
    numbers, first = np.unique(part.calls["function"], return_index=True)
    return [part.functions[n] for n in numbers[np.argsort(first)].tolist() if n in part.functions]


def _shared_functions(a: ProcessRecording, b: ProcessRecording) -> list[dict[int, int]]:
    """Pairs functions by name, and renamed ones in the order of their first calls."""
    ours, theirs = _called(a), _called(b)
    only_a = [name for name in ours if name not in theirs]
    only_b = [name for name in theirs if name not in ours]
    renamed = dict(zip(only_b, only_a, strict=True)) if len(only_a) == len(only_b) else {}
    numbers: dict[str, int] = {}

    def number(name: str) -> int:
        return numbers.setdefault(renamed.get(name, name), len(numbers) + 1)

    return [{0: 0} | {own: number(name) for own, name in p.functions.items()} for p in (a, b)]


def _first_whole_steps(part: ProcessRecording, functions: dict[int, int], count: int) -> Numbers:
    first = np.zeros(count, np.int64)
    if part.ring.dropped(Type.TENSOR):
        # Eager ops have no number, so those that are left cannot be lined up.
        first[list(functions.values())] = 1 << STEP_BITS
        # Each thread has its own block, so the oldest steps are only partly evicted. Skip them.
        kept = part.tensors[["function", "step"]][len(part.tensors) // 10 :]
        for own, row in zip(*np.unique(kept["function"], return_index=True), strict=True):
            if shared := functions.get(int(own)):
                first[shared] = kept["step"][row] + 1
    return first


def sides(a: ProcessRecording, b: ProcessRecording) -> tuple[Side, Side]:
    ours, theirs = _shared_functions(a, b)
    count = max(*ours.values(), *theirs.values()) + 1
    first = np.maximum(_first_whole_steps(a, ours, count), _first_whole_steps(b, theirs, count))
    return Side("A", a, ours, first), Side("B", b, theirs, first)
