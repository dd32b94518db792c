"""Lines for the ops of a SavedModel or a GraphDef, which are imported without their stacks."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any

from tensorflow.python.framework import importer, ops
from tensorflow.python.saved_model import function_deserialization, loader_impl
from tensorflow.python.util import tf_stack

from tfnative_dbg.environment import user_code
from tfnative_dbg.environment.user_code import Line
from tfnative_dbg.watch.python_hooks import graphs
from tfnative_dbg.watch.python_hooks.patches import Patches

_Sources = dict[str, tuple[Line | None, str | None]]

_MOST_EXPORTS = 2000
# What this process has exported while it was watched, by the function's name and its nodes.
_exported: dict[int, _Sources] = {}
_loading = threading.local()


def _key(name: str, nodes: Iterable[Any]) -> int:
    return hash((name, frozenset((node.name, node.op) for node in nodes)))


def _remember(name: str, nodes: Iterable[Any], graph: Any) -> None:
    if (key := _key(name, nodes)) not in _exported or not name:
        _exported[key] = {op.name: graphs.source_of(op) for op in graph.get_operations()}
    if len(_exported) > _MOST_EXPORTS:
        del _exported[next(iter(_exported))]


def _as_graph_def(stock: Callable[..., Any], graph: Any, *args: Any, **kwargs: Any) -> Any:
    definition, version = stock(graph, *args, **kwargs)
    _remember("", definition.node, graph)
    for function in definition.library.function:
        if (traced := graphs.find(function.signature.name)) is not None:
            _remember(function.signature.name, function.node_def, traced)
    return definition, version


def _import_graph_def(stock: Callable[..., Any], definition: Any, *args: Any, **kwargs: Any) -> Any:
    graph = ops.get_default_graph()
    before = graph.num_operations()
    result = stock(definition, *args, **kwargs)
    if sources := _exported.get(_key("", definition.node)):
        names = [op.name for op in graph.get_operations()[before:]]
        prefix = len(min(names, key=len)) - len(min(sources, key=len))
        found = {name: sources[name[prefix:]] for name in names if name[prefix:] in sources}
        graphs.notes(graph).imported.update(found)
    return result


def _saved_line(stack: Any, saved_at: float) -> Line | None:
    line = user_code.innermost(reversed(list(stack)))
    with contextlib.suppress(OSError):
        if line and os.stat(line.file).st_mtime <= saved_at:
            return line
    # The file is gone, or has changed since the model was saved.
    return line and line._replace(text="")


def _parse_saved_model(stock: Callable[..., Any], folder: Any) -> Any:
    model, debug_info = stock(folder)
    saved_at = 0.0
    with contextlib.suppress(OSError):
        saved_at = os.stat(os.path.join(os.fsdecode(folder), "debug")).st_mtime
    _loading.sources = {}
    for key, stack in tf_stack.LoadTracesFromDebugInfo(debug_info).items():
        node, _, function = key.partition("@")
        _loading.sources.setdefault(function, {})[node] = _saved_line(stack, saved_at), None
    return model, debug_info


def _load_functions(stock: Callable[..., Any], library: Any, *args: Any, **kwargs: Any) -> Any:
    # Loading renames the functions in place.
    keys = {f.signature.name: _key(f.signature.name, f.node_def) for f in library.function}
    saved = vars(_loading).pop("sources", {})
    functions = stock(library, *args, **kwargs)
    for name, function in functions.items():
        graphs.notes(function.graph).imported.update(
            _exported.get(keys[name]) or saved.get(name, {})
        )
    return functions


def install(patches: Patches) -> None:
    patches.wrap(ops.Graph, "_as_graph_def", _as_graph_def)
    patches.wrap(importer, "_import_graph_def_internal", _import_graph_def)
    patches.wrap(loader_impl, "parse_saved_model_with_debug_info", _parse_saved_model)
    patches.wrap(function_deserialization, "load_function_def_library", _load_functions)
