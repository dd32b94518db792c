"""Finds where to stop for a C++ function, so that the debugger need not read TensorFlow's symbols.

Run as a module, it prints the JSON for NAME [REBUILT_LIBRARY ...].
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from tfnative_dbg.debuggers.inside.settings import Entry
from tfnative_dbg.environment.functions import Functions, demangled
from tfnative_dbg.environment.native_code import qualified_name
from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error, notice


def _entries(name: str, libraries: Sequence[Path], rebuilt: bool) -> list[Entry]:
    return [
        {
            "function": qualified_name(demangled(function.symbol)),
            "symbol": function.symbol,
            "library": str(library),
            "offset": None if rebuilt else function.address,
        }
        for library in libraries
        for function in {
            each.address: each for each in Functions(library, True).named(name)
        }.values()
    ]


def entries(name: str, rebuilt: Sequence[Path]) -> list[Entry]:
    """Every function of that name. A rebuilt copy takes the place of the stock one."""
    wheel = find_wheel()
    stock = [*wheel.libraries, *wheel.root.glob("python/lib_pywrap_tensorflow_common.so")]
    found = _entries(name, rebuilt, True)
    symbols = {entry["symbol"] for entry in found}
    found += [entry for entry in _entries(name, stock, False) if entry["symbol"] not in symbols]
    if not found:
        raise Error(
            f"neither {wheel} nor a rebuilt file has a function {name}; it may have been inlined",
            "correct the name, stop in a caller, or rebuild its file with --debug",
        )
    return found


if __name__ == "__main__":
    try:
        print(json.dumps(entries(sys.argv[1], [*map(Path, sys.argv[2:])])))
    except Error as error:
        notice(str(error))
        sys.exit(2)
