"""An ELF library's symbol table, as arrays. TensorFlow's has over a million entries."""

import functools
import mmap
from collections.abc import Collection
from pathlib import Path

import numpy as np
from elftools.elf.elffile import ELFFile
from numpy.typing import NDArray

_SYMBOL = np.dtype(
    [
        ("name", "<u4"),
        ("info", "u1"),
        ("other", "u1"),
        ("section", "<u2"),
        ("value", "<u8"),
        ("size", "<u8"),
    ]
)
_FUNCTION, _FILE = 2, 4
_LOCAL = 0


class SymbolTable:
    """Empty for a stripped library, unless `dynamic` falls back on its exported symbols."""

    def __init__(self, library: Path, dynamic: bool = False) -> None:
        with library.open("rb") as file:
            self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            elf = ELFFile(file)
            headers = (elf._get_section_header(i) for i in range(elf.num_sections()))
            table = None
            for header in headers:
                if header["sh_type"] == "SHT_SYMTAB":
                    table = header
                    break
                table = header if dynamic and header["sh_type"] == "SHT_DYNSYM" else table
            if table is None:
                self._symbols = np.empty(0, _SYMBOL)
                self._names = 0
                return
            names = elf._get_section_header(table["sh_link"])
        count = table["sh_size"] // _SYMBOL.itemsize
        self._symbols = np.frombuffer(self._bytes, _SYMBOL, count, table["sh_offset"])
        self._names = names["sh_offset"]

    def _name(self, index: int) -> str:
        start = self._names + int(self._symbols["name"][index])
        return self._bytes[start : self._bytes.find(b"\0", start)].decode()

    @functools.cached_property
    def _file_entries(self) -> NDArray[np.intp]:
        return np.flatnonzero(self._symbols["info"] & 0xF == _FILE)

    def files_of(self, addresses: list[int]) -> dict[int, str]:
        """The source file of each local function: local symbols follow their file's entry."""
        symbols = self._symbols
        local_functions = symbols["info"] == (_LOCAL << 4 | _FUNCTION)
        wanted = np.isin(symbols["value"], np.array(addresses, np.uint64))
        found = np.flatnonzero(local_functions & wanted)
        files = self._file_entries[np.searchsorted(self._file_entries, found) - 1]
        return {
            int(symbols["value"][index]): self._name(file)
            for index, file in zip(found, files, strict=True)
        }

    def addresses_of(self, names: Collection[str]) -> dict[str, int]:
        """The address of each name. Names that are undefined or ambiguous are left out."""
        symbols = self._symbols[self._symbols["section"] != 0]
        text = np.frombuffer(self._bytes, np.uint8)
        wanted = [name.encode() + b"\0" for name in names]
        starts = self._names + symbols["name"].astype(np.int64)
        found = {}
        for name in wanted:
            # Compare from the last byte back, since mangled names share long prefixes.
            matches = np.flatnonzero(text.take(starts + len(name) - 1, mode="clip") == 0)
            for position in reversed(range(len(name) - 1)):
                matches = matches[
                    text.take(starts[matches] + position, mode="clip") == name[position]
                ]
            if len(addresses := set(symbols["value"][matches].tolist())) == 1:
                found[name[:-1].decode()] = addresses.pop()
        return found
