"""A rebuilt library in this process: the Python side of native/swap/swap.cc."""

import ctypes
import functools
import itertools
from collections.abc import Hashable
from dataclasses import dataclass

from tensorflow.core.framework.kernel_def_pb2 import KernelDef

from tfnative_dbg.builder.library import Library
from tfnative_dbg.errors import Error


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
        try:
            self._native = ctypes.CDLL(str(library.path))
        except OSError as error:
            raise Error(f"could not load {error}", "tfndbg doctor") from None
        self._native.tfndbg_offer.restype = ctypes.c_void_p
        self._native.tfndbg_calls.restype = ctypes.c_uint64
        self.offers = self._cpu_offers()
        self.ops = list(dict.fromkeys(offer.op for offer in self.offers))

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

    def redirect(self, offer: Offer, factory: int) -> None:
        self._native.tfndbg_redirect(ctypes.c_size_t(offer.index), ctypes.c_void_p(factory))

    def kernels_made(self) -> int:
        """Counts only those that run this library's code."""
        made = self._native.tfndbg_kernels_made
        return sum(made(ctypes.c_size_t(offer.index)) for offer in self.offers)

    def calls(self, op: str) -> int:
        return int(self._native.tfndbg_calls(op.encode()))


@functools.cache
def load(library: Library) -> LoadedLibrary:
    """A library is never unloaded: kernels that were made from it may live on."""
    return LoadedLibrary(library)
