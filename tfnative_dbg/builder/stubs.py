"""Reaches symbols that the wheel has but does not export, such as oneDNN's and ICU's.

Each is at a fixed offset from an exported symbol, the anchor. Its stub is a GNU indirect function
(ifunc) that has the loader compute anchor + offset. That works for data as well as for code.
"""

import re
from collections.abc import Iterable, Sequence

from tfnative_dbg.catalog import stock

_ICU_VTABLE = re.compile(r"_ZTVN\d+icu_\d+")
_STUB = """
.globl {name}
.hidden {name}
.type {name}, @gnu_indirect_function
{name}:
  movabs ${distance}, %rax
  add {anchor}@GOTPCREL(%rip), %rax
  ret
"""


def _unused_vtables(names: Iterable[str]) -> str:
    """Placeholders for the vtables of ICU's abstract classes, which the wheel's linker dropped.

    At -O0 a constructor briefly stores its base's vtable pointer. Optimised code never does.
    """
    return "".join(f".comm {name}, 1024, 8\n" for name in sorted(names) if _ICU_VTABLE.match(name))


def assembly(names: Sequence[str]) -> str:
    text, missing = '.section .note.GNU-stack,"",@progbits\n.text\n', set(names)
    # Kernels live in the second library, so prefer its copy of a symbol that both have.
    for library in reversed(stock.libraries()):
        for name in sorted(missing):
            if len(distances := {symbol.distance for symbol in library.named(name)}) == 1:
                text += _STUB.format(name=name, distance=min(distances), anchor=library.anchor.name)
                missing.remove(name)
    return text + _unused_vtables(missing)
