"""Finds the Keras layer, loss, optimiser or metric in which an op ran or was traced."""

import contextlib
import functools
import inspect
import itertools
import sys
import weakref
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.framework import ops

from tfnative_dbg.environment import user_code
from tfnative_dbg.environment.user_code import Line
from tfnative_dbg.watch.python_hooks.patches import Patches

# A module, its base class, and what the report calls one.
_BASES = (
    ("keras.src.layers.layer", "Layer", "layer"),
    ("keras.src.losses.loss", "Loss", "loss"),
    ("keras.src.optimizers.base_optimizer", "BaseOptimizer", "optimizer"),
    ("keras.src.metrics.metric", "Metric", "metric"),
    ("tf_keras.src.engine.base_layer", "Layer", "layer"),
    ("tf_keras.src.losses", "Loss", "loss"),
    ("tf_keras.src.optimizers.optimizer", "_BaseOptimizer", "optimizer"),
    ("tf_keras.src.optimizers.legacy.optimizer_v2", "OptimizerV2", "optimizer"),
    ("tf_keras.src.metrics.base_metric", "Metric", "metric"),
)
_SCOPES, _OPTIMIZER = "_tfndbg_layers", "_tfndbg_optimizer"
_kinds: dict[type, str] = {}
# By id, since a user's subclass may not be hashable.
_made_at: dict[int, Line] = {}


class Layer(NamedTuple):
    name: str
    class_name: str
    made_at: Line | None
    kind: str


def in_keras(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(("keras.", "tf_keras."))


def describe(owner: Any) -> Layer | None:
    """None for anything else than one of the four, and for one that is still being made."""
    if kind := next(filter(None, map(_kinds.get, type(owner).__mro__)), None):
        with contextlib.suppress(AttributeError):
            name = getattr(owner, "name", None) or owner._name_scope
            return Layer(str(name), type(owner).__name__, _made_at.get(id(owner)), kind)
    return None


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


def _imported(patches: Patches, name: str, kind: str, module: Any) -> None:
    if base := getattr(module, name, None):
        _kinds[base] = kind
        signature = inspect.signature(base.__init__)
        patches.wrap(base, "__init__", _init)
        # Keras reads a constructor's arguments to make get_config().
        base.__init__.__signature__ = signature


def _owner(frames: Iterable[FrameType]) -> tuple[Any, Layer] | None:
    for frame in filter(in_keras, frames):
        # Reading a frame's locals makes it keep a copy of them.
        if frame.f_code.co_varnames[:1] == ("self",):
            owner = frame.f_locals.get("self")
            if layer := describe(owner):
                return owner, layer
    return None


def _note_scope(name: str, owner: Any, layer: Layer) -> None:
    graph = ops.get_default_graph()
    if not hasattr(graph, _SCOPES):
        setattr(graph, _SCOPES, {})
    getattr(graph, _SCOPES)[name.rstrip("/")] = layer
    if layer.kind == "optimizer":
        setattr(graph, _OPTIMIZER, weakref.ref(owner))


def _enter_scope(stock: Callable[[Any], str], scope: Any) -> str:
    """Keras opens a name scope for each call of a layer, and a graph makes its name unique."""
    name = stock(scope)
    if _kinds and not tf.executing_eagerly():
        # Above our two frames is the layer's method, or a context manager that it has entered.
        frames = [*itertools.islice(user_code.stack(), 2, 4)]
        if not user_code.is_users(frames[0].f_code.co_filename) and (found := _owner(frames)):
            _note_scope(name, *found)
    return name


def layer_of(op: Any) -> Layer | None:
    """The innermost one."""
    scopes: dict[str, Layer] = getattr(op.graph, _SCOPES, {})
    scope = op.name if scopes else ""
    while scope := scope.rpartition("/")[0]:
        if scope in scopes:
            return scopes[scope]
    return None


def has_layers(graph: Any) -> bool:
    return hasattr(graph, _SCOPES)


def optimizer_of(graph: Any) -> Any:
    return getattr(graph, _OPTIMIZER, lambda: None)()


def running(frames: Iterable[FrameType]) -> Layer | None:
    """For eager code: the innermost one that is being called."""
    entries = ("__call__", "apply", "apply_gradients", "update_state")
    found = _owner(frame for frame in frames if frame.f_code.co_name in entries)
    return found and found[1]


def install(patches: Patches) -> None:
    patches.wrap(ops.name_scope_v2, "__enter__", _enter_scope)
    for module, name, kind in _BASES:
        patches.on_import(module, functools.partial(_imported, patches, name, kind))
