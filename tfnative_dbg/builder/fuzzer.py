"""Links a fuzzer against the wheel."""

import re
from pathlib import Path

from tfnative_dbg.builder import link
from tfnative_dbg.catalog import fuzzable
from tfnative_dbg.environment.wheel import find_wheel

_DATA = """
.section .note.GNU-stack,"",@progbits
.section .rodata
.globl tfndbg_fuzzed_op
tfndbg_fuzzed_op: .asciz "{op}"
.globl tfndbg_source_words
tfndbg_source_words: .asciz "{words}"
"""
_WORD = re.compile(rb'"([\w.:+-]{1,32})"')


def main(program: str, op: str, effects: str, *arguments: str) -> None:
    units, words = link.units_among(arguments)
    sources = [Path(source) for unit in units for source in unit["sources"]]
    if effects != "allow":
        fuzzable.check_effects(op, sources, "if it can do no harm, set fuzz_allow_effects = True")
    # OSS-Fuzz moves its fuzzers, with the wheel's libraries beside them.
    folders = ("$ORIGIN/lib", find_wheel().root)
    words += [word for folder in folders for word in ("-Xlinker", f"-rpath={folder}")]
    literals = sorted({word for source in sources for word in _WORD.findall(source.read_bytes())})
    data = _DATA.format(op=op and fuzzable.check_name(op), words=b" ".join(literals).decode())
    link.link(program, words, data)
