"""Replaces stock kernels with rebuilt ones, and restores them."""

import ctypes
import shlex
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tensorflow.core.framework.kernel_def_pb2 import KernelDef
from tensorflow.python.client import session
from tensorflow.python.eager import context

from tfnative_dbg.builder.library import Library
from tfnative_dbg.catalog import registry
from tfnative_dbg.catalog.python_names import squash
from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.errors import Error, SwapWarning, notice
from tfnative_dbg.kernels import custom_ops, optimizers
from tfnative_dbg.kernels.loaded import LoadedLibrary, kernel_key, load
from tfnative_dbg.recording.ops import asked_op

_lock = threading.RLock()
# Oldest first. If two have the same kernel, the later wins.
_active: list["Swap"] = []
# The original vtable pointer of each factory that was ever redirected, by the factory's address.
_stock_vtables: dict[int, int] = {}
# The libraries whose files are redirected, which is never undone.
_redirected: list[LoadedLibrary] = []
_switched_off: list[str] = []
# Called after each change.
listeners: list[Callable[[], None]] = []


class Swap:
    """Rebuilt kernels that are in place. As a context manager, it restores the earlier ones."""

    def __init__(self, libraries: Sequence[LoadedLibrary], keep_optimizers: bool) -> None:
        self._libraries = libraries
        self._keep_optimizers = keep_optimizers
        self._ops = [op for library in libraries for op in library.ops]
        self._calls_before = self._total_calls()
        custom = [op for library in libraries for op in library.custom_ops]
        self._functions = vars(custom_ops.functions_for(custom)) if custom else {}

    def _holds(self, files: Sequence[Path], ops: Sequence[str]) -> bool:
        sources = {source for library in self._libraries for source in library.library.sources}
        return self in _active and set(map(str, files)) <= sources and set(ops) <= set(self._ops)

    def __getattr__(self, name: str) -> Any:
        """A custom op's function, named as tf.load_op_library names it."""
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._functions:
            stock = [op for op in self._ops if op in load_catalog() and squash(op) == squash(name)]
            hint = f"; {stock[0]} is TensorFlow's own op, in tf.raw_ops" if stock else ""
            raise AttributeError(f"no custom op of this swap is named {name!r}{hint}")
        return self._functions[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._functions]

    def _total_calls(self) -> dict[str, int]:
        totals: Counter[str] = Counter()
        for library in self._libraries:
            for op in library.counted:
                totals[asked_op(op)] += library.calls(op)
        return totals

    @property
    def calls(self) -> dict[str, int]:
        """For each op or redirected file, the calls that ran the rebuilt code."""
        return {op: calls - self._calls_before[op] for op, calls in self._total_calls().items()}

    def restore(self) -> None:
        """Puts back the kernels that were there before. Redirected files stay."""
        with _lock:
            if self in _active:
                if files := [file for library in self._libraries for file in library.files]:
                    warnings.warn(
                        f"{', '.join(files)} stays redirected until the process ends, since a "
                        "thread may be running its code",
                        SwapWarning,
                        stacklevel=2,
                    )
                _change_to([swap for swap in _active if swap is not self], self._ops)

    def __enter__(self) -> "Swap":
        return self

    def __exit__(self, *_: object) -> None:
        self.restore()

    def __repr__(self) -> str:
        return f"<Swap calls={self.calls}>"


def ops_have_run() -> bool:
    eager = context.context_safe()
    sessions = session._python_session_create_counter.get_cell().value()
    return bool(sessions or (eager and eager._context_handle))


def _clear_kernel_cache(ops: Sequence[str]) -> None:
    if context.context_safe():
        context.context().clear_kernel_cache()
    warnings.warn(
        f"the kernels of {', '.join(ops[:5])} changed after TensorFlow had started. Its kernel "
        "cache was cleared, so seeded random ops start again; live iterators and sessions keep "
        "the kernels that they have. Swap before the first op, or use `tfndbg run --debug`.",
        SwapWarning,
        stacklevel=5,
    )


