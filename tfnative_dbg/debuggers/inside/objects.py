"""Decodes TensorFlow's objects by the offsets that the wheel's own headers give."""

import math
import re
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tfnative_dbg.debuggers.inside.tensors import Read, Tensor, Unreadable, text_at, tstring, word
from tfnative_dbg.recording.names import STATUS_NAMES, dtype_name

_MOST_TENSORS = 100_000
_SHOWN_TENSORS = 16
_NAME = re.compile(rb"[\w./>-]+")
_TENSOR_MAP = re.compile(
    r"Eigen::TensorMap<Eigen::Tensor(?P<fixed>FixedSize)?<(?:const )?(?P<scalar>.+?)(?: const)?, "
    r"(?:Eigen::Sizes<\s*>|(?P<rank>\d+)), (?P<order>\d), (?P<index>[\w ]+)>.*"
)
_SCALARS = {
    "float": "float32",
    "double": "float64",
    "Eigen::half": "float16",
    "bool": "bool",
    "signed char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "unsigned char": "uint8",
    "unsigned short": "uint16",
    "unsigned int": "uint32",
    "unsigned long": "uint64",
    "Eigen::bfloat16": "bfloat16",
    "tsl::tstring": "string",
    "std::complex<float>": "complex64",
    "std::complex<double>": "complex128",
}
# The types that have a printer, as a debugger names them once typedefs are gone.
PRINTED = (
    r"^(tensorflow::(Tensor|TensorShape|OpKernelContext)|tsl::tstring"
    r"|absl::([a-z_0-9]+::)?Status|Eigen::TensorMap<.*>)$"
)


@dataclass(frozen=True)
class Op:
    type: str
    node: str
    inputs: list[int]  # the addresses of its tensors
    outputs: list[int]


@dataclass(frozen=True)
class Decoder:
    read: Read
    layout: Mapping[str, int]

    def _field(self, address: int, name: str) -> int:
        return word(self.read, address + self.layout[name])

    def _shape(self, address: int) -> tuple[int, list[int]]:
        """The dtype and the dimensions. A tag says whether those have 16, 32 or 64 bits."""
        data = self.read(address, 24)
        dtype, rank, tag, count = struct.unpack_from("<3Bq", data, 13)
        if tag == 2:
            dims = list(
                struct.unpack(
                    f"<{rank}q", self.read(self._inlined(word(self.read, address))[0], 8 * rank)
                )
            )
        elif tag < 2 and rank <= 6 >> tag:
            dims = list(struct.unpack_from(f"<{rank}{'HI'[tag]}", data))
        else:
            raise Unreadable("its shape is corrupt")
        if math.prod(dims) != count or any(size < 0 for size in dims):
            raise Unreadable("its shape is corrupt")
        return dtype, dims

    def _inlined(self, address: int) -> tuple[int, int]:
        """The address and the number of an absl::InlinedVector's elements."""
        size, on_heap = divmod(word(self.read, address), 2)
        return word(self.read, address + 8) if on_heap else address + 8, size

    def tensor(self, address: int) -> Tensor:
        dtype, dims = self._shape(address + self.layout["tensor.shape"])
        buffer = self._field(address, "tensor.buffer")
        return Tensor(
            self.read, dtype_name(dtype), dims, buffer and self._field(buffer, "buffer.data")
        )

    def _tensor_map(self, type_name: str, address: int) -> Tensor:
        found = _TENSOR_MAP.fullmatch(type_name)
        if not found or (found["order"] == "0" and int(found["rank"] or 0) > 1):
            raise ValueError("only a row-major TensorMap can be read")
        index = f"<{found['rank'] or 0}{'i' if found['index'] == 'int' else 'q'}"
        dims = struct.unpack(index, self.read(address + 8, 8 + struct.calcsize(index))[:-8])
        if any(size < 0 for size in dims):
            raise Unreadable("its shape is corrupt")
        dtype = _SCALARS.get(found["scalar"], found["scalar"])
        return Tensor(self.read, dtype, dims, word(self.read, address))

    def as_tensor(self, type_name: str, address: int) -> Tensor:
        if type_name.startswith("Eigen::TensorMap"):
            return self._tensor_map(type_name, address)
        if type_name != "tensorflow::Tensor":
            raise ValueError(f"{type_name} is not a Tensor or a TensorMap")
        return self.tensor(address)

    def _status(self, address: int) -> str:
        rep, inlined = word(self.read, address), self.layout["status.inlined_bit"]
        if rep & 1 == inlined:
            return STATUS_NAMES.get(rep >> 2, f"code {rep >> 2}")
        # The heap form has a reference count, the code, and the message as a std::string.
        _, code, *message = struct.unpack("<2i2Q", self.read(rep & ~1, 24))
        return f"{STATUS_NAMES.get(code, f'code {code}')}: {text_at(self.read, *message)}"

    def _name(self, address: int) -> str:
        # Abseil's string_view is the standard library's, which has its size first.
        size, data = struct.unpack("<2Q", self.read(address, 16))
        if not (0 < size < 4096 and _NAME.fullmatch(name := self.read(data, size))):
            raise Unreadable("it has no kernel")
        return name.decode()

    def _values(self, start: int, count: int) -> list[int]:
        if count > _MOST_TENSORS:
            raise Unreadable("it has no kernel")
        return [self._field(start + 16 * index, "value.tensor") for index in range(count)]

    def op(self, context: int) -> Op:
        params = self._field(context, "context.params")
        kernel = self._field(params, "params.kernel")
        names = [self._name(kernel + self.layout[f"kernel.{field}"]) for field in ("op", "name")]
        inputs = struct.unpack("<2Q", self.read(params + self.layout["params.inputs"], 16))
        outputs = self._inlined(context + self.layout["context.outputs"])
        return Op(names[0], names[1], self._values(*inputs), self._values(*outputs))

    def describe_op(self, op: Op) -> str:
        lines = [f"{op.type}, node {op.node}"]
        for role, tensors in (("in", op.inputs), ("out", op.outputs)):
            for index, address in enumerate(tensors[:_SHOWN_TENSORS]):
                if address:
                    lines.append(f"  {role}{index}: {self.summary('tensorflow::Tensor', address)}")
            if len(tensors) > _SHOWN_TENSORS:
                lines.append(f"  and {len(tensors) - _SHOWN_TENSORS} more")
        return "\n".join(lines)

    def summary(self, type_name: str, address: int) -> str:
        """For any type that matches PRINTED."""
        printers: dict[str, Callable[[], str]] = {
            "TensorShape": lambda: str(self._shape(address)[1]),
            "OpKernelContext": lambda: self.describe_op(self.op(address)),
            "tstring": lambda: tstring(self.read, address),
            "Status": lambda: self._status(address),
        }
        try:
            printer = printers.get(type_name.rpartition("::")[2])
            return printer() if printer else self.as_tensor(type_name, address).summary()
        except (Unreadable, ValueError) as error:
            return f"<cannot be read: {error}>"
