"""Decodes TensorFlow's objects by the offsets that the wheel's own headers give."""

import contextlib
import math
import re
import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from tfnative_dbg.debuggers.inside import containers
from tfnative_dbg.debuggers.inside.containers import Type
from tfnative_dbg.debuggers.inside.node_def import NodeDef, NodeDefReader
from tfnative_dbg.debuggers.inside.tensors import Read, Tensor, Unreadable, text_at, tstring, word
from tfnative_dbg.recording.names import STATUS_NAMES, dtype_name

_MOST_TENSORS = 100_000
_SHOWN_TENSORS = 16
_PAGE = 4096
_DEEPEST_STACK = 1 << 20
# In a signal's ucontext_t, from its uc_stack.ss_sp: the stack's size, and the saved rsp and cs.
_SIGNAL_FRAME = struct.Struct("<16xQ120xQ16xH")
_USER_CODE_SEGMENT = 0x33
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
    r"^(tensorflow::(Tensor|TensorShape|OpKernelContext|NodeDef)|tsl::tstring"
    r"|absl::([a-z_0-9]+::)?Status|Eigen::(Tensor)?Map<.*>)$"
)


@dataclass(frozen=True)
class Op:
    type: str
    node: str
    kernel: int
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

    def as_tensor(self, kind: Type, address: int) -> Tensor:
        if kind.name.startswith("Eigen::TensorMap"):
            return self._tensor_map(kind.name, address)
        if kind.name.startswith("Eigen::Map"):
            scalar, shape, read = containers.matrix(self.read, kind, address)
            return Tensor(read, _SCALARS.get(scalar.name, scalar.name), shape, 1)
        if kind.name != "tensorflow::Tensor":
            raise ValueError(f"{kind.name} is not a Tensor, a TensorMap or an Eigen::Map")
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
        return Op(names[0], names[1], kernel, self._values(*inputs), self._values(*outputs))

    def node_def(self, op: Op) -> NodeDef:
        node = NodeDefReader(self.read, self.layout).of_kernel(op.kernel)
        if (node.name, node.op) != (op.node, op.type):
            raise Unreadable("its NodeDef is corrupt")
        return node

    @property
    def device_library(self) -> str:
        return "libtensorflow_cc" if self.layout["compute.in_cc"] else "libtensorflow_framework"

    def _stack(self, pointer: int) -> Iterator[tuple[int, int]]:
        """Its words. From a signal handler's own stack, it goes on to the interrupted one."""
        with contextlib.suppress(Unreadable):
            address = pointer - pointer % 8
            while address < pointer + _DEEPEST_STACK:
                data = self.read(address, _PAGE - address % _PAGE)
                for (value,) in struct.iter_unpack("<Q", data):
                    if interrupted := self._interrupted_stack(pointer, address, value):
                        yield from self._stack(interrupted)
                        return
                    yield address, value
                    address += 8

    def _interrupted_stack(self, pointer: int, address: int, value: int) -> int | None:
        if not 0 <= pointer - value < _DEEPEST_STACK:
            return None
        with contextlib.suppress(Unreadable):
            size, saved, segment = _SIGNAL_FRAME.unpack(self.read(address, _SIGNAL_FRAME.size))
            is_frame = segment == _USER_CODE_SEGMENT and address - value < size < _DEEPEST_STACK
            return int(saved) if is_frame and not value <= saved < value + size else None
        return None

    def _is_whole(self, op: Op) -> bool:
        """The stack has stray pointers to a kernel and to its Params, which can look like one."""
        properties = self._field(op.kernel, "kernel.properties")
        for side, tensors in (("inputs", op.inputs), ("outputs", op.outputs)):
            if self._inlined(properties + self.layout[f"properties.{side}"])[1] != len(tensors):
                return False
        return all(self.tensor(output) for output in op.outputs if output)

    def op_on_stack(self, pointer: int, base: int | None) -> Op | None:
        """Finds the running kernel without symbols. `base` is where `device_library` starts.

        Its OpKernelContext is on the stack, just above the return address into the device's
        Compute.
        """
        start, above = (base or 0) + self.layout["compute.start"], 0
        for address, value in self._stack(pointer) if base else ():
            if not above:
                above = address if start < value <= start + self.layout["compute.size"] else 0
            elif address > above + 4 * _PAGE:
                break
            elif value % 8 == 0 and _PAGE < value < 1 << 47:
                with contextlib.suppress(Unreadable):
                    op = self.op(address - self.layout["context.params"])
                    if self._is_whole(op):
                        return op
        return None

    def describe_op(self, op: Op) -> str:
        lines = [f"{op.type}, node {op.node}"]
        for role, tensors in (("in", op.inputs), ("out", op.outputs)):
            for index, address in enumerate(tensors[:_SHOWN_TENSORS]):
                if address:
                    lines.append(f"  {role}{index}: {_or_why_not(self._tensor_summary, address)}")
            if len(tensors) > _SHOWN_TENSORS:
                lines.append(f"  and {len(tensors) - _SHOWN_TENSORS} more")
        with contextlib.suppress(Unreadable):
            attributes = self.node_def(op).attributes.items()
            if public := [f"{name}={value}" for name, value in attributes if name[:1] != "_"]:
                lines.append(f"  attrs: {', '.join(public)}")
        return "\n".join(lines)

    def _tensor_summary(self, address: int) -> str:
        return self.tensor(address).summary()

    def summary(self, kind: Type, address: int) -> str:
        """For any type that matches PRINTED."""
        printers: dict[str, Callable[[int], str]] = {
            "TensorShape": lambda at: str(self._shape(at)[1]),
            "OpKernelContext": lambda at: self.describe_op(self.op(at)),
            "NodeDef": lambda at: str(NodeDefReader(self.read, self.layout).node(at)),
            "tstring": lambda at: tstring(self.read, at),
            "Status": self._status,
        }
        printer = printers.get(kind.name.rpartition("::")[2])
        return _or_why_not(printer or (lambda at: self.as_tensor(kind, at).summary()), address)


def _or_why_not(printer: Callable[[int], str], address: int) -> str:
    try:
        return printer(address)
    except (Unreadable, ValueError) as error:
        return f"<cannot be read: {error}>"
