"""A tensor in another process's memory. Only memory is read: no code runs in that process."""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfnative_dbg.errors import Error
from tfnative_dbg.recording.slices import parse_slice

Read = Callable[[int, int], bytes]

# By dtype: the struct format of an element, and the NumPy dtype that it is saved as.
_FORMATS = {
    "float16": ("e", "<f2"),
    "float32": ("f", "<f4"),
    "float64": ("d", "<f8"),
    "int8": ("b", "|i1"),
    "int16": ("h", "<i2"),
    "int32": ("i", "<i4"),
    "int64": ("q", "<i8"),
    "uint8": ("B", "|u1"),
    "uint16": ("H", "<u2"),
    "uint32": ("I", "<u4"),
    "uint64": ("Q", "<u8"),
    "bool": ("?", "|b1"),
    "bfloat16": ("H", "<f4"),
    "complex64": ("2f", "<c8"),
    "complex128": ("2d", "<c16"),
}
_STRING_BYTES = 24
_LONGEST_TEXT = 200
_CHUNK = 1 << 16
_PREVIEW_VALUES = 6
# A printer runs for every frame of a backtrace, so it scans little.
_MOST_SCANNED_BY_PRINTER = 10_000
_MOST_SCANNED = 100_000_000
_MOST_SLICED = 1000


class Unreadable(Exception):
    """The memory is not there, or does not hold what it should."""


def word(read: Read, address: int) -> int:
    return int.from_bytes(read(address, 8), "little")


def text_at(read: Read, address: int, size: int) -> str:
    data = read(address, min(size, _LONGEST_TEXT)) if size else b""
    return repr(data)[1:] + (f"... ({size} bytes)" if size > _LONGEST_TEXT else "")


def _tstring_place(read: Read, address: int) -> tuple[int, int]:
    """Its text's address and size. Its two lowest bits say small, large, offset or view."""
    data = read(address, _STRING_BYTES)
    size, second, third = struct.unpack("<3Q", data)
    places = (
        (address + 1, data[0] >> 2),
        (third, size >> 2),
        (address + (size >> 32), (size & 0xFFFFFFFF) >> 2),
        (second, size >> 2),
    )
    return places[data[0] & 3]


def tstring(read: Read, address: int) -> str:
    return text_at(read, *_tstring_place(read, address))


def _shown(value: Any) -> str:
    return f"{value:.7g}" if isinstance(value, float | complex) else str(value)


def _indices(text: str, shape: Sequence[int]) -> list[int | range]:
    """What a NumPy-style slice selects on each axis."""
    try:
        indices = list(parse_slice(text.replace(" ", "")))
    except Error as error:
        raise ValueError(str(error)) from None
    if ... not in indices:
        indices.append(...)
    if (given := len(indices) - 1) > len(shape):
        raise ValueError(f"{given} indices are too many for {len(shape)} dimensions")
    at = indices.index(...)
    indices[at : at + 1] = [slice(None)] * (len(shape) - given)
    chosen: list[int | range] = []
    for index, size in zip(indices, shape, strict=True):
        if index is ...:
            raise ValueError("a slice can have only one ellipsis")
        if isinstance(index, int) and not -size <= index < size:
            raise ValueError(f"index {index} is out of range for size {size}")
        chosen.append(range(size)[index])
    return chosen


