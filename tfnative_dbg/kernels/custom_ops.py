"""Python functions for a user's ops, even if the script loads its own build of them."""

import functools
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any

from tensorflow.core.framework.op_def_pb2 import OpList
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework import _pywrap_python_op_gen, op_def_registry

_load_library = pywrap_tf_session.TF_LoadLibrary
_op_list = pywrap_tf_session.TF_GetOpList


def load_ops(path: str) -> list[str]:
    """Loads an op library. Returns the ops that it adds; those already registered are skipped."""
    handle = _load_library(path)
    try:
        return [op.name for op in OpList.FromString(_op_list(handle)).op]
    finally:
        pywrap_tf_session.TF_DeleteLibraryHandle(handle)


def _definitions(ops: Collection[str]) -> bytes:
    serialized: bytes = OpList(op=filter(None, map(op_def_registry.get, ops))).SerializeToString()
    return serialized


def functions_for(ops: Collection[str]) -> ModuleType:
    """What tf.load_op_library would return."""
    module = ModuleType("tfndbg_custom_ops")
    exec(_pywrap_python_op_gen.GetPythonWrappers(_definitions(ops)), vars(module))
    # AutoGraph leaves the functions of such a module alone.
    vars(module)["_IS_TENSORFLOW_PLUGIN"] = True
    return module


@functools.cache
def follow_loads(take_over: Callable[[], Collection[str]]) -> None:
    """Wraps tf.load_op_library, for a script that loads its own build of a swapped custom op.

    `take_over` redirects that build's kernels, and returns their ops. TensorFlow would leave those
    ops out of the returned module, since they were already registered, so they are added back.
    """
    taken_by_path: dict[str, Collection[str]] = {}
    last_taken: list[str] = []

    def load_library(path: str) -> Any:
        handle = _load_library(path)
        last_taken[:] = taken_by_path.setdefault(path, take_over())
        return handle

    def op_list(handle: Any) -> bytes:
        own: bytes = _op_list(handle)
        listed = {op.name for op in OpList.FromString(own).op}
        return own + _definitions([op for op in last_taken if op not in listed])

    pywrap_tf_session.TF_LoadLibrary = load_library
    pywrap_tf_session.TF_GetOpList = op_list
