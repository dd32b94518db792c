"""Describes graphs as they were traced, before TensorFlow rewrote them."""

import gc
import itertools
import json
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tensorflow.python.eager.polymorphic_function import atomic_function
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction

from tfnative_dbg.environment import user_code
from tfnative_dbg.environment.user_code import Line
from tfnative_dbg.recording.grappler import TracedNames
from tfnative_dbg.watch.python_hooks import gradients, layers
from tfnative_dbg.watch.python_hooks.patches import Patches

# The attributes that name functions, by the scope that their nodes get once they are inlined.
_CALLS = {
    "PartitionedCall": {"": "f"},
    "If": {"then": "then_branch", "else": "else_branch"},
    "While": {"body": "body", "cond": "cond"},
}
_session_graphs = itertools.count(1)
_graphs: "weakref.WeakValueDictionary[str, Any]" = weakref.WeakValueDictionary()
_names = TracedNames()
_searched = False


@dataclass
class Notes:
    """What is known of one graph. It is an attribute of the graph, to share its lifetime."""

    name: str = ""
    # For ops that were imported, and have no stack of their own: the line, and the forward op.
    imported: dict[str, tuple[Line | None, str | None]] = field(default_factory=dict)
    # A session's graph can grow, and each piece describes the ops that it has gained.
    pieces: list[str] = field(default_factory=list)
    described_ops: int = 0


def notes(graph: Any) -> Notes:
    if not hasattr(graph, "_tfndbg"):
        graph._tfndbg = Notes()
    found: Notes = graph._tfndbg
    return found


def source_of(op: Any) -> tuple[Line | None, str | None]:
    """The user's line, and for a part of a gradient, the type of the op written there."""
    if imported := notes(op.graph).imported.get(op.name):
        return imported
    if forward := gradients.forward_op(op):
        line, gradient_of = source_of(forward)
        return line, gradient_of or forward.type
    return user_code.innermost(_frames(op)), None


def _frames(op: Any) -> Iterator[Any]:
    """The innermost first."""
    frames = op.traceback.get_user_frames() if op.traceback is not None else ()
    return (frames[index] for index in range(len(frames) - 1, -1, -1))


def _callers(op: Any) -> tuple[Line, ...]:
    if forward := gradients.forward_op(op):
        return _callers(forward)
    return tuple(user_code.callers((each.filename, each.lineno, each.name) for each in _frames(op)))


def _layer(op: Any) -> layers.Layer | None:
    """A gradient belongs to the layer of its forward op."""
    forward = gradients.forward_op(op)
    return _layer(forward) if forward else layers.layer_of(op)


def called(op: Any) -> dict[str, str]:
    kind = op.type.removeprefix("Stateless").removeprefix("Stateful")
    if kind == "Case":
        return {f"branch{i}": each.name for i, each in enumerate(op.get_attr("branches"))}
    if op.graph._is_function(op.type):
        return {"": op.type}
    return {scope: op.get_attr(attribute).name for scope, attribute in _CALLS.get(kind, {}).items()}


def describe(name: str, graph: Any) -> list[str]:
    """Every piece of the description so far, as JSON."""
    known = notes(graph)
    if graph.num_operations() > known.described_ops:
        numbered: dict[Line | None, int] = {None: -1}
        owners: dict[layers.Layer | None, int] = {None: -1}
        stacks: dict[tuple[Line, ...], int] = {(): -1}
        nodes = {}
        for op in graph.get_operations()[known.described_ops :]:
            line, gradient_of = source_of(op)
            number = numbered.setdefault(line, len(numbered) - 1)
            inputs = [tensor.op.name for tensor in op.inputs]
            owner = owners.setdefault(_layer(op), len(owners) - 1)
            callers = _callers(op) if line and user_code.is_installed(line.file) else ()
            where = (
                number,
                gradient_of,
                called(op),
                owner,
                stacks.setdefault(callers, len(stacks) - 1),
            )
            nodes[op.name] = op.type, inputs, op.device, *where
        known.described_ops += len(nodes)
        piece = {
            "lines": list(numbered)[1:],
            "layers": list(owners)[1:],
            "callers": list(stacks)[1:],
            "nodes": nodes,
        }
        known.pieces.append(json.dumps(piece))
    return [f'{{"name": {json.dumps(name)}, {piece[1:]}' for piece in known.pieces]


def register(function: Any) -> None:
    if (graph := getattr(function, "_cached_graph", None)) is not None:
        _graphs[function.name.decode()] = graph
        _names.add(function.name.decode())


def session_graph(graph: Any) -> str:
    known = notes(graph)
    if not known.name:
        known.name = f"graph {next(_session_graphs)}"
        _graphs[known.name] = graph
    return known.name


def _live_functions() -> list[Any]:
    """Nothing in TensorFlow lists them, but each instance refers to its class.

    The collector also knows tuples that other threads are still filling, and CPython raises in such
    a thread if its tuple has a second reference. So the search and the filter run within one call
    into C, which never gives up the GIL, and only functions outlive it.
    """
    referrers = itertools.chain.from_iterable(map(gc.get_referrers, [AtomicFunction]))
    return list(filter(AtomicFunction.__instancecheck__, referrers))


def find(name: str) -> Any:
    global _searched
    if name not in _graphs and not _searched and atomic_function.RUNTIME_FUNCTION_REFS:
        for function in _live_functions():
            register(function)
        _searched = True
    return _graphs.get(name)


def traced_names(running: str) -> list[str]:
    """The graphs from which TensorFlow made the function that runs under this name."""
    if find(running) is not None:
        return [running]
    return [name for name in _names.made_into(running) if name in _graphs]


def reachable(name: str) -> Iterator[tuple[str, Any]]:
    """The graph of that name, and those of the functions that it can call."""
    pending, seen = [name], {name}
    while pending:
        if (graph := find(name := pending.pop())) is not None:
            yield name, graph
            callees = [callee for callee in list(graph._functions) if callee not in seen]
            pending += callees
            seen.update(callees)


def _made(stock: Callable[..., None], function: Any, *args: Any, **kwargs: Any) -> None:
    stock(function, *args, **kwargs)
    register(function)


def install(patches: Patches) -> None:
    global _searched
    patches.wrap(AtomicFunction, "__init__", _made)
    _searched = not atomic_function.RUNTIME_FUNCTION_REFS
