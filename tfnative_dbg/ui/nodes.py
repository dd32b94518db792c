"""The nodes that the tab lists: kernels, the ops that feed them or are to run, and weights."""

import dataclasses
from collections import Counter, defaultdict
from pathlib import PurePath

from tfnative_dbg.findings.model import Evidence, PathHop
from tfnative_dbg.recording.dataflow import graphs_as_run
from tfnative_dbg.recording.graphs import Layer, SourceOp, producer
from tfnative_dbg.recording.layers import first_reads, variable_label
from tfnative_dbg.recording.node import Node, PythonLine
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.report.user_terms import is_in_stock_layer
from tfnative_dbg.ui.replies import NodeList

# Stand in for a graph's name.
EAGER, VARIABLES = "eager", "variables"
_NEVER_RUN = ("Const", "Identity", "NoOp", "Placeholder")
_UNLISTED = ("NoOp", "_Retval", "_DeviceRetval", "_EagerConst")


@dataclasses.dataclass
class Entry:
    """Each trace of a function has its own entries, since one name may be another op in each."""

    graph: str
    name: str
    op: str = ""
    python: PythonLine | None = None
    layer: Layer | None = None
    # For each input: the entry that produces it, and the output's slot.
    inputs: list[tuple[int, int]] = dataclasses.field(default_factory=list)
    kernels: list[int] = dataclasses.field(default_factory=list)
    # "ran", "awaited" if it is expected to, or "feeds". The tree lists only the first two.
    status: str = "feeds"
    # The entry that has its kernel, for an op that was fused or inlined, and for a variable.
    runs_as: int | None = None
    # The ops of a fused kernel.
    fused: list[str] = dataclasses.field(default_factory=list)
    variable: str = ""
    # For an update: the entry that reads the same variable, and so has its health.
    read: int | None = None
    # For a read or an update: the kernels that read its variable, in all traces of its function.
    all_reads: list[int] = dataclasses.field(default_factory=list)

    def describe(self, source_op: SourceOp) -> None:
        self.op, self.python, self.layer = source_op.op, source_op.python, source_op.layer


