"""A kernel call, as a corpus entry and as a saved call."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow.core.framework.types_pb2 import DT_STRING


@dataclass(frozen=True)
class Input:
    """Elements stay bytes, since NumPy has no array for some shapes and dtypes."""

    dtype: int
    shape: tuple[int, ...]
    elements: tuple[bytes, ...]

    @classmethod
    def of(cls, proto: Any) -> "Input":
        shape, content = tuple(dim.size for dim in proto.tensor_shape.dim), proto.tensor_content
        if proto.dtype == DT_STRING or not content:
            return cls(proto.dtype, shape, tuple(proto.string_val))
        size = len(content) // math.prod(shape)
        starts = range(0, len(content), size)
        return cls(proto.dtype, shape, tuple(content[start : start + size] for start in starts))

    def proto(self) -> Any:
        shape = {"dim": [{"size": size} for size in self.shape]}
        if self.dtype == DT_STRING:
            return TensorProto(dtype=self.dtype, tensor_shape=shape, string_val=self.elements)
        content = b"".join(self.elements)
        return TensorProto(dtype=self.dtype, tensor_shape=shape, tensor_content=content)

    def cut(self, shape: Sequence[int], from_end: bool = False) -> "Input":
        """Crops to `shape`, which has the same rank and no larger dimension."""
        if 0 in shape:
            return Input(self.dtype, tuple(shape), ())
        kept = [
            [(old - 1 - i if from_end else i) < new for i in range(old)]
            for old, new in zip(self.shape, shape, strict=True)
        ]
        elements = itertools.compress(self.elements, map(all, itertools.product(*kept)))
        return Input(self.dtype, tuple(shape), tuple(elements))

    def zeroed(self, start: int, end: int) -> "Input":
        elements = list(self.elements)
        elements[start:end] = (
            b"" if self.dtype == DT_STRING else bytes(len(each)) for each in elements[start:end]
        )
        return dataclasses.replace(self, elements=tuple(elements))


@dataclass(frozen=True)
class Call:
    node: Any
    inputs: tuple[Input, ...]

    @classmethod
    def of(cls, entry: bytes) -> "Call":
        values = AttrValue.ListValue.FromString(entry)
        return cls(NodeDef.FromString(values.s[0]), tuple(map(Input.of, values.tensor)))

    def entry(self) -> bytes:
        return entry_of(self.node, [each.proto() for each in self.inputs])

    def with_input(self, slot: int, new: Input) -> "Call":
        return Call(self.node, (*self.inputs[:slot], new, *self.inputs[slot + 1 :]))

    def save(self, folder: Path) -> None:
        folder.mkdir()
        (folder / "node.pb").write_bytes(self.node.SerializeToString())
        for slot, each in enumerate(self.inputs):
            (folder / f"input-{slot}.pb").write_bytes(each.proto().SerializeToString())


def entry_of(node: Any, tensors: Sequence[Any]) -> bytes:
    values = AttrValue.ListValue(s=[node.SerializeToString(deterministic=True)], tensor=tensors)
    entry: bytes = values.SerializeToString()
    return entry


def argument_names(op: Any, node: Any) -> list[str]:
    """One for each input tensor."""
    names = []
    for argument in op.input_arg:
        if listed := argument.number_attr or argument.type_list_attr:
            count = node.attr[listed].i or len(node.attr[listed].list.type)
            names += [f"{argument.name}[{index}]" for index in range(count)]
        else:
            names.append(argument.name)
    return names
