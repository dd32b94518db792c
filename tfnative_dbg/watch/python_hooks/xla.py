"""Runs functions that ask for XLA op by op, so that their kernels can be seen."""

from collections.abc import Callable
from typing import Any

from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function
from tensorflow.python.saved_model import function_deserialization

from tfnative_dbg.watch.python_hooks.patches import Patches

_MUST_COMPILE = "_XlaMustCompile"


def _on_twin(stock: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls an uncompiled clone, so the function's own traces stay compiled for after the watch."""
    if function._jit_compile:
        if "_tfndbg_twin" not in vars(function):
            function._tfndbg_twin = function._clone(function.python_function)
            function._tfndbg_twin._jit_compile = False
        function = function._tfndbg_twin
    return stock(function, *args, **kwargs)


def _load_functions(stock: Callable[..., Any], library: Any, *args: Any, **kwargs: Any) -> Any:
    for function in library.function:
        for each in (function, *function.node_def):
            if _MUST_COMPILE in each.attr:
                del each.attr[_MUST_COMPILE]
    return stock(library, *args, **kwargs)


def switch_off(patches: Patches) -> None:
    patches.wrap(Function, "__call__", _on_twin)
    patches.wrap(Function, "get_concrete_function", _on_twin)
    patches.wrap(function_deserialization, "load_function_def_library", _load_functions)
