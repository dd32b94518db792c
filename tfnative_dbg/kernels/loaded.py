"""A rebuilt library in this process: the Python side of native/swap/swap.cc."""

import ctypes
import functools
import itertools
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

from tensorflow.core.framework.kernel_def_pb2 import KernelDef
from tensorflow.python.framework.errors import OpError

from tfnative_dbg.builder.library import Library
from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.errors import Error, notice
from tfnative_dbg.kernels import custom_ops, jumps, races, sanitizers
from tfnative_dbg.recording.ops import asked_op


def kernel_key(serialized: bytes) -> Hashable:
    """Equal for registrations that serve the same nodes."""
    definition = KernelDef.FromString(serialized)
    constraints = frozenset(entry.SerializeToString() for entry in definition.constraint)
    return definition.op, definition.device_type, definition.label, constraints


@dataclass(frozen=True)
class Offer:
    index: int
    op: str
    key: Hashable


class LoadedLibrary:
    def __init__(self, library: Library) -> None:
        self.library = library
        sanitizers.load_runtime(library.sanitize)
        try:
            if "thread" in library.sanitize:
                races.load_runtime(library.path)
            defined = custom_ops.load_ops(str(library.path)) if library.sources else []
            self._native = ctypes.CDLL(str(library.path))
        except (OSError, OpError) as error:
            reason = str(getattr(error, "message", error))
            raise Error(f"could not load {library.path.name}: {reason}", "correct it") from None
        self._native.tfndbg_offer.restype = ctypes.c_void_p
        self._native.tfndbg_calls.restype = ctypes.c_uint64
        self.offers = self._cpu_offers()
        self.ops = list(dict.fromkeys(offer.op for offer in self.offers))
        self.custom_ops = [
            op for op in dict.fromkeys(defined + self.ops) if op not in load_catalog()
        ]
        self.files = list(dict.fromkeys(Path(file["source"]).name for file in library.redirected))
        # What calls() takes.
        self.counted = self.ops + self.files
        if not self.counted + defined:
            files = ", ".join(Path(source).name for source in library.sources)
            raise Error(
                f"{files} registers no CPU kernel and is not one of the wheel's files, so nothing "
                "would run its code",
                "add the op or the file that calls it, with --debug. A file of TensorFlow's must "
                "keep its name, and be in the tree that --source names",
            )

    def _cpu_offers(self) -> list[Offer]:
        offers, size = [], ctypes.c_size_t()
        for index in itertools.count():
            address = self._native.tfndbg_offer(ctypes.c_size_t(index), ctypes.byref(size))
            if not address:
                break
            serialized = ctypes.string_at(address, size.value)
            definition = KernelDef.FromString(serialized)
            if definition.device_type == "CPU":
                offers.append(Offer(index, definition.op, kernel_key(serialized)))
        return offers

    def is_asked(self, op: str) -> bool | None:
        """Whether the user named this op. None if they named only files."""
        if op in self.files:
            return True
        return asked_op(op) in self.library.asked if self.library.asked else None

    def redirect(self, offer: Offer, factory: int) -> None:
        self._native.tfndbg_redirect(ctypes.c_size_t(offer.index), ctypes.c_void_p(factory))

    def redirect_files(self) -> None:
        jumps.write(self.library.redirected, self._native)
        self._native.tfndbg_redirect_shape_functions.restype = ctypes.c_char_p
        if ops := self._native.tfndbg_redirect_shape_functions().decode().split():
            notice(f"not redirected, as the wheel has no such REGISTER_OP: {', '.join(ops)}")

    def register(self, offer: Offer) -> None:
        self._native.tfndbg_register(ctypes.c_size_t(offer.index))

    def send_probes_to(self, sink: int) -> None:
        self._native.tfndbg_set_probe_sink(ctypes.c_void_p(sink))

    def kernels_made(self) -> int:
        """How many kernels have been created that run this library's code."""
        made = self._native.tfndbg_kernels_made
        return sum(made(ctypes.c_size_t(offer.index)) for offer in self.offers)

    def calls(self, op: str) -> int:
        """The calls of an op's kernels, or of the functions of a redirected file."""
        files = (file for file in self.library.redirected if Path(file["source"]).name == op)
        counters = (ctypes.c_uint64.in_dll(self._native, file["counter"]) for file in files)
        return int(self._native.tfndbg_calls(op.encode())) + sum(each.value for each in counters)


@functools.cache
def load(library: Library) -> LoadedLibrary:
    """A library is never unloaded: kernels that were made from it may live on."""
    return LoadedLibrary(library)
