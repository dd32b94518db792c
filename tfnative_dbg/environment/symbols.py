"""An ELF library's symbol table, as arrays. TensorFlow's has over a million entries."""

import functools
import mmap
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
    """Empty for a stripped library."""

    def __init__(self, library: Path, section: str = ".symtab") -> None:
        with library.open("rb") as file:
            self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            elf = ELFFile(file)
            headers = (elf._get_section_header(i) for i in range(elf.num_sections()))
            wanted = {".symtab": "SHT_SYMTAB", ".dynsym": "SHT_DYNSYM"}[section]
            table = next((header for header in headers if header["sh_type"] == wanted), None)
            if table is None:
                self._symbols = np.empty(0, _SYMBOL)
                self._names = self._names_end = 0
                return
            names = elf._get_section_header(table["sh_link"])
        count = table["sh_size"] // _SYMBOL.itemsize
        self._symbols = np.frombuffer(self._bytes, _SYMBOL, count, table["sh_offset"])
        self._names = names["sh_offset"]
        self._names_end = self._names + names["sh_size"]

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

    def address_of(self, name: str) -> int | None:
        """None unless exactly one defined symbol has that name."""
        needle, start = name.encode() + b"\0", self._names
        offsets = []
        while (start := self._bytes.find(needle, start, self._names_end)) >= 0:
            offsets.append(start - self._names)
            start += 1
        matches = self._symbols[np.isin(self._symbols["name"], offsets)]
        addresses = set(matches["value"][matches["section"] != 0].tolist())
        return addresses.pop() if len(addresses) == 1 else None

    def undefined(self) -> list[str]:
        return [self._name(index) for index in np.flatnonzero(self._symbols["section"] == 0)[1:]]
