"""The nodes that the tab lists: kernels by name, and the ops that feed them or are to run."""

import dataclasses
from pathlib import PurePath

from tfnative_dbg.findings.model import Evidence, PathHop
from tfnative_dbg.recording.graphs import SourceOp, producer
from tfnative_dbg.recording.names import function_name
from tfnative_dbg.recording.node import Node, PythonLine
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.ui.replies import NodeList

_NEVER_RUN = ("Const", "Identity", "NoOp", "Placeholder")
_UNLISTED = ("NoOp", "_Retval", "_DeviceRetval", "_EagerConst")


@dataclasses.dataclass
class Entry:
    """The traces of one function share their entries."""

    function: str
    name: str
    op: str
    python: PythonLine | None
    # For each input: the entry that produces it, and the output's slot.
    inputs: list[tuple[int, int]] = dataclasses.field(default_factory=list)
    kernels: list[int] = dataclasses.field(default_factory=list)
    # It is expected to run. An entry with no kernels that is not awaited only feeds others.
    is_awaited: bool = False

    @property
    def status(self) -> str:
        # A function has an _Arg for each variable that it uses, so those only count as feeding.
        has_run = self.kernels and self.op != "_Arg"
        return "ran" if has_run else "awaited" if self.is_awaited else "feeds"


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

    def _number(self, function: str, name: str, source_op: SourceOp | None) -> int:
        if (function, name) not in self._numbers:
            self._numbers[function, name] = len(self.entries)
            op, line = (source_op.op, source_op.python) if source_op else ("", None)
            self.entries.append(Entry(function, name, op, line))
        return self._numbers[function, name]

    def _add_kernel(self, part: ProcessRecording, kernel: int, node: Node) -> None:
        source_op = part.graphs.source_op(node)
        function, name = function_name(node.graph) or "graph", node.name
        if node.eager:
            line = source_op.python
            place = f"{PurePath(line['file']).name}:{line['line']}/" if line else ""
            function, name = "eager", place + source_op.op
        self.of_kernel[kernel] = self._number(function, name, source_op)
        entry = self.entries[self.of_kernel[kernel]]
        entry.op, entry.python, entry.is_awaited = source_op.op, source_op.python, False
        entry.kernels.append(kernel)
        entry.inputs = []
        for source in () if node.eager else node.inputs:
            if not source.startswith("^"):
                maker, slot = producer(source), source.partition(":")[2]
                known = self._numbers.get((function, maker))
                if known is None:
                    known = self._number(function, maker, part.graphs.named(node.graph, maker))
                entry.inputs.append((known, int(slot) if slot.isdecimal() else 0))
        # The traced op of a fused or inlined kernel will never run under its own name.
        if (key := (function_name(source_op.graph), source_op.name)) in self._numbers:
            self.entries[self._numbers[key]].is_awaited = False

    def _add_unrun(self, part: ProcessRecording) -> None:
        ops = {(function_name(each.graph), each.name): each for each in part.graphs.ops()}
        for key in [key for key in ops if key not in self._numbers]:
            if (source_op := ops[key]).op not in _NEVER_RUN:
                entry = self.entries[self._number(*key, source_op)]
                makers = ((key[0], each, ops.get((key[0], each))) for each in source_op.inputs)
                entry.inputs = [(self._number(*maker), 0) for maker in makers]
                entry.is_awaited = True

    def update(self, part: ProcessRecording) -> None:
        if self._lists_unrun and self._graphs != part.graphs.descriptions:
            self._graphs = part.graphs.descriptions
            self._add_unrun(part)
            self.version += 1
        if len(self._seen) < len(part.nodes):
            for kernel, node in [pair for pair in part.nodes.items() if pair[0] not in self._seen]:
                self._seen.add(kernel)
                if node.name and node.ran_as not in _UNLISTED:
                    self._add_kernel(part, kernel, node)
            self.version += 1

    def find(self, place: Evidence | PathHop, function: str | None) -> int | None:
        """For a finding or a hop of its path, which have a node's name but not its number."""
        name, line = place["node"], place["python"]
        named = [
            (entry.function == function, entry.python == line, bool(entry.kernels), -number)
            for number, entry in enumerate(self.entries)
            if entry.name == name
            or (entry.function == "eager" and (entry.op, entry.python) == (place["op"], line))
        ]
        return -max(named)[-1] if named else None

    def listed(self) -> NodeList:
        """Compact, since there may be a hundred thousand entries."""
        files: dict[str, int] = {}
        rows = [
            (
                entry.function,
                entry.name,
                entry.op,
                entry.status,
                files.setdefault(entry.python["file"], len(files)) if entry.python else -1,
                entry.python["line"] if entry.python else 0,
                [number for number, _ in entry.inputs],
            )
            for entry in self.entries
        ]
        return {"files": list(files), "rows": rows}