@dataclass(frozen=True)
class Tensor:
    read: Read
    dtype: str
    shape: Sequence[int]
    data: int

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def type(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"

    def _format(self) -> tuple[str, str]:
        # A quantized type is read as its stored integers.
        if (found := _FORMATS.get(self.dtype.removeprefix("q"))) is None:
            raise ValueError(f"a {self.dtype} tensor holds no numbers that can be read")
        return found

    @property
    def numpy_dtype(self) -> str:
        return self._format()[1]

    @property
    def size(self) -> int:
        """In bytes. Raises ValueError for a dtype that cannot be read."""
        is_text = self.dtype == "string"
        return self.count * (_STRING_BYTES if is_text else struct.calcsize(self._format()[0]))

    def strings(self) -> Iterator[bytes]:
        for address in range(self.data, self.data + self.size, _STRING_BYTES):
            yield self.read(*_tstring_place(self.read, address))

    def widened(self, start: int, count: int) -> bytes:
        """The bytes of some values, as `numpy_dtype`."""
        size = struct.calcsize(self._format()[0])
        data = self.read(self.data + start * size, count * size) if count else b""
        if self.dtype != "bfloat16":
            return data
        widened = bytearray(2 * len(data))
        widened[2::4], widened[3::4] = data[::2], data[1::2]
        return bytes(widened)

    def values(self, start: int, count: int) -> list[Any]:
        if self.dtype == "string":
            places = range(self.data + start * _STRING_BYTES, 1 << 64, _STRING_BYTES)
            return [tstring(self.read, address) for address in places[:count]]
        element = "f" if self.dtype == "bfloat16" else self._format()[0]
        unpacked = struct.iter_unpack(f"<{element}", self.widened(start, count))
        return [each[0] if len(each) == 1 else complex(*each) for each in unpacked]

    def _chunks(self) -> Iterator[tuple[int, int]]:
        if self.count > _MOST_SCANNED:
            raise ValueError(f"{self.type} is more than the {_MOST_SCANNED} values that are read")
        self._format()
        return ((start, min(_CHUNK, self.count - start)) for start in range(0, self.count, _CHUNK))

    def health(self) -> str:
        counts = dict.fromkeys(("NaN", "-inf", "negative", "zero", "positive", "+inf"), 0)
        low, high, total = math.inf, -math.inf, 0.0
        for chunk in self._chunks():
            values = self.values(*chunk)
            values = [*map(abs, values)] if "complex" in self.dtype else values
            finite = [*filter(math.isfinite, values)]
            negative, zero = sum(value < 0 for value in finite), finite.count(0)
            ends = values.count(-math.inf), values.count(math.inf)
            nan = len(values) - len(finite) - sum(ends)
            found = nan, ends[0], negative, zero, len(finite) - negative - zero, ends[1]
            counts = {
                name: count + more
                for (name, count), more in zip(counts.items(), found, strict=True)
            }
            low, high, total = min([low, *finite]), max([high, *finite]), total + sum(finite)
        text = ", ".join(f"{count} {name}" for name, count in counts.items() if count) or "empty"
        if finite_count := counts["negative"] + counts["zero"] + counts["positive"]:
            text += f"; {low:.4g} .. {high:.4g}, mean {total / finite_count:.4g}"
        return text

    def summary(self) -> str:
        if self.count and not self.data:
            return f"{self.type} (not allocated)"
        try:
            first = [*map(_shown, self.values(0, min(self.count, _PREVIEW_VALUES)))]
            more = self.count > _PREVIEW_VALUES
            scanned = more and self.dtype != "string" and self.count <= _MOST_SCANNED_BY_PRINTER
            health = f" ({self.health()})" if scanned else ""
        except ValueError:
            return self.type
        except Unreadable:
            return f"{self.type} (its values at {self.data:#x} cannot be read)"
        if more:
            first.append("...")
        return f"{self.type} [{', '.join(first)}]{health}"

    def sliced(self, text: str) -> str:
        chosen = _indices(text, self.shape)
        if (
            math.prod(max(len(each), 1) for each in chosen if isinstance(each, range))
            > _MOST_SLICED
        ):
            raise ValueError(
                f"that is more than {_MOST_SLICED} values; narrow it, or use `tf save`"
            )

        def part(axis: int, offset: int) -> str:
            if axis == len(chosen):
                return _shown(self.values(offset, 1)[0])
            index, start = chosen[axis], offset * self.shape[axis]
            if isinstance(index, int):
                return part(axis + 1, start + index)
            return f"[{', '.join(part(axis + 1, start + each) for each in index)}]"

        return part(0, 0).replace("], [", "],\n [")

    def save(self, path: Path) -> None:
        """Writes a .npy file. bfloat16 is saved as float32."""
        data = b"".join(self.widened(*chunk) for chunk in self._chunks())
        header = repr(
            {"descr": self.numpy_dtype, "fortran_order": False, "shape": tuple(self.shape)}
        )
        header += " " * (-(len(header) + 11) % 64) + "\n"
        path.write_bytes(
            b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data
        )
