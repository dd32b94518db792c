"""Links a library against the wheel, and writes its manifest."""

import json
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfnative_dbg.builder.stamp import hooks_interface, stamp
from tfnative_dbg.environment import compiler
from tfnative_dbg.environment.wheel import find_wheel

_FLAGS = (
    *("-fuse-ld=lld", "-Wno-unused-command-line-argument", "-pthread", "-ldl", "-lrt"),
    "-Wl,-z,defs,--build-id,--compress-debug-sections=zlib,--error-limit=0",
)
_UNIT = "--unit="
_UNDEFINED = re.compile(rb"error: undefined symbol: (\w+)$", re.MULTILINE)
_FUNCTOR = re.compile(r"\btensorflow::(?:\w+::)*?((?:functor::|Launch)\w+)<")


def link(output: str, arguments: list[str], own_assembly: str = "") -> None:
    command = [*compiler.clang_command(), *_FLAGS, *arguments, "-o", output]
    command += [*compiler.standard_library_flags(), *map(str, find_wheel().libraries)]
    assembled = ["-xassembler", "-"]
    linked = subprocess.run(
        [*command, "-Wl,--no-demangle", *assembled * bool(own_assembly)],
        input=own_assembly.encode(),
        stderr=subprocess.PIPE,
    )
    if linked.returncode != 0:
        from tfnative_dbg.builder.stubs import assembly

        stubs = assembly([name.decode() for name in _UNDEFINED.findall(linked.stderr)])
        retried = subprocess.run([*command, *assembled], input=(own_assembly + stubs).encode())
        if retried.returncode != 0:
            sys.exit(retried.returncode)


def _dynamic_symbols(library: str) -> list[str]:
    command = [compiler.llvm_tool("llvm-nm"), "--dynamic", "--demangle", "-j", library]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def units_among(arguments: Sequence[str]) -> tuple[list[dict[str, Any]], list[str]]:
    """What `prepare` has said of the units, and the linker's arguments with their linkopts."""
    folders = [word.removeprefix(_UNIT) for word in arguments if word.startswith(_UNIT)]
    units = [json.loads(Path(folder, "unit.json").read_bytes()) for folder in folders]
    words = [word for word in arguments if not word.startswith(_UNIT)]
    return units, words + (units[0]["linkopts"] if units else [])


def main(library: str, *arguments: str) -> None:
    units, words = units_among(arguments)

    def gathered(key: str) -> list[Any]:
        return [value for unit in units for value in unit[key]]

    link(library, ["-shared", "-shared-libsan", *words])
    # Only our own few names are exported, so a functor here is one that the wheel must supply.
    symbols = _dynamic_symbols(library)
    functors = (_FUNCTOR.search(symbol.partition("(")[0]) for symbol in symbols)
    manifest = {
        "stamp": stamp(),
        "hooks_interface": hooks_interface(),
        "optimised": sorted({found[1] for found in functors if found}),
        "sanitize": sorted(set(gathered("sanitize"))),
        "sources": gathered("sources"),
        "asked_probes": sorted(set(gathered("asked_probes"))),
        # A site is emitted only if code that uses it is.
        "probes": sorted({place for site, place in gathered("sites") if site in symbols}),
        "commands": gathered("commands"),
    }
    Path(f"{library}.json").write_text(json.dumps(manifest))
