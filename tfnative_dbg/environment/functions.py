"""A library's C++ functions, by address and by qualified name."""

import ctypes
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfnative_dbg.environment.native_code import qualified_name
from tfnative_dbg.environment.symbols import SymbolTable

_FUNCTION = 2
# An anonymous namespace, or a lambda outside any inline function. The linker may list other
# local symbols under any file that included their header.
_IN_ONE_FILE = re.compile(r"_GLOBAL__N_|\$_\d")


class Function(NamedTuple):
    symbol: str
    address: int
    # Its file's base name, where the symbol table says so for certain.
    file: str | None


def demangled(name: str) -> str:
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    text: bytes | None = demangle(name.encode(), None, None, None)
    return text.decode() if text else name


def _outer_scopes(symbol: str) -> list[str]:
    """The parts of a mangled name up to its first template arguments. Demangling is far slower."""
    parts, rest = [], re.sub(r"^St", "3std", re.sub(r"^_Z(N[KVRO]*)?", "", symbol[:400]))
    while found := re.match(r"(L|B)?(\d+)", rest):
        end = found.end() + int(found[2])
        if found[1] != "B" and "_GLOBAL__N_" not in (part := rest[found.end() : end]):
            parts.append(part)
        rest = rest[end:]
    return parts


class Functions(SymbolTable):
    def _function(self, index: int) -> Function:
        symbol = self._name(index)
        entries = self._file_entries[: np.searchsorted(self._file_entries, index)]
        is_local = self._symbols["info"][index] >> 4 == 0
        known = is_local and len(entries) and _IN_ONE_FILE.search(symbol)
        file = self._name(entries[-1]) if known else None
        return Function(symbol, int(self._symbols["value"][index]), file)

    def files(self) -> list[str]:
        return [*map(self._name, self._file_entries)]

    def at(self, addresses: list[int]) -> list[Function | None]:
        starts, sizes = (np.ascontiguousarray(self._symbols[field]) for field in ("value", "size"))
        # Below a symbol's start, the difference wraps round to a huge number.
        holders = (np.flatnonzero(np.uint64(address) - starts < sizes) for address in addresses)
        return [self._function(found[0]) if len(found) else None for found in holders]

    def _places(self, text: bytes, end: int) -> Iterator[int]:
        at = self._names
        while (at := self._bytes.find(text, at + 1, end)) >= 0:
            yield at

    def _with_rarest(self, texts: list[str]) -> list[int]:
        """The indexes of the defined functions whose symbol has the rarest of `texts`."""
        symbols = self._symbols
        if not (len(symbols) and texts):
            return []
        end = self._bytes.find(b"\0", self._names + int(symbols["name"].max()))
        searches = [(self._places(text.encode(), end), list[int]()) for text in texts]
        # In step, so that the first search to end has found the fewest.
        for search, places in itertools.cycle(searches):
            if (at := next(search, None)) is None:
                break
            places.append(at)
        starts = [self._bytes.rfind(b"\0", self._names, at) + 1 - self._names for at in places]
        defined = (symbols["info"] & 0xF == _FUNCTION) & (symbols["section"] != 0)
        return [*np.flatnonzero(defined & np.isin(symbols["name"], starts))]

    def named(self, name: str) -> list[Function]:
        """All overloads and instantiations. As in gdb, outer namespaces may be left out."""
        name = qualified_name(name).removeprefix("::")
        parts = [p.removeprefix("~") for p in name.split("::") if p not in ("", "operator")]
        found = []
        for index in self._with_rarest([part for part in parts if part != "std"]):
            symbol = self._name(index)
            scopes = _outer_scopes(symbol)
            fits = any(scopes[-count:] == parts[:count] for count in range(1, len(parts) + 1))
            # A suffix such as .cold marks a part of a function, and not its entry.
            if ".cold" in symbol or not (fits or symbol == name):
                continue
            if f"::{qualified_name(demangled(symbol.partition('.')[0]))}".endswith(f"::{name}"):
                found.append(self._function(index))
        return found
