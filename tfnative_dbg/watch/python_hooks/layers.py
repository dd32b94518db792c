"""Finds the Keras layer, loss, optimiser or metric in which an op was traced."""

import contextlib
import functools
import inspect
import sys
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf
import wrapt
from tensorflow.python.framework import ops

from tfnative_dbg.environment import user_code
from tfnative_dbg.environment.user_code import Line
from tfnative_dbg.watch.python_hooks.patches import Patches

_BASES = {
    "keras.src.layers.layer": "Layer",
    "keras.src.losses.loss": "Loss",
    "keras.src.optimizers.base_optimizer": "BaseOptimizer",
    "keras.src.metrics.metric": "Metric",
}
_SCOPES = "_tfndbg_layers"
_bases: dict[type, None] = {}
# By id, since a user's subclass may not be hashable.
_made_at: dict[int, Line] = {}
_active: Patches | None = None


class Layer(NamedTuple):
    name: str
    class_name: str
    made_at: Line | None


def _init(stock: Callable[..., None], layer: Any, /, *args: Any, **kwargs: Any) -> None:
    frame: Any = sys._getframe(1)
    # The constructors of the user's own subclasses are not where it was made.
    while frame and (not user_code.is_users(frame.f_code.co_filename) or _is_init(frame, layer)):
        frame = frame.f_back
    if frame:
        code = frame.f_code
        _made_at[id(layer)] = user_code.line_at(code.co_filename, frame.f_lineno, code.co_name)
        weakref.finalize(layer, _made_at.pop, id(layer), None).atexit = False
    stock(layer, *args, **kwargs)


def _is_init(frame: Any, layer: Any) -> bool:
    return bool(frame.f_code.co_name == "__init__" and frame.f_locals.get("self") is layer)


def _wrap(base: Any) -> None:
    if _active is not None:
        signature = inspect.signature(base.__init__)
        _active.wrap(base, "__init__", _init)
        # Keras reads a constructor's arguments to make get_config().
        base.__init__.__signature__ = signature


def _imported(module: Any) -> None:
    if (base := getattr(module, _BASES[module.__name__], None)) and base not in _bases:
        _bases[base] = None
        _wrap(base)


def _note_scope(name: str, layer: Any) -> None:
    graph = ops.get_default_graph()
    if not hasattr(graph, _SCOPES):
        setattr(graph, _SCOPES, {})
    found = Layer(str(layer.name), type(layer).__name__, _made_at.get(id(layer)))
    getattr(graph, _SCOPES)[name.rstrip("/")] = found


def _enter_scope(stock: Callable[[Any], str], scope: Any) -> str:
    """Keras opens a name scope for each call of a layer, and a graph makes its name unique."""
    name = stock(scope)
    if _bases and not tf.executing_eagerly():
        # A layer that is still being made has no name.
        with contextlib.suppress(AttributeError, ValueError):
            # Above our two frames is Keras's own name_scope, and above that the layer's method.
            caller = sys._getframe(3)
            in_keras = caller.f_globals.get("__name__", "").startswith("keras.")
            if in_keras and isinstance(layer := caller.f_locals.get("self"), tuple(_bases)):
                _note_scope(name, layer)
    return name


def layer_of(op: Any) -> Layer | None:
    """The innermost one."""
    scopes: dict[str, Layer] = getattr(op.graph, _SCOPES, {})
    scope = op.name if scopes else ""
    while scope := scope.rpartition("/")[0]:
        if scope in scopes:
            return scopes[scope]
    return None


@functools.cache
def _await_keras() -> None:
    for module in _BASES:
        wrapt.register_post_import_hook(_imported, module)


def _deactivate() -> None:
    global _active
    _active = None


def install(patches: Patches) -> None:
    global _active
    _active = patches
    patches.callback(_deactivate)
    patches.wrap(ops.name_scope_v2, "__enter__", _enter_scope)
    for base in list(_bases):
        _wrap(base)
    _await_keras()
