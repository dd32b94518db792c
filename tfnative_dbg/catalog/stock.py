"""The symbols of the wheel's two libraries, by name and by source file."""

import functools
import re
import subprocess
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile
from numpy.typing import NDArray

from tfnative_dbg.environment import cache, compiler, settings
from tfnative_dbg.environment.symbols import SymbolTable
from tfnative_dbg.environment.wheel import find_wheel

# For each of the wheel's libraries, a function that only it exports.
ANCHORS = (
    "_ZN10tensorflow15OpKernelContextD1Ev",
    "_ZN10tensorflow14BinaryOpShared15SetComputeErrorEPNS_15OpKernelContextE",
)
_FUNCTION, _THREAD_LOCAL = 2, 6
_LOCAL, _WEAK = 0, 2
_R_X86_64_RELATIVE = 8


@dataclass(frozen=True)
class Symbol:
    library: "StockLibrary"
    index: int
    name: str
    address: int
    size: int
    info: int

    @property
    def is_function(self) -> bool:
        return self.info & 0xF == _FUNCTION

    @property
    def is_thread_local(self) -> bool:
        return self.info & 0xF == _THREAD_LOCAL

    @property
    def is_exported(self) -> bool:
        return self.info >> 4 != _LOCAL

    @property
    def is_weak(self) -> bool:
        return self.info >> 4 == _WEAK

    @property
    def anchor(self) -> "Symbol":
        """An exported symbol, from which this one is at a fixed distance."""
        return self.library.thread_local_anchor if self.is_thread_local else self.library.anchor

    @property
    def distance(self) -> int:
        return self.address - self.anchor.address


