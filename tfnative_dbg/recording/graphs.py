"""From a kernel that ran, back to the op that the user wrote."""

import contextlib
import fnmatch
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, TypedDict

from tfnative_dbg.recording import grappler
from tfnative_dbg.recording.node import Node, PythonLine, python_line
from tfnative_dbg.recording.ops import Trait, has_trait

_FUSED_DEPTH = 8


# A Keras layer, loss, optimiser or metric, and the line that made it.
Layer = TypedDict("Layer", {"name": str, "class": str, "kind": str, "python": PythonLine | None})


def read_layer(name: str, class_name: str, line: Any, kind: str = "layer") -> Layer:
    return {"name": name, "class": class_name, "kind": kind, "python": line and python_line(*line)}


@dataclass(frozen=True)
class SourceOp:
    """An op as the user's program made it. Only `op` is known if its graph was not described."""

    op: str
    name: str = ""
    graph: str = ""
    python: PythonLine | None = None
    requested: str = ""
    gradient_of: str | None = None
    inputs: Sequence[str] = ()
    calls: Mapping[str, str] = field(default_factory=dict)
    layer: Layer | None = None
    callers: Sequence[PythonLine] = ()
    # Its place among the ops of its graph.
    position: int = -1


def _any_match(names: Sequence[str], pattern: str) -> bool:
    return any(name == pattern or fnmatch.fnmatchcase(name, pattern) for name in names if name)


def matches(node: Node, source_op: SourceOp, patterns: Sequence[str]) -> bool:
    """Whether any shell pattern matches the op, the node's name, FILE:LINE or NODE@FILE:LINE."""
    places = []
    if source_op.python:
        parts = PurePath(source_op.python.file).parts
        places = [f"{PurePath(*parts[i:])}:{source_op.python.line}" for i in range(len(parts))]
    names = [source_op.op, node.ran_as, node.name, source_op.name, *places]
    for pattern in patterns:
        name, _, place = pattern.partition("@")
        is_there = _any_match([own_name(node, source_op)], name) and _any_match(places, place)
        if is_there or _any_match(names, pattern):
            return True
    return False


def own_name(node: Node, source_op: SourceOp) -> str:
    """The node's name as it was traced. An eager op has none, and goes by its op."""
    return source_op.name or (source_op.op if node.eager else node.name)


def producer(input_name: str) -> str:
    return input_name.lstrip("^").partition(":")[0]


