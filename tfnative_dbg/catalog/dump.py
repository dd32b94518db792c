"""Prints the wheel's ops and CPU registrations as JSON. Runs in a separate process.

It loads TensorFlow's libraries without its Python package, in a fifth of the time.
"""

import ctypes
import json
import os
import sys
import types
from collections import defaultdict
from pathlib import Path
from typing import Any

from tfnative_dbg.catalog import registry
from tfnative_dbg.catalog.schema import Dump, DumpedRegistration
from tfnative_dbg.environment.symbols import SymbolTable
from tfnative_dbg.environment.wheel import Wheel, find_wheel
from tfnative_dbg.errors import Error

_ONEDNN_SWITCH = "_ZZN10tensorflow12IsMklEnabledEvE14oneDNN_enabled"
_DTYPE_NAMES = {"half": "float16", "float": "float32", "double": "float64"}


class _AddressInfo(ctypes.Structure):
    _fields_ = (
        ("library", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("symbol", ctypes.c_void_p),
        ("symbol_address", ctypes.c_void_p),
    )


class _Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("length", ctypes.c_size_t))


def _load(wheel: Wheel) -> None:
    for library in (*wheel.libraries, wheel.root / "python/_pywrap_tensorflow_internal.so"):
        ctypes.CDLL(str(library), os.RTLD_GLOBAL | os.RTLD_LAZY)
    # An empty stand-in for the package lets us import its protos without running its __init__.
    package = sys.modules["tensorflow"] = types.ModuleType("tensorflow")
    package.__path__ = [str(wheel.root)]


def _source_files(functions: list[int]) -> dict[int, str]:
    # dladdr searches a library's symbols, which is slow, so it is called only once per mapping.
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        starts = [int(line.partition("-")[0], 16) for line in maps if line.split()[1] == "r-xp"]
    by_mapping = defaultdict(list)
    for function in functions:
        by_mapping[max(start for start in starts if start <= function)].append(function)
    files = {}
    for addresses in by_mapping.values():
        info = _AddressInfo()
        ctypes.CDLL(None).dladdr(ctypes.c_void_p(addresses[0]), ctypes.byref(info))
        symbols = SymbolTable(Path(os.fsdecode(info.library)))
        for offset, file in symbols.files_of([a - info.base for a in addresses]).items():
            files[offset + info.base] = file
    return files


def _dtype_name(dtype: int) -> str:
    from tensorflow.core.framework import types_pb2

    name: str = types_pb2.DataType.Name(dtype).removeprefix("DT_").lower()
    return _DTYPE_NAMES.get(name, name)


def _constraint_values(values: Any) -> list[str | int]:
    strings = [text.decode() for text in values.s]
    return [*map(_dtype_name, values.type), *strings, *values.i, *values.b]


def _registrations() -> dict[str, list[DumpedRegistration]]:
    from tensorflow.core.framework import kernel_def_pb2

    parsed = [(kernel_def_pb2.KernelDef.FromString(e.kernel_def), e) for e in registry.entries()]
    on_cpu = [
        (definition, entry) for definition, entry in parsed if definition.device_type == "CPU"
    ]
    files = _source_files([entry.create_function for _, entry in on_cpu if entry.create_function])
    by_op: dict[str, list[DumpedRegistration]] = defaultdict(list)
    for definition, entry in sorted(on_cpu, key=lambda pair: pair[1].kernel_def):
        by_op[definition.op].append(
            {
                "class_name": entry.class_name,
                "file": files.get(entry.create_function or 0),
                "constraints": {
                    constraint.name: _constraint_values(constraint.allowed_values.list)
                    for constraint in definition.constraint
                },
                "label": definition.label,
                "kernel_def": entry.kernel_def.hex(),
            }
        )
    return by_op


def _makes_handle() -> dict[str, bool]:
    """For each op, whether it outputs a handle to a resource or a dataset."""
    from tensorflow.core.framework import op_def_pb2, types_pb2

    get_all = ctypes.CDLL(None).TF_GetAllOpList
    get_all.restype = ctypes.POINTER(_Buffer)
    buffer = get_all().contents
    ops = op_def_pb2.OpList.FromString(ctypes.string_at(buffer.data, buffer.length)).op
    return {
        op.name: any(
            output.type == types_pb2.DT_RESOURCE
            or (output.type == types_pb2.DT_STRING and output.is_ref)
            or (output.type == types_pb2.DT_VARIANT and "Dataset" in op.name)
            for output in op.output_arg
        )
        for op in ops
    }


def main() -> None:
    wheel = find_wheel()
    _load(wheel)
    names = (_ONEDNN_SWITCH, registry.ONEDNN_QUERY)
    switch, anchor = map(SymbolTable(wheel.libraries[0]).addresses_of(names).get, names)
    dump: Dump = {
        "registrations": _registrations(),
        "makes_handle": _makes_handle(),
        "onednn_switch": switch - anchor if switch and anchor else None,
    }
    json.dump(dump, sys.stdout)


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(str(error))
