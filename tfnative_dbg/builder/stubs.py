"""Reaches symbols that the wheel has but does not export, such as oneDNN's and ICU's.

Each is at a fixed offset from an exported symbol, the anchor. Its stub is a GNU indirect function
(ifunc) that has the loader compute anchor + offset. That works for data as well as for code.
"""

import re
from collections.abc import Iterable, Sequence

from tfnative_dbg.environment.symbols import SymbolTable
from tfnative_dbg.environment.wheel import find_wheel

# For each of the wheel's libraries, a function that only it exports.
_ANCHORS = (
    "_ZN10tensorflow15OpKernelContextD1Ev",
    "_ZN10tensorflow14BinaryOpShared15SetComputeErrorEPNS_15OpKernelContextE",
)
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
    for library, anchor in reversed(list(zip(find_wheel().libraries, _ANCHORS, strict=True))):
        addresses = SymbolTable(library).addresses_of([anchor, *missing])
        for name in sorted(missing & addresses.keys()) if anchor in addresses else ():
            distance = addresses[name] - addresses[anchor]
            text += _STUB.format(name=name, distance=distance, anchor=anchor)
            missing.remove(name)
    return text + _unused_vtables(missing)
