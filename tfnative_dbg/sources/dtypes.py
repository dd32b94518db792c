"""How TensorFlow's source spells the dtypes that a build leaves out."""

import re
from collections.abc import Sequence

# The first spelling is also that of the TF_CALL_ macro.
_SPELLINGS = {
    "float16": "half",
    "bfloat16": "bfloat16 bfloat",
    "float32": "float",
    "float64": "double",
    "complex64": "complex64",
    "complex128": "complex128",
    "bool": "bool",
    "string": "tstring string",
    "resource": "resource ResourceHandle",
    "variant": "variant Variant",
    **{f"{u}int{n}": f"{u}int{n} {u}int{n}_t" for u in ("", "u") for n in (2, 4, 8, 16, 32, 64)},
    **{f"q{name}": f"q{name}" for name in ("int8", "uint8", "int16", "uint16", "int32")},
    **{f"float8_{n}": f"float8_{n}" for n in ("e5m2", "e4m3fn", "e4m3fnuz", "e5m2fnuz")},
}
_INSTANCES = re.compile(r"_(?:impl|inst)_\d+\.cc$")


def _skipped(dtypes: Sequence[str]) -> list[list[str]]:
    return [names.split() for dtype, names in _SPELLINGS.items() if dtypes and dtype not in dtypes]


def is_for_skipped_dtype(file_name: str, dtypes: Sequence[str]) -> bool:
    """For example tile_functor_cpu_half.cc. The wheel's instantiations are used instead."""
    return any(file_name.endswith(f"_{name}.cc") for names in _skipped(dtypes) for name in names)


def prelude(file_name: str, dtypes: Sequence[str]) -> str:
    skipped = _skipped(dtypes)
    lines = [
        f'#define TFNDBG_SKIPPED_TYPES " {" ".join(name for names in skipped for name in names)} "',
        '#include "native/swap/second_copy.h"',
        '#include "tensorflow/core/framework/register_types.h"',
    ]
    # These files use TF_CALL_* only to instantiate templates. Others also use the macros to
    # dispatch on a dtype, so they must keep them.
    if _INSTANCES.search(file_name):
        for macro, *_ in skipped:
            lines += [f"#undef TF_CALL_{macro}", f"#define TF_CALL_{macro}(m)"]
    return "\n".join([*lines, ""])
