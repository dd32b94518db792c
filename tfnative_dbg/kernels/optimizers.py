"""Switches off the optimisers that would replace a rebuilt kernel with another."""

import copy
import ctypes
import functools
from collections.abc import Collection
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.rewriter_config_pb2 import RewriterConfig
from tensorflow.python.client.session import BaseSession

from tfnative_dbg.catalog import registry
from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.errors import Error

_PASSES = ("remapping", "arithmetic_optimization", "constant_folding")


class _OneDnn:
    """TensorFlow reads TF_ENABLE_ONEDNN_OPTS once, at import. This overwrites the cached flag."""

    def __init__(self) -> None:
        query = registry.onednn_query()
        self.stock = bool(query())
        distance = load_catalog().onednn_switch
        address = ctypes.cast(query, ctypes.c_void_p).value or 0
        self._flag = None if distance is None else ctypes.c_bool.from_address(address + distance)

    def switch(self, on: bool) -> None:
        if self._flag is not None:
            self._flag.value = on
        elif on != self.stock:
            raise Error("oneDNN cannot be switched in this wheel", "set TF_ENABLE_ONEDNN_OPTS")

    def suppress(self, ops: Collection[str]) -> str | None:
        replaced = [op for op in ops if not set(load_catalog().onednn_ops(op)) <= set(ops)]
        if self._flag is not None:
            self._flag.value = self.stock and not replaced
        if not (self.stock and replaced):
            return None
        reason = f"runs its own kernel for {', '.join(dict.fromkeys(replaced))}"
        if self._flag is None:
            return f"oneDNN {reason}, and could not be switched off: set TF_ENABLE_ONEDNN_OPTS=0"
        return f"switched off oneDNN, which {reason}"


class _Grappler:
    def __init__(self) -> None:
        self._saved: dict[str, bool | None] | None = None
        stock_init = BaseSession.__init__

        # A session with a config of its own ignores the context's options.
        @functools.wraps(stock_init)
        def init(session: Any, target: str = "", graph: Any = None, config: Any = None) -> None:
            if self._saved is not None and isinstance(config, tf.compat.v1.ConfigProto):
                config = copy.deepcopy(config)
                for name in _PASSES:
                    setattr(config.graph_options.rewrite_options, name, RewriterConfig.OFF)
            stock_init(session, target, graph, config)

        BaseSession.__init__ = init

    def suppress(self, ops: Collection[str]) -> str | None:
        # The wheel does not say which ops these passes rewrite, so assume any but a custom op.
        if any(op in load_catalog() for op in ops):
            if self._saved is None:
                options = tf.config.optimizer.get_experimental_options()
                self._saved = {name: options.get(name) for name in _PASSES}
            tf.config.optimizer.set_experimental_options(dict.fromkeys(_PASSES, False))
            return f"switched off Grappler's {', '.join(_PASSES)}, which fuse and replace ops"
        if self._saved is not None:
            tf.config.optimizer.set_experimental_options(self._saved)
            self._saved = None
        return None


@functools.cache
def _optimizers() -> tuple[_OneDnn, _Grappler]:
    return _OneDnn(), _Grappler()


def switch_onednn(on: bool) -> None:
    """For the kernels that are made from now on."""
    _optimizers()[0].switch(on)


def make_way_for(ops: Collection[str]) -> list[str]:
    """Switches off what would replace these ops, and restores the rest. Describes what is off."""
    return [said for optimizer in _optimizers() if (said := optimizer.suppress(ops))]
