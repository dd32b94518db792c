"""Writes a kernel call from a core in the files that a watch would have saved."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np

from tfnative_dbg.debuggers.inside import tensors
from tfnative_dbg.debuggers.inside.node_def import KINDS, Attribute, NodeDef
from tfnative_dbg.debuggers.inside.objects import Decoder, Op
from tfnative_dbg.debuggers.inside.tensors import Unreadable
from tfnative_dbg.findings.finding import health
from tfnative_dbg.findings.model import MissingInput, Tensor
from tfnative_dbg.recording.names import dtype_name
from tfnative_dbg.recording.table import Row
from tfnative_dbg.recording.values import health_of

_FIELDS = {kind: number for number, kind in KINDS.items()}
_DTYPES = {dtype_name(number): number for number in range(256)}
# A protocol buffer must be smaller than 2 GiB.
_LARGEST_INPUT = 2_000_000_000
_BLOCK_ELEMENTS = 1 << 20


# TensorFlow's message classes take seconds to import, and a report needs nothing else of it.
def _varint(value: int) -> bytes:
    value %= 1 << 64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _number(field: int, value: int) -> bytes:
    return _varint(field << 3) + _varint(value)


def _delimited(field: int, data: bytes) -> bytes:
    return _varint(field << 3 | 2) + _varint(len(data)) + data


def _shape(sizes: Any) -> bytes:
    if sizes is None:
        return _number(3, 1)
    return b"".join(_delimited(2, _number(1, size)) for size in sizes)


def _value(kind: str, value: Any) -> bytes:
    if kind == "f":
        return _varint(_FIELDS[kind] << 3 | 5) + struct.pack("<f", value)
    if kind in ("s", "shape"):
        return _delimited(_FIELDS[kind], value if kind == "s" else _shape(value))
    return _number(_FIELDS[kind], int(value))


def _attribute(name: str, attribute: Attribute) -> bytes:
    data = b"".join(_value(attribute.kind, value) for value in attribute.values)
    value = _delimited(1, data) if attribute.is_list else data
    return _delimited(5, _delimited(1, name.encode()) + _delimited(2, value))


def save_node(node: NodeDef, folder: Path) -> list[MissingInput]:
    """Returns the attributes that were not read. The op needs none that start with `_`."""
    unread = {n: a.kind for n, a in node.attributes.items() if a.kind in ("func", "tensor")}
    data = _delimited(1, node.name.encode()) + _delimited(2, node.op.encode())
    data += b"".join(_attribute(n, a) for n, a in node.attributes.items() if n not in unread)
    (folder / "node.pb").write_bytes(data)
    return [
        {"name": name, "reason": f"a {kind} attribute"}
        for name, kind in unread.items()
        if not name.startswith("_")
    ]


def _blocks(tensor: tensors.Tensor) -> Iterator[Any]:
    for start in range(0, tensor.count, _BLOCK_ELEMENTS):
        data = tensor.widened(start, min(_BLOCK_ELEMENTS, tensor.count - start))
        yield np.frombuffer(data, tensor.numpy_dtype)


def _tensor_proto(tensor: tensors.Tensor) -> bytes:
    start = _number(1, _DTYPES[tensor.dtype]) + _delimited(2, _shape(tensor.shape))
    if tensor.dtype == "string":
        return start + b"".join(_delimited(8, text) for text in tensor.strings())
    return start + _delimited(4, tensor.read(tensor.data, tensor.size))


def _why_not_saved(tensor: tensors.Tensor, outputs: list[tensors.Tensor]) -> str | None:
    try:
        size = tensor.size
    except ValueError:
        return f"a {tensor.dtype}"
    if size and any(each.count and each.data == tensor.data for each in outputs):
        return "overwritten"
    return "larger than 2 GB" if size > _LARGEST_INPUT else None


def save_inputs(decoder: Decoder, op: Op, folder: Path) -> tuple[list[Tensor], list[MissingInput]]:
    """Describes each input, and names those that could not be saved."""
    outputs = [decoder.tensor(address) for address in op.outputs if address]
    inputs: list[Tensor] = []
    missing: list[MissingInput] = []
    for slot, address in enumerate(op.inputs):
        each: Tensor = {"name": str(slot), "dtype": "?", "shape": [], "health": None}
        inputs.append(each)
        try:
            tensor = decoder.tensor(address)
            each |= {"dtype": tensor.dtype, "shape": tensor.shape}
            if not (reason := _why_not_saved(tensor, outputs)):
                (folder / f"input-{slot}.pb").write_bytes(_tensor_proto(tensor))
                if tensor.dtype != "string":
                    each["health"] = health(cast(Row, health_of(_blocks(tensor))))
        except Unreadable:
            reason = "not in the core"
        each["not_inspected"] = None if each["health"] else reason or "not numbers"
        if reason:
            missing.append({"name": str(slot), "reason": reason})
    return inputs, missing
