"""Links a library without the linker reading libtensorflow_cc, whose symbols take it a second.

An empty library of the same name stands in. What stays undefined is then looked up in the real
one's hash table, as the loader will do.
"""

import re
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from elftools.elf.elffile import ELFFile

from tfnative_dbg.environment import compiler
from tfnative_dbg.environment.wheel import find_wheel

_UNDEFINED = re.compile(r"warning: undefined symbol: (\S+)")


def _exports_all(library: Path, names: Iterable[str]) -> bool:
    with library.open("rb") as file:
        table = next(ELFFile(file).iter_sections("SHT_GNU_HASH"), None)
        return table is not None and all(map(table.get_symbol, names))


def try_to_link(command: Sequence[str]) -> bool:
    """`command` lacks the wheel's libraries. Returns False if a full link is needed."""
    framework, large = find_wheel().libraries
    with tempfile.TemporaryDirectory() as folder:
        stand_in = Path(folder, large.name)
        empty = ["-fuse-ld=lld", "-shared", "-nostdlib", "-xassembler", "/dev/null"]
        empty += [f"-Wl,-soname,{large.name}", "-o", str(stand_in)]
        subprocess.run([*compiler.clang_command(), *empty], capture_output=True)
        flags = "-Wl,--warn-unresolved-symbols,--no-demangle"
        linked = subprocess.run(
            [*command, framework, stand_in, flags], capture_output=True, errors="replace"
        )
    return linked.returncode == 0 and _exports_all(large, _UNDEFINED.findall(linked.stderr))