def _redirect_factories(swaps: Sequence[Swap]) -> set[str]:
    """Points the registry at these swaps' kernels, and restores every other factory.

    Returns the ops of the factories that are redirected for the first time.
    """
    libraries = [library for swap in swaps for library in swap._libraries]
    offers = {offer.key: (library, offer) for library in libraries for offer in library.offers}
    ops = {offer.op for _, offer in offers.values()}
    keys = {entry.factory: kernel_key(entry.kernel_def) for entry in registry.entries(ops)}
    if unknown := offers.keys() - set(keys.values()):
        for library, offer in map(offers.__getitem__, unknown):
            library.register(offer)
        return _redirect_factories(swaps)
    wanted = {factory: offers[key] for factory, key in keys.items() if key in offers}
    gained = {offer.op for factory, (_, offer) in wanted.items() if factory not in _stock_vtables}
    for factory, (library, offer) in wanted.items():
        _stock_vtables.setdefault(factory, registry.word_at(factory))
        library.redirect(offer, factory)
    for factory in _stock_vtables.keys() - wanted.keys():
        ctypes.c_uint64.from_address(factory).value = _stock_vtables[factory]
    return gained


def _take_over_loaded_kernels() -> set[str]:
    with _lock:
        return _redirect_factories(_active)


def _change_to(swaps: list[Swap], changed_ops: Sequence[str]) -> None:
    # `changed_ops` omits newly registered ops, since no kernel of theirs can exist yet.
    late = bool(changed_ops) and ops_have_run()
    if late and (stateful := [op for op in changed_ops if load_catalog().makes_handle(op)]):
        raise Error(
            f"{stateful[0]} cannot change kernels once TensorFlow has started: the new one would "
            "number its resources from the start, and could hand out the data of an older one",
            f"call dbg.swap() before the first op, or use `tfndbg run --debug {stateful[0]}`",
        )
    _redirect_factories(swaps)
    _active[:] = swaps
    # Ignore ops that only share a file with the named one, or they could switch oneDNN off for it.
    libraries = (each for swap in swaps if not swap._keep_optimizers for each in swap._libraries)
    ops = [op for library in libraries for op in library.ops if library.is_asked(op) is not False]
    said, _switched_off[:] = _switched_off[:], optimizers.make_way_for(ops)
    for message in _switched_off:
        if message not in said:
            notice(message)
    for listener in listeners:
        listener()
    if late:
        _clear_kernel_cache(changed_ops)


def _redirect_files(libraries: Sequence[LoadedLibrary]) -> None:
    for library in libraries:
        if not library.files or library in _redirected[-1:]:
            continue
        if not ops_have_run():
            library.redirect_files()
            _redirected.append(library)
        elif library not in _redirected:
            raise Error(
                f"{library.files[0]} cannot be redirected once TensorFlow has started: a thread "
                "may be running its code, and its objects already exist",
                "call dbg.swap() before the first op, or use `tfndbg run --debug "
                f"{shlex.quote(library.library.redirected[0]['source'])}`",
            )


def swap_in(libraries: Sequence[Library], keep_optimizers: bool = False) -> Swap:
    with _lock:
        in_place, swap = active_libraries(), Swap([*map(load, libraries)], keep_optimizers)
        _redirect_files(swap._libraries)
        for library in (library for library in swap._libraries if library not in in_place):
            library.library.tell_of_optimised_parts()
            if library.custom_ops:
                custom_ops.follow_loads(_take_over_loaded_kernels)
        entries = registry.entries([op for op in swap._ops if op not in load_catalog()])
        known = {KernelDef.FromString(entry.kernel_def).op for entry in entries}
        _change_to(
            [*_active, swap], [op for op in swap._ops if op in load_catalog() or op in known]
        )
        return swap


def active_libraries() -> list[LoadedLibrary]:
    swapped = [library for swap in _active for library in swap._libraries]
    return swapped + [library for library in _redirected if library not in swapped]


def switched_off() -> list[str]:
    return list(_switched_off)