class StockLibrary(SymbolTable):
    def __init__(self, number: int) -> None:
        self.number, self.path = number, find_wheel().libraries[number]
        super().__init__(self.path)

    def _symbol(self, index: int | np.integer[Any]) -> Symbol:
        _, info, _, _, address, size = self._symbols[index].item()
        return Symbol(self, int(index), self._name(int(index)), address, size, info)

    def _write_index(self, folder: Path) -> None:
        defined = np.flatnonzero(self._symbols["section"] != 0)
        starts = (self._symbols["name"][defined].astype(np.int64) + self._names).tolist()
        data = self._bytes
        hashes = np.array([zlib.crc32(data[at : data.find(b"\0", at)]) for at in starts], np.uint32)
        order = np.argsort(hashes, kind="stable")
        np.save(folder / "names.npy", np.stack([hashes[order], defined[order].astype(np.uint32)]))

    @functools.cached_property
    def _index(self) -> NDArray[np.uint32]:
        """Sorted hashes of the names, over their symbols' indices."""
        entry = settings.cache_dir() / "catalogs" / f"{find_wheel().identity}-names{self.number}"
        cache.ensure(entry, "indexing the wheel's symbols", self._write_index)
        return np.asarray(np.load(entry / "names.npy", mmap_mode="r"))

    def named(self, name: str) -> list[Symbol]:
        hashes, indices = self._index
        key = np.uint32(zlib.crc32(name.encode()))
        found = indices[hashes.searchsorted(key) : hashes.searchsorted(key, "right")]
        return [symbol for symbol in map(self._symbol, found) if symbol.name == name]

    def at(self, addresses: Iterable[int]) -> list[Symbol]:
        found = np.isin(self._symbols["value"], np.fromiter(addresses, np.uint64))
        return [*map(self._symbol, np.flatnonzero(found))]

    @functools.cached_property
    def anchor(self) -> Symbol:
        return self.named(ANCHORS[self.number])[0]

    @functools.cached_property
    def thread_local_anchor(self) -> Symbol:
        found = (self._symbols["info"] & 0xF == _THREAD_LOCAL) & (self._symbols["section"] != 0)
        symbols = map(self._symbol, np.flatnonzero(found))
        return next(each for each in symbols if each.is_exported and linked(each.name) == each)

    def locals_of(self, file: Symbol) -> list[Symbol]:
        """Local symbols follow their file's entry."""
        later = self._file_entries[self._file_entries > file.index]
        indices = range(file.index + 1, later[0] if len(later) else len(self._symbols))
        local = self._symbols["info"][indices.start : indices.stop] >> 4 == _LOCAL
        return [self._symbol(indices[offset]) for offset in np.flatnonzero(local)]

    def files_around(self, function: Symbol) -> list[Symbol]:
        """The entries of the files that may hold a function, the likeliest first.

        An exported symbol is under no file's entry. But code is laid out file by file, so it is
        between the files of the nearest local functions, and most files end with their
        initialiser, which is one.
        """
        entries = self._file_entries
        if not function.is_exported:
            return [self._symbol(entries[entries.searchsorted(function.index) - 1])]
        local = np.flatnonzero(self._symbols["info"] == _FUNCTION)
        # Below the function, the distance wraps round to a huge number.
        distances = self._symbols["value"][local] - np.uint64(function.address)
        before, after = local[distances.argmax()], local[distances.argmin()]
        first, last = entries.searchsorted([before, after]) - 1
        if first < last and self._name(before).startswith("_GLOBAL__sub_I_"):
            first += 1
        between = entries[first : last + 1][::-1] if first <= last else entries[[last, first]]
        return [*map(self._symbol, between)]

    @functools.cached_property
    def _elf(self) -> ELFFile:
        return ELFFile(self._bytes)

    @functools.cached_property
    def _segments(self) -> list[Any]:
        return [*map(self._elf._get_segment_header, range(self._elf.num_segments()))]

    def read(self, address: int, size: int) -> bytes:
        """The bytes that are loaded at an address. Those that the file lacks are zero."""
        for each in self._segments:
            if each.p_type == "PT_LOAD" and 0 <= address - each.p_vaddr < each.p_filesz:
                start = each.p_offset + address - each.p_vaddr
                return self._bytes[start : start + size]
        return bytes(size)

    def is_read_only(self, symbol: Symbol) -> bool:
        # Read-only data that holds pointers is in a writable segment and also in a RELRO one.
        return not symbol.is_thread_local and any(
            0 <= symbol.address - each.p_vaddr < each.p_memsz and not each.p_flags & P_FLAGS.PF_W
            for each in self._segments
            if each.p_type in ("PT_LOAD", "PT_GNU_RELRO")
        )

    def _pointers_in_data(self) -> NDArray[np.int64]:
        # Asking for a section by name would parse them all.
        headers = map(self._elf._get_section_header, range(self._elf.num_sections()))
        section = next(header for header in headers if header["sh_type"] == "SHT_RELA")
        words = np.frombuffer(self._bytes, np.int64, section["sh_size"] // 8, section["sh_offset"])
        _, kinds, addends = words.reshape(-1, 3).T
        return np.asarray(addends[kinds == _R_X86_64_RELATIVE])

    def _pointers_in_code(self, start: int, end: int) -> Iterator[int]:
        """The targets of `lea target(%rip), %reg`."""
        lea = rb"(?s)[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](?=(....))"
        for found in re.finditer(lea, self.read(start, end - start)):
            yield start + found.end(1) + int.from_bytes(found[1], "little", signed=True)

    def address_taken(self, functions: list[Symbol], users: list[Symbol]) -> list[Symbol]:
        """The functions that data points to, or the code between the first and last user."""
        addresses = np.array([function.address for function in functions], np.int64)
        start = min(user.address for user in users)
        end = max(user.address + user.size for user in users)
        taken = np.isin(addresses, self._pointers_in_data())
        taken |= np.isin(addresses, [*self._pointers_in_code(start, end)])
        return [function for function, is_taken in zip(functions, taken, strict=True) if is_taken]


@functools.cache
def libraries() -> list[StockLibrary]:
    return [*map(StockLibrary, range(len(ANCHORS)))]


def everywhere(name: str) -> list[Symbol]:
    return [symbol for library in libraries() for symbol in library.named(name)]


def linked(name: str, user: StockLibrary | None = None) -> Symbol | None:
    """What a name with external linkage means to the code of a library.

    That is the library's own hidden symbol, or else the first library's export.
    """
    found = everywhere(name)
    own = [symbol for symbol in found if symbol.library is user and not symbol.is_exported]
    candidates = own or [symbol for symbol in found if symbol.is_exported][:1] or found
    return candidates[0] if len(candidates) == 1 else None


def demangled(names: Iterable[str]) -> dict[str, str]:
    names = list(names)
    command = [compiler.llvm_tool("llvm-cxxfilt"), "--no-strip-underscore"]
    text = "".join(f"{name}\n" for name in names)
    lines = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    return dict(zip(names, lines.splitlines(), strict=True))
