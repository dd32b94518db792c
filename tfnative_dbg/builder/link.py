"""Links a library against the wheel, and writes its manifest."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tfnative_dbg.builder import quick_link, tsan_wrappers
from tfnative_dbg.builder.manifest import Manifest, PreparedUnit
from tfnative_dbg.builder.stamp import hooks_interface, stamp
from tfnative_dbg.environment import compiler
from tfnative_dbg.environment.wheel import find_wheel

_FLAGS = (
    *("-fuse-ld=lld", "-Wno-unused-command-line-argument", "-pthread", "-ldl", "-lrt"),
    "-Wl,-z,defs,--build-id,--compress-debug-sections=zlib,--error-limit=0",
)
_UNIT = "--unit="
_SHARED = re.compile(r"[^-].*\.so(?:\.\d+)*")
_UNDEFINED = re.compile(rb"error: undefined symbol: (\w+)$", re.MULTILINE)
_FUNCTOR = re.compile(r"\btensorflow::(?:\w+::)*?((?:functor::|Launch)\w+)<")


def link(output: str, arguments: list[str], own_assembly: str = "") -> None:
    command = [*compiler.clang_command(), *_FLAGS, *arguments, "-o", output]
    command += compiler.standard_library_flags()
    if "-shared" in arguments and not own_assembly and quick_link.try_to_link(command):
        return
    command += map(str, find_wheel().libraries)
    from_stdin = ["-xassembler", "-"]
    linked = subprocess.run(
        [*command, "-Wl,--no-demangle", *(from_stdin if own_assembly else [])],
        input=own_assembly.encode(),
        stderr=subprocess.PIPE,
    )
    if linked.returncode != 0:
        from tfnative_dbg.builder.stubs import assembly

        stubs = assembly([name.decode() for name in _UNDEFINED.findall(linked.stderr)])
        retried = subprocess.run([*command, *from_stdin], input=(own_assembly + stubs).encode())
        if retried.returncode != 0:
            sys.exit(retried.returncode)


def _dynamic_symbols(library: str) -> list[str]:
    command = [compiler.llvm_tool("llvm-nm"), "--dynamic", "--demangle", "-j", library]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def units_among(arguments: Sequence[str]) -> tuple[list[PreparedUnit], list[str]]:
    """Reads the units that --unit= names. Also returns the other arguments, plus the linkopts."""
    folders = [word.removeprefix(_UNIT) for word in arguments if word.startswith(_UNIT)]
    units = [json.loads(Path(folder, "unit.json").read_bytes()) for folder in folders]
    words = [word for word in arguments if not word.startswith(_UNIT)]
    linkopts = units[0]["linkopts"] if units else []
    # A shared library has to be found again when ours is loaded, from any folder.
    for shared in [word for word in linkopts if _SHARED.fullmatch(word)]:
        linkopts[linkopts.index(shared)] = path = os.path.realpath(shared)
        linkopts += ["-Xlinker", f"-rpath={os.path.dirname(path)}"]
    return units, words + linkopts


def main(library: str, *arguments: str) -> None:
    units, words = units_among(arguments)
    wraps: list[str] = []
    thunks = ""
    if any("thread" in unit["sanitize"] for unit in units):
        wraps, thunks = tsan_wrappers.wrap([word for word in words if word.endswith(".o")])
    link(library, ["-shared", "-shared-libsan", *words, *wraps], thunks)
    # The library exports only our entry points, so any functor here is imported from the wheel.
    symbols = _dynamic_symbols(library)
    functors = (_FUNCTOR.search(symbol.partition("(")[0]) for symbol in symbols)
    sites = [site for unit in units for site in unit["sites"]]
    manifest: Manifest = {
        "stamp": stamp(),
        "hooks_interface": hooks_interface(),
        "optimised": sorted({found[1] for found in functors if found}),
        "sanitize": sorted({name for unit in units for name in unit["sanitize"]}),
        "sources": [source for unit in units for source in unit["sources"]],
        "asked_probes": sorted({place for unit in units for place in unit["asked_probes"]}),
        # The compiler emits a probe's symbol only if it compiled the code around the probe.
        "probes": sorted({place for site, place in sites if site in symbols}),
        "commands": [command for unit in units for command in unit["commands"]],
        "redirected": [file for unit in units for file in unit["redirected"]],
    }
    Path(f"{library}.json").write_text(json.dumps(manifest))
