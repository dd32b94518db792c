"""Finds the elements of containers and of an Eigen::Map, by their debug info."""

import abc
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tfnative_dbg.debuggers.inside.tensors import Read, Unreadable, word

# The containers that have a printer, as a debugger names them once typedefs are gone.
LISTED = r"^absl::([a-z_0-9]+::)?(InlinedVector|FixedArray|Span|(flat|node)_hash_(map|set))<.*>$"
# libstdc++'s own printers for gdb look up these containers' nodes by names that Clang does not use.
STD_LISTED = r"^std::(unordered_)?(multi)?(map|set)<.*>$"
# More than this is taken for a variable that is not set yet.
_MOST_ELEMENTS = 1 << 26
_MOST_LISTED = 1000
# The bits below the size in a hash table's HashtableSize.
_SEED_BITS = 17
_LARGEST_INLINE_SLOT = 16


class Type(abc.ABC):
    """A debugger's type, without typedefs and qualifiers."""

    native: Any
    name: str
    size: int

    @abc.abstractmethod
    def argument(self, index: int) -> "Type":
        """A template argument that is a type."""

    @abc.abstractmethod
    def parts(self) -> Iterator[tuple[str, int, "Type"]]:
        """The name, offset and type of each base and field."""

    def find(self, name: str) -> tuple[int, "Type"] | None:
        """The offset and type of the nearest field of that name, in bases and fields too."""
        level: list[tuple[int, Type]] = [(0, self)]
        while parts := [(n, at + more, part) for at, t in level for n, more, part in t.parts()]:
            if found := next(((at, part) for n, at, part in parts if n == name), None):
                return found
            level = [(at, part) for _, at, part in parts]
        return None

    def offset(self, *names: str) -> int:
        """That of the first of `names` that it has. Releases name a field differently."""
        if found := next(filter(None, map(self.find, names)), None):
            return found[0]
        raise Unreadable(f"it has no field {names[0]}")


class Listing(NamedTuple):
    size: int
    element: Type
    # Of the first elements only, if there are very many.
    addresses: Sequence[int]


def _checked(size: int) -> int:
    if size > _MOST_ELEMENTS:
        raise Unreadable("its size is corrupt")
    return size


def _array(read: Read, element: Type, start: int, size: int) -> Listing:
    addresses = range(start, start + _checked(size) * element.size, element.size)[:_MOST_LISTED]
    if addresses:
        read(addresses[-1], 1)
    return Listing(size, element, addresses)


def _slots(read: Read, kind: Type, address: int, slot_size: int) -> list[int]:
    capacity = _checked(word(read, address + kind.offset("capacity_")))
    control, slots = (
        address + kind.offset(*names)
        for names in (("control", "control_"), ("slot_array", "slots_"))
    )
    if capacity <= 1 and (inline := kind.find("soo_data")):
        # A table of one slot has no control bytes, and keeps a small slot inside itself.
        size = kind.find("size_")
        shift = _SEED_BITS if size and size[1].find("data_") else 1
        if not word(read, address + kind.offset("size_")) >> shift:
            return []
        return [address + inline[0] if slot_size <= _LARGEST_INLINE_SLOT else word(read, slots)]
    start, states = word(read, slots), read(word(read, control), capacity) if capacity else b""
    return [start + index * slot_size for index, state in enumerate(states) if state < 0x80]


def _element(kind: Type, name: str) -> Type:
    """The argument of a map's or a set's allocator, which comes last. For a map it is the pair."""
    before = 3 if "hash" in name or "unordered" in name else 2
    return kind.argument(before + 1 if name.endswith("map") else before).argument(0)


def _tree_nodes(read: Read, node: int, depth: int = 0) -> Iterator[int]:
    """In order. A node has a colour, its parent and its two children, and then the element."""
    if depth > 64:
        raise Unreadable("it is corrupt")
    if node:
        yield from _tree_nodes(read, word(read, node + 16), depth + 1)
        yield node + 32
        yield from _tree_nodes(read, word(read, node + 24), depth + 1)


def _list_nodes(read: Read, link: int) -> Iterator[int]:
    while link := word(read, link):
        yield link + 8


def _std_table(read: Read, kind: Type, address: int, name: str) -> Listing:
    size = _checked(word(read, address + kind.offset("_M_node_count", "_M_element_count")))
    if "unordered" in name:
        nodes = _list_nodes(read, address + kind.offset("_M_before_begin"))
    else:
        nodes = _tree_nodes(read, word(read, address + kind.offset("_M_parent")))
    return Listing(size, _element(kind, name), [*itertools.islice(nodes, min(size, _MOST_LISTED))])


def _hash_table(read: Read, kind: Type, address: int, name: str) -> Listing:
    element = _element(kind, name)
    if name.startswith("flat"):
        slots = _slots(read, kind, address, element.size)
        return Listing(len(slots), element, slots[:_MOST_LISTED])
    slots = _slots(read, kind, address, 8)
    return Listing(len(slots), element, [word(read, slot) for slot in slots[:_MOST_LISTED]])


def listing(read: Read, kind: Type, address: int) -> Listing:
    """For any type that matches LISTED or STD_LISTED. Raises Unreadable."""
    name = kind.name.partition("<")[0].rpartition("::")[2]
    if kind.name.startswith("std::"):
        return _std_table(read, kind, address, name)
    if "hash" in name:
        return _hash_table(read, kind, address, name)

    def field(*names: str) -> int:
        return word(read, address + kind.offset(*names))

    if name == "Span":
        start, size = field("ptr_"), field("len_")
    elif name == "FixedArray":
        start, size = field("data_"), field("size_alloc_")
    else:
        size, on_heap = divmod(field("metadata_"), 2)
        start = field("data_") if on_heap else address + kind.offset("data_")
    return _array(read, kind.argument(0), start, size)


class Matrix(NamedTuple):
    scalar: Type
    shape: list[int]
    # Gives its values as if they lay in row-major order, from the address 1 on.
    read: Read


def matrix(read: Read, kind: Type, address: int) -> Matrix:
    """An Eigen::Map of a Matrix or an Array, in either order and with any strides."""
    plain = kind.argument(0)
    if not (fixed := re.search(r", (-?\d+), (-?\d+), (\d), -?\d+, -?\d+>$", plain.name)):
        raise Unreadable("it maps neither a Matrix nor an Array")

    def number(field: str) -> int:
        """One that is known at compile time takes no room, and is in the field's type."""
        if not (found := kind.find(field)):
            raise Unreadable(f"it has no field {field}")
        if (known := re.search(r", (\d+)>$", found[1].name)) is not None:
            return int(known[1])
        return _checked(word(read, address + found[0]))

    scalar, data = plain.argument(0), word(read, address + kind.offset("m_data"))
    rows, columns, is_row_major = number("m_rows"), number("m_cols"), int(fixed[3]) & 1
    inner = number("m_inner") or 1
    outer = number("m_outer") or inner * (columns if is_row_major else rows)
    steps = (outer, inner) if is_row_major else (inner, outer)

    def in_row_major_order(start: int, size: int) -> bytes:
        if (columns == 1 or steps[1] == 1) and (rows == 1 or steps[0] == columns):
            return read(data + start - 1, size)
        first = (start - 1) // scalar.size
        cells = (divmod(index, columns) for index in range(first, first + size // scalar.size))
        places = (row * steps[0] + column * steps[1] for row, column in cells)
        return b"".join(read(data + place * scalar.size, scalar.size) for place in places)

    return Matrix(scalar, [rows, columns], in_row_major_order)
