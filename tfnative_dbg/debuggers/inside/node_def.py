"""Reads a NodeDef from memory, by the offsets that native/hook/crash/node_def_layout.cc found."""

import json
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tfnative_dbg.debuggers.inside.tensors import Read, Unreadable, word
from tfnative_dbg.recording.names import dtype_name

# AttrValue's fields, by their numbers in attr_value.proto. A list's are the same, but for `func`.
KINDS = {2: "s", 3: "i", 4: "f", 5: "b", 6: "type", 7: "shape", 8: "tensor", 10: "func"}
_LIST = 1
_NUMBERS = {"i": "q", "f": "f", "b": "?", "type": "i"}
_MOST_ELEMENTS = 1 << 20
_SHOWN = 16
_UNTAGGED = ~7
# Where TensorFlow's name for a dtype is not NumPy's.
_ENUM_NAMES = {"float32": "float", "float64": "double", "float16": "half"}


class Attribute(NamedTuple):
    kind: str
    # Bytes, numbers, a function's name, or a shape's sizes. None for a tensor or an unknown rank.
    values: list[Any]
    is_list: bool

    def _shown(self, value: Any) -> str:
        if self.kind == "type":
            return f"DT_{_ENUM_NAMES.get(name := dtype_name(value), name).upper()}"
        if self.kind == "shape" and value is not None:
            return f"[{','.join('?' if size < 0 else str(size) for size in value)}]"
        if self.kind == "s":
            return json.dumps(value[:200].decode(errors="replace"), ensure_ascii=False)
        if value is None:
            return "<unknown>" if self.kind == "shape" else "<tensor>"
        return f"{value:.6g}" if self.kind == "f" else json.dumps(value).strip('"')

    def __str__(self) -> str:
        texts = [*map(self._shown, self.values[:_SHOWN])]
        if len(self.values) > _SHOWN:
            texts.append("...")
        return f"[{', '.join(texts)}]" if self.is_list else texts[0]


class NodeDef(NamedTuple):
    name: str
    op: str
    device: str
    inputs: list[str]
    attributes: dict[str, Attribute]

    def __str__(self) -> str:
        attributes = ", ".join(f"{name}={value}" for name, value in self.attributes.items())
        on = f" on {self.device}" if self.device else ""
        return f"{self.name} = {self.op}[{attributes}]({', '.join(self.inputs)}){on}"


@dataclass(frozen=True)
class NodeDefReader:
    read: Read
    layout: Mapping[str, int]

    def _offset(self, name: str) -> int:
        if name not in self.layout:
            raise Unreadable("this wheel's protobuf has an unknown layout")
        return self.layout[name]

    def _pointer(self, address: int, name: str) -> int:
        return word(self.read, address + self._offset(name)) & _UNTAGGED

    def _count(self, address: int, name: str) -> int:
        count = int.from_bytes(self.read(address + self._offset(name), 4), "little")
        if count > _MOST_ELEMENTS:
            raise Unreadable("it is corrupt")
        return count

    def _bytes(self, string: int) -> bytes:
        data, size = struct.unpack("<2Q", self.read(string, 16))
        if size > _MOST_ELEMENTS:
            raise Unreadable("it is corrupt")
        return self.read(data, size) if size else b""

    def _text(self, string: int) -> str:
        return self._bytes(string).decode(errors="replace")

    def _numbers(self, field: int, element: str) -> list[Any]:
        pointer = field + self._offset("numbers.data")
        # The third bit says that they are on the heap. If not, the two below it count them.
        if self._offset("numbers.has_inline") and not (tag := word(self.read, pointer)) & 4:
            start, count = pointer + 8, tag & 3
        else:
            start, count = self._pointer(field, "numbers.data"), self._count(field, "numbers.size")
        form = struct.Struct(f"<{count}{element}")
        return [*form.unpack(self.read(start, form.size))] if count else []

    def _pointers(self, field: int) -> list[int]:
        if not (count := self._count(field, "pointers.size")):
            return []
        tagged = word(self.read, field + self._offset("pointers.data"))
        if self._offset("pointers.has_inline") and not tagged & 1:
            return [tagged]
        return [*struct.unpack(f"<{count}Q", self.read((tagged & _UNTAGGED) + 8, 8 * count))]

    def _object(self, kind: str, address: int) -> Any:
        if kind == "s":
            return self._bytes(address)
        if kind == "func":
            return self._text(self._pointer(address, "func.name"))
        if kind == "tensor" or self.read(address + self._offset("shape.unknown_rank"), 1)[0]:
            return None
        dims = self._pointers(address + self._offset("shape.dim"))
        return [
            struct.unpack("<q", self.read(dim + self._offset("dim.size"), 8))[0] for dim in dims
        ]

    def _list(self, address: int) -> Attribute:
        for kind in KINDS.values():
            field = address + self._offset(f"list.{kind}")
            if kind in _NUMBERS:
                values = self._numbers(field, _NUMBERS[kind])
            else:
                values = [self._object(kind, each) for each in self._pointers(field)]
            if values:
                return Attribute(kind, values, True)
        return Attribute("i", [], True)

    def _attribute(self, address: int) -> Attribute | None:
        """None if it is unset, or is a placeholder in a function's body."""
        if (case := self._count(address, "attr.case")) == _LIST:
            return self._list(self._pointer(address, "attr.value"))
        if (kind := KINDS.get(case)) is None:
            return None
        if kind not in _NUMBERS:
            return Attribute(
                kind, [self._object(kind, self._pointer(address, "attr.value"))], False
            )
        data = self.read(address + self._offset("attr.value"), 8)
        return Attribute(kind, [*struct.unpack_from(f"<{_NUMBERS[kind]}", data)], False)

    def _keys(self, attributes: int) -> list[int]:
        """The address of each key in a protobuf map, whose buckets are linked lists."""
        size, key = self._count(attributes, "map.size"), self._offset("entry.key")
        # An entry's link comes before its pair, or in protobuf 3 after it.
        link = 0 if key else self._offset("pair.size")
        table, keys = self._pointer(attributes, "map.table"), list[int]()
        for bucket in range(self._count(attributes, "map.buckets") if size else 0):
            entry = word(self.read, table + 8 * bucket)
            while entry and len(keys) <= size:
                keys.append(entry + key)
                entry = word(self.read, entry + link)
        if len(keys) != size:
            raise Unreadable("it is corrupt")
        return keys

    def node(self, address: int) -> NodeDef:
        name, op, device = (
            self._text(self._pointer(address, f"node.{field}"))
            for field in ("name", "op", "device")
        )
        inputs = [*map(self._text, self._pointers(address + self._offset("node.input")))]
        keys = {self._text(key): key for key in self._keys(address + self._offset("node.attr"))}
        values = {n: self._attribute(keys[n] + self._offset("pair.value")) for n in sorted(keys)}
        return NodeDef(name, op, device, inputs, {n: v for n, v in values.items() if v})

    def of_kernel(self, kernel: int) -> NodeDef:
        return self.node(
            self._pointer(kernel, "kernel.properties") + self._offset("properties.node")
        )
