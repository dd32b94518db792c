"""TensorFlow's kernel registry in this process: the one place that knows its private layout.

An entry is a KernelDef, then the class's name, then a pointer to a factory. The container around
the entries differs between releases, so TensorFlow itself is asked to walk it.
"""

import ctypes
import functools
import os
import struct
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error

_WALK = "_ZN10tensorflow28GetFilteredRegisteredKernelsERKSt8functionIFbRKNS_9KernelDefEEE"
_FACTORY_VTABLE = "_ZTVN10tensorflow14kernel_factory17OpKernelRegistrar18PtrOpKernelFactoryE"
_BYTE_SIZE = "_ZNK10tensorflow9KernelDef12ByteSizeLongEv"
_SERIALIZE = "_ZNK6google8protobuf11MessageLite16SerializeToArrayEPvi"
ONEDNN_QUERY = "_ZN10tensorflow12IsMKLEnabledEv"
_WORD = 8
_STRING_BYTES = 32
_LARGEST_ENTRY = 512

_Pointer = ctypes.c_void_p
_Predicate = ctypes.CFUNCTYPE(ctypes.c_bool, _Pointer, _Pointer)


@dataclass(frozen=True)
class Entry:
    kernel_def: bytes
    class_name: str
    factory: int
    # The function that the factory calls, if it is a PtrOpKernelFactory.
    create_function: int | None


def _unreadable_error(reason: str) -> Error:
    return Error(
        f"the kernel registry of {find_wheel()} cannot be read: {reason}",
        "use one of the wheels that `tfndbg doctor` lists as tested",
    )


@functools.cache
def framework() -> ctypes.CDLL:
    return ctypes.CDLL(str(find_wheel().libraries[0]))


def _function(symbol: str, result: Any, *arguments: Any) -> Any:
    try:
        return ctypes.CFUNCTYPE(result, *arguments)((symbol, framework()))
    except AttributeError:
        raise _unreadable_error(f"it does not export {symbol}") from None


def onednn_query() -> Any:
    return _function(ONEDNN_QUERY, ctypes.c_bool)


def word_at(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def _string_at(address: int) -> bytes:
    return ctypes.string_at(word_at(address), word_at(address + _WORD))


def _definition_addresses() -> list[int]:
    addresses: list[int] = []

    def visit(_closure: int, definition: int) -> bool:
        addresses.append(definition)
        return False

    # A std::function is two words of state, a manager that need only be non-null, and an invoker.
    callback = _Predicate(visit)
    invoker = ctypes.cast(callback, _Pointer)
    predicate = (_Pointer * 4)(None, None, invoker, invoker)
    empty_result = ctypes.create_string_buffer(_LARGEST_ENTRY)
    _function(_WALK, _Pointer, _Pointer, _Pointer)(empty_result, predicate)
    return addresses


def _usual_factory_vtable() -> int:
    return int(ctypes.cast(_function(_FACTORY_VTABLE, None), _Pointer).value or 0) + 2 * _WORD


def _factory_offset(addresses: list[int]) -> int:
    """Tries each offset. Reading through /proc makes a bad pointer an error and not a crash."""
    vtable = struct.pack("<Q", _usual_factory_vtable())
    sample = addresses[:: max(1, len(addresses) // 16)]
    with open("/proc/self/mem", "rb", buffering=0) as memory:

        def holds_factory(address: int) -> bool:
            try:
                target = int.from_bytes(os.pread(memory.fileno(), _WORD, address), "little")
                return os.pread(memory.fileno(), _WORD, target) == vtable
            except (OSError, OverflowError):
                return False

        for offset in range(_STRING_BYTES, _LARGEST_ENTRY, _WORD):
            if 2 * sum(holds_factory(address + offset) for address in sample) > len(sample):
                return offset
    raise _unreadable_error("its entries hold no factory where one is expected")


def entries(ops: Collection[str] | None = None) -> list[Entry]:
    """The registrations of these ops, or of all, for every device."""
    if ops is not None and not ops:
        return []
    addresses = _definition_addresses()
    offset, usual_vtable = _factory_offset(addresses), _usual_factory_vtable()
    byte_size = _function(_BYTE_SIZE, ctypes.c_size_t, _Pointer)
    serialize = _function(_SERIALIZE, ctypes.c_bool, _Pointer, _Pointer, ctypes.c_int)
    found = []
    for address in addresses:
        # The map's key, "op:device:label", comes just before the entry.
        if (
            ops is not None
            and _string_at(address - _STRING_BYTES).split(b":")[0].decode() not in ops
        ):
            continue
        definition = ctypes.create_string_buffer(byte_size(address))
        serialize(address, definition, len(definition))
        factory = word_at(address + offset)
        found.append(
            Entry(
                definition.raw,
                _string_at(address + offset - _STRING_BYTES).decode(),
                factory,
                word_at(factory + _WORD) if word_at(factory) == usual_vtable else None,
            )
        )
    return found