class Nodes:
    """Entries are only appended, so the page can refer to one by its index."""

    def __init__(self, lists_unrun: bool) -> None:
        self._lists_unrun = lists_unrun
        self.entries: list[Entry] = []
        self.of_kernel: dict[int, int] = {}
        self.version = 0
        self._numbers: dict[tuple[str, str], int] = {}
        self._seen: set[int] = set()
        self._graphs = 0
        # For each graph: the name of its function, and which trace of that it is.
        self._traces = {EAGER: (EAGER, 1), VARIABLES: (VARIABLES, 1)}
        self._trace_counts = Counter([EAGER, VARIABLES])

    def _note_trace(self, part: ProcessRecording, graph: str) -> None:
        if graph not in self._traces:
            name = part.function_of(graph) or "graph"
            self._trace_counts[name] += 1
            self._traces[graph] = name, self._trace_counts[name]

    def _label(self, graph: str) -> str:
        name, trace = self._traces[graph]
        return name if trace == 1 else f"{name} (trace {trace})"

    def _number(self, graph: str, name: str, source_op: SourceOp | None = None) -> int:
        if (graph, name) not in self._numbers:
            self._numbers[graph, name] = len(self.entries)
            self.entries.append(Entry(graph, name))
            if source_op:
                self.entries[-1].describe(source_op)
        return self._numbers[graph, name]

    def resolved(self, number: int) -> Entry:
        """The entry that has this one's kernels."""
        entry = self.entries[number]
        return entry if entry.runs_as is None else self.entries[entry.runs_as]

    def _inputs(self, part: ProcessRecording, node: Node) -> list[tuple[int, int]]:
        inputs = []
        for source in (each for each in node.inputs if not each.startswith("^")):
            maker, slot = producer(source), source.partition(":")[2]
            if (known := self._numbers.get((node.graph, maker))) is None:
                known = self._number(node.graph, maker, part.graphs.named(node.graph, maker))
            inputs.append((known, int(slot) if slot.isdecimal() else 0))
        return inputs

    def _add_kernel(self, part: ProcessRecording, kernel: int, node: Node) -> None:
        source_op, fused = part.graphs.source_op(node), part.graphs.fused_ops(node)
        graph, name = node.graph, node.name
        if node.eager:
            line = source_op.python
            place = f"{PurePath(line['file']).name}:{line['line']}/" if line else ""
            graph, name = EAGER, place + source_op.op
        self._note_trace(part, graph)
        number = self.of_kernel[kernel] = self._number(graph, name)
        entry = self.entries[number]
        entry.describe(fused.get(name, source_op))
        entry.kernels.append(kernel)
        # A function has an _Arg for each variable that it uses, so those only count as feeding.
        entry.status, entry.runs_as = "feeds" if entry.op == "_Arg" else "ran", None
        entry.inputs = [] if node.eager else self._inputs(part, node)
        entry.fused, entry.variable = [each.op for each in fused.values()], node.variable
        # As it was traced, a fused or inlined op will never run.
        for each in (source_op, *fused.values()):
            traced = self._numbers.get((each.graph, each.name))
            if traced is not None and self.entries[traced].status == "awaited":
                self.entries[traced].status, self.entries[traced].runs_as = "feeds", number
        for own_name, each in fused.items():
            if not (part_of := self.entries[self._number(graph, own_name, each)]).kernels:
                part_of.status, part_of.runs_as = "ran", number

    def _add_variables(self, part: ProcessRecording) -> None:
        """A variable goes by its read in the latest trace of the first function that has one."""
        owners: dict[str, str] = {}
        all_reads: dict[tuple[str, str], list[int]] = defaultdict(list)
        for kernels in graphs_as_run(part):
            reads, counts = {}, Counter[str]()
            for read in (k for k in first_reads(kernels) if k.numbers[0] in self.of_kernel):
                reads[read.node.variable, read.handle] = number = self.of_kernel[read.numbers[0]]
                function = self._traces[read.node.graph][0]
                counts[name := variable_label(read.node)] += 1
                name += f" ({counts[name]})" if counts[name] > 1 else ""
                all_reads[function, name] += read.numbers
                self.entries[number].all_reads = all_reads[function, name]
                if owners.setdefault(name, function) == function:
                    entry = self.entries[self._number(VARIABLES, name, read.traced)]
                    entry.op, entry.status, entry.runs_as = "Variable", "ran", number
            for write in (k for k in kernels if k.writes_variable):
                known = reads.get((write.node.variable, write.handle))
                if known is not None and write.numbers[0] in self.of_kernel:
                    entry = self.entries[self.of_kernel[write.numbers[0]]]
                    entry.read, entry.all_reads = known, self.entries[known].all_reads

    def _add_unrun(self, part: ProcessRecording) -> None:
        ops = {(each.graph, each.name): each for each in part.graphs.ops()}
        for key in [key for key in ops if key not in self._numbers]:
            if (source_op := ops[key]).op not in _NEVER_RUN:
                entry = self.entries[self._number(*key, source_op)]
                makers = ((key[0], each, ops.get((key[0], each))) for each in source_op.inputs)
                entry.inputs = [(self._number(*maker), 0) for maker in makers]
                entry.status = "awaited"

    def update(self, part: ProcessRecording) -> None:
        if self._graphs != part.graphs.descriptions:
            self._graphs = part.graphs.descriptions
            # Traces are numbered in the order in which they were first called.
            for graph in part.graphs.names():
                self._note_trace(part, graph)
            if self._lists_unrun:
                self._add_unrun(part)
                self.version += 1
        if len(self._seen) < len(part.nodes):
            new = [pair for pair in part.nodes.items() if pair[0] not in self._seen]
            for kernel, node in new:
                self._seen.add(kernel)
                if node.name and node.ran_as not in _UNLISTED:
                    self._add_kernel(part, kernel, node)
            if any(node.variable for _, node in new):
                self._add_variables(part)
            self.version += 1

    def matching(self, place: Evidence | PathHop, function: str | None) -> list[int]:
        """For a finding or a hop, which has a node's name but not its number. The best is first."""
        name, op, line = place["node"], place["op"], place["python"]
        ranked = [
            (
                self._traces[entry.graph][0] != function,
                entry.python != line,
                entry.status != "ran",
                n,
            )
            for n, entry in enumerate(self.entries)
            if (entry.name == name and entry.graph != VARIABLES)
            or (entry.graph == EAGER and (entry.op, entry.python) == (op, line))
        ]
        return [each[-1] for each in sorted(ranked)]

    def listed(self) -> NodeList:
        """Compact, since there may be a hundred thousand entries."""
        files: dict[str, int] = {}

        def place(line: PythonLine | None) -> tuple[int, int]:
            return (files.setdefault(line["file"], len(files)), line["line"]) if line else (-1, 0)

        rows = []
        for each in self.entries:
            about = self._label(each.graph), each.name, each.op, each.status
            rows.append((*about, *place(each.python), [number for number, _ in each.inputs]))
        entries = list(enumerate(self.entries))
        layers = {n: e.layer for n, e in entries if e.layer}
        made_at = {
            n: place(layer["python"])
            for n, layer in layers.items()
            if is_in_stock_layer(self.entries[n].python, layer)
        }
        return {
            "files": list(files),
            "rows": rows,
            "layers": {n: layer["name"] for n, layer in layers.items()},
            "made_at": made_at,
            "runs_as": {n: e.runs_as for n, e in entries if e.runs_as is not None},
            "fused": {n: e.fused for n, e in entries if e.fused},
            "variables": {n: e.variable for n, e in entries if e.variable},
        }
