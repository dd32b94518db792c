"""The graphs that a stock client sends, without the nodes that its debugger added."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

_ADDED = re.compile(r"__(copy|dbg)_")


class Op(NamedTuple):
    type: str
    # The data inputs, each as name:slot.
    inputs: list[str]


UNKNOWN_OP = Op("", [])


def ops_in(graphs: Iterable[Any]) -> dict[str, Op]:
    """By node name, for the GraphDefs of one run."""
    nodes = [node for graph in graphs for node in graph.node]
    copies = {node.name: node.input[0] for node in nodes if _ADDED.match(node.name) and node.input}
    ops = {}
    for node in nodes:
        if not _ADDED.match(node.name):
            inputs = (copies.get(name, name) for name in node.input if not name.startswith("^"))
            ops[node.name] = Op(node.op, [name if ":" in name else f"{name}:0" for name in inputs])
    return ops


def consumers_in(ops: Mapping[str, Op]) -> dict[str, list[str]]:
    """For each tensor, the nodes that take it."""
    consumers = defaultdict(list)
    for name, op in ops.items():
        for tensor in dict.fromkeys(op.inputs):
            consumers[tensor].append(name)
    return dict(consumers)