class Graphs:
    def __init__(self) -> None:
        # As JSON. They are parsed when they are first needed.
        self.texts: list[str] = []
        self._parsed = 0
        self._graphs: dict[str, dict[str, SourceOp]] = {}
        self._names = grappler.TracedNames()

    def add(self, description: str) -> None:
        self.texts.append(description)

    @property
    def descriptions(self) -> int:
        return len(self.texts)

    def _parse(self) -> None:
        for text in self.texts[self._parsed :]:
            # A damaged description costs only its own lines.
            with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
                self._parse_one(json.loads(text))
        self._parsed = len(self.texts)

    def _parse_one(self, description: Any) -> None:
        graph, nodes = description["name"], description["nodes"]
        lines: list[Any] = [*(python_line(*line) for line in description["lines"]), None]
        layers = [*(read_layer(*layer) for layer in description.get("layers", ())), None]
        stacks = [[python_line(*line) for line in each] for each in description.get("callers", ())]
        stacks.append([])
        self._names.add(graph)
        ops = self._graphs.setdefault(graph, {})
        for name, (op, inputs, device, line, gradient_of, calls, *rest) in nodes.items():
            # Older recordings lack these.
            layer, stack = [*rest, -1, -1][:2]
            where = lines[line], device, gradient_of, inputs, calls, layers[layer], stacks[stack]
            ops[name] = SourceOp(op, name, graph, *where, len(ops))

    def names(self) -> list[str]:
        self._parse()
        return list(self._graphs)

    def ops(self) -> Iterator[SourceOp]:
        self._parse()
        return (source_op for nodes in self._graphs.values() for source_op in nodes.values())

    def _inlined(self, graph: str, name: str) -> SourceOp | None:
        nodes = self._graphs.get(graph, {})
        if name in nodes:
            return nodes[name]
        for slash in reversed([found.start() for found in re.finditer("/", name)]):
            if (caller := nodes.get(name[:slash])) and caller.calls:
                rest = name[slash + 1 :]
                branch = None if "" in caller.calls else grappler.INLINED_SCOPE.match(rest)
                callee = caller.calls.get(branch[1] if branch else "", "")
                inner = self._inlined(callee, rest[branch.end() :] if branch else rest)
                return inner and replace(
                    inner,
                    requested=inner.requested or caller.requested,
                    layer=inner.layer or caller.layer,
                )
        return None

    def traced_as(self, running: str) -> list[str]:
        """The graphs from which TensorFlow made the function that ran under this name."""
        self._parse()
        return [running] if running in self._graphs else self._names.made_into(running)

    def named(self, running: str, name: str) -> SourceOp | None:
        """The traced op that became the node `name` of the rewritten function `running`."""
        graphs = self.traced_as(running)
        for first in grappler.original_names(name):
            found = [self._inlined(graph, first) for graph in graphs]
            if known := [each for each in found if each]:
                return known[0] if len(known) == 1 else None
        return None

    def _parents(self, source_op: SourceOp) -> list[SourceOp]:
        return [self._graphs[source_op.graph][name] for name in source_op.inputs]

    def _nearest_ancestor(self, last: SourceOp, op: str) -> SourceOp | None:
        """Finds an earlier op of a fused kernel, which is named after its last op."""
        level = [last]
        for _ in range(_FUSED_DEPTH):
            if found := [each for each in level if each.op.startswith(op)]:
                return found[0]
            level = [parent for each in level for parent in self._parents(each)][:64]
        return None

    def _in_chain(self, last: SourceOp, chain: list[str], index: int | None) -> SourceOp:
        if index is None:
            unbounded = (i for i, op in enumerate(chain) if not has_trait(op, Trait.BOUNDED))
            index = max(unbounded, default=0)
        found = self._nearest_ancestor(last, chain[-1])
        for op in reversed(chain[index:-1]):
            found = (
                self._nearest_ancestor(self._parents(found)[0], op)
                if found and found.inputs
                else None
            )
        return found or SourceOp(chain[index])

    def fused_ops(self, node: Node) -> dict[str, SourceOp]:
        """The traced ops of a fused kernel in order, by the names that they would run under."""
        if not (node.merged_ops and (last := self.named(node.graph, node.name))):
            return {}
        if not (first := self.source_op(node, 0)).graph:
            return {}
        between, pending = {last.name: last}, [last]
        while pending:
            for each in self._parents(pending.pop()):
                if each.position >= first.position and each.name not in between:
                    between[each.name] = each
                    pending.append(each)
        fused: dict[str, SourceOp] = {}
        for each in sorted(between.values(), key=lambda op: op.position):
            if each.name in (first.name, last.name) or any(name in fused for name in each.inputs):
                fused[each.name] = each
        # Inlining puts the name of the call before those of its ops.
        scope = node.name.rpartition(last.name)[0]
        return {scope + name: each for name, each in fused.items()}

    def _division_by(self, root: SourceOp) -> SourceOp:
        """The op that divides by this square root, or by it plus an epsilon that rounded to 0."""
        nodes, divisors = self._graphs[root.graph].values(), {root.name}
        for each in nodes:
            if "Div" in each.op and divisors.intersection(each.inputs[1:]):
                return each
            if each.op in ("AddV2", "Add", "Identity") and divisors.intersection(each.inputs):
                divisors.add(each.name)
        return root

    def source_op(self, node: Node, index_in_chain: int | None = None) -> SourceOp:
        if node.eager or not (named := self.named(node.graph, node.name)):
            op = "Const" if node.op == "_EagerConst" else node.op
            return SourceOp(op, "", "", node.python, "", node.gradient_of or None)
        if node.ran_as == grappler.UNARY_CHAIN:
            return self._in_chain(named, node.merged_ops, index_in_chain)
        if node.merged_ops:
            first = node.op.removesuffix("V2")
            return self._nearest_ancestor(named, first) or SourceOp(node.op)
        if grappler.is_division_by_root(node.op, named.op):
            return self._division_by(named)
        return named
