"""Reaches symbols that the wheel has but does not export, such as oneDNN's and ICU's.

Each lies at a fixed distance from one that is exported. An indirect function has the loader add
the two, which serves for data as well as for code.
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
    """Unoptimised, a constructor points at its abstract base's vtable for a moment. The wheel's
    linker dropped those of ICU's, which its optimised code never names."""
    return "".join(f".comm {name}, 1024, 8\n" for name in sorted(names) if _ICU_VTABLE.match(name))


def assembly(names: Sequence[str]) -> str:
    text, missing = '.section .note.GNU-stack,"",@progbits\n.text\n', set(names)
    # Kernels live in the second library, so its copy of a symbol is the one that they share.
    for library, anchor in reversed(list(zip(find_wheel().libraries, _ANCHORS, strict=True))):
        addresses = SymbolTable(library).addresses_of([anchor, *missing])
        for name in sorted(missing & addresses.keys()) if anchor in addresses else ():
            distance = addresses[name] - addresses[anchor]
            text += _STUB.format(name=name, distance=distance, anchor=anchor)
            missing.remove(name)
    return text + _unused_vtables(missing)
