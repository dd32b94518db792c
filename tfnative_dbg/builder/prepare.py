"""Turns a unit into the compiler's arguments, and the files that they name."""

import dataclasses
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from tfnative_dbg.builder import generate
from tfnative_dbg.builder.manifest import CompileCommand, PreparedUnit, RedirectedFile
from tfnative_dbg.builder.unit import Unit
from tfnative_dbg.environment import compiler
from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error
from tfnative_dbg.probes import files as probe_files
from tfnative_dbg.probes.syntax import Probe, parse
from tfnative_dbg.sources import dtypes, redirected
from tfnative_dbg.sources.includes import KERNELS

# Flags that cannot affect the precompiled header, so that it can still be used.
_HARMLESS_FLAG = re.compile(r"-[IW].*|-D(?!_|EIGEN|ABSL|PROTOBUF|NDEBUG).*")
_CONFIGURES_EIGEN = re.compile(rb"#\s*define\s+EIGEN_(?!USE_THREADS|USE_GPU)")
_GPU_CONDITION = re.compile(rb"#\s*(?:el)?if.*\b(?:GOOGLE_CUDA|TENSORFLOW_USE_ROCM)\b")


def _probes_by_file(unit: Unit, files: dict[Path, bytes]) -> dict[Path, list[Probe]]:
    by_file = defaultdict(list)
    for probe in map(parse, unit.printf):
        if file := probe_files.among(probe, files) or probe_files.in_wheel(probe):
            by_file[file].append(probe)
    return by_file


def _edited(
    unit: Unit, files: dict[Path, bytes], probes: dict[Path, list[Probe]]
) -> dict[Path, bytes]:
    texts = files | {file: file.read_bytes() for file in probes}
    if probes:
        from tfnative_dbg.probes.placement import Source

        texts |= {file: Source(texts[file]).with_probes(probes[file]) for file in probes}
    if unit.op or (unit.tree and not unit.redirect):
        texts = {file: generate.without_extern_templates(text) for file, text in texts.items()}
    return {file: text for file, text in texts.items() if text != files.get(file)}


def _remap(edited: dict[Path, bytes], folder: Path) -> list[str]:
    """Has Clang read our copies under the originals' names, which the debug info then keeps."""
    arguments = []
    for index, (original, text) in enumerate(sorted(edited.items())):
        (copy := folder / f"edited{index}").write_bytes(text)
        arguments += ["-Xclang", "-remap-file", "-Xclang", f"{original};{copy}"]
    return arguments


def _included(file: Path, text: str) -> list[str]:
    file.write_text(text, "utf-8", "surrogateescape")
    return ["-include", str(file)]


def _tree_flags(unit: Unit, folder: Path) -> list[str]:
    """The wheel's headers define the ABI and come first, except kernels', which users edit."""
    flags = ["-w", "-idirafter", unit.tree]
    if unit.redirect:
        # As in the wheel's own build.
        flags += ["-DTENSORFLOW_USE_XLA=1"]
        for root in ("third_party/xla", "third_party/xla/third_party/tsl"):
            flags += ["-idirafter", f"{unit.tree}/{root}"]
    if unit.redirect or Path(unit.source).parent.name == "mkl":
        flags += ["-DINTEL_MKL", "-DENABLE_ONEDNN_V3"]
    if unit.prefers_tree:
        remap = {
            "type": "directory-remap",
            "name": str(find_wheel().include / KERNELS),
            "external-contents": f"{unit.tree}/{KERNELS}",
        }
        overlay = json.dumps({"version": 0, "roots": [remap]}, ensure_ascii=False)
        (folder / "overlay.yaml").write_bytes(os.fsencode(overlay))
        flags += ["-ivfsoverlay", str((folder / "overlay.yaml").absolute())]
    return flags


def _can_use_prelude(unit: Unit, files: dict[Path, bytes], edited: dict[Path, bytes]) -> bool:
    kernels, include = find_wheel().include / KERNELS, find_wheel().include
    return (
        all(file.is_relative_to(kernels) or not file.is_relative_to(include) for file in edited)
        and all(_HARMLESS_FLAG.fullmatch(flag) for flag in unit.copts)
        and any(b"tensorflow/" in text for text in files.values())
        and not (unit.source and _CONFIGURES_EIGEN.search(Path(unit.source).read_bytes()))
    )


def _main_file(unit: Unit, folder: Path) -> Path:
    if unit.source:
        return Path(unit.source).resolve()
    registrations = unit.registrations()
    (source := folder.absolute() / f"{registrations[0].op}.cc").write_text(
        generate.source(registrations)
    )
    return source


def _for_clangd(file: Path, flags: list[str]) -> CompileCommand:
    roots = [f"-isystem{folder}" for folder in find_wheel().include_roots]
    arguments = [*compiler.clang_command(), *roots, *flags, "-xc++", "-c", str(file)]
    return {"directory": os.getcwd(), "file": str(file), "arguments": arguments}


def _with_its_tree(unit: Unit) -> Unit:
    """The Bazel macro cannot tell a file of TensorFlow's from the user's own."""
    if unit.redirect is None and unit.source:
        source = Path(unit.source).resolve()
        if (tree := redirected.tree_of(source)) and redirected.is_redirected(source):
            # The workspace is the tree, whose headers must not hide the wheel's.
            includes = [name for name in unit.includes if Path(name).resolve() != tree.root]
            return dataclasses.replace(unit, tree=str(tree.root), includes=includes, redirect=True)
    return unit


def _redirect(source: Path, folder: Path, rule_flags: Sequence[str]) -> RedirectedFile:
    """Compiles to IR and rewrites it. What is left for the compiler is to make its object."""
    from tfnative_dbg.builder.redirect import ir, rewrite, twins

    if find_wheel().has_gpu_code and _GPU_CONDITION.search(source.read_bytes()):
        raise Error(
            f"{source.name} has code for GPUs, which a rebuild would leave out of {find_wheel()}",
            f"use tensorflow-cpu; {twins.full_build(source.name)}",
        )
    roots = [f"-isystem{root}" for root in find_wheel().include_roots]
    command = [*compiler.clang_command(), *roots, f"@{folder}/compile.args"]
    # The sanitizers' passes run in the second step, on the rewritten code.
    command += ["-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-o", "-"]
    environment = os.environ | {"GLIBC_TUNABLES": compiler.MALLOC_TUNING}
    compiled = subprocess.run(command, stdout=subprocess.PIPE, env=environment)
    if compiled.returncode != 0:
        sys.exit(compiled.returncode)
    text, file = rewrite.Rewrite(ir.Module(compiled.stdout.decode("latin-1")), source).run()
    (folder / "redirected.ll").write_bytes(text.encode("latin-1"))
    compiler.write_arguments(folder / "compile.args", [*rule_flags, "-w", folder / "redirected.ll"])
    return file


def main(description: str, output: str, prelude: str, sanitizers: str, *rule_flags: str) -> None:
    unit, folder = _with_its_tree(Unit(**json.loads(Path(description).read_bytes()))), Path(output)
    files, source = unit.files(), _main_file(unit, folder)
    probes = _probes_by_file(unit, files)
    edited = _edited(unit, files, probes)
    sanitize = sanitizers.split(",") if sanitizers else []

    flags = [*rule_flags, *(f"-I{Path(name).resolve()}" for name in unit.includes), *unit.copts]
    if unit.tree:
        flags += _tree_flags(unit, folder)
    elif unit.op:
        flags.append("-w")
    if "eigen" in sanitize:
        first = ["-include", "native/swap/wheel_layout.h", "-include", "native/swap/eigen_checks.h"]
    elif _can_use_prelude(unit, files, edited):
        # Bazel keeps it up to date. Clang's check would reject it, as it has no sanitizer flags.
        first = ["-include-pch", prelude, "-Xclang", "-fno-validate-pch"]
    else:
        first = ["-include", "native/swap/wheel_layout.h"]
    placed = [probe for in_file in probes.values() for probe in in_file]
    if placed:
        definitions = "".join(dict.fromkeys(probe.definition() for probe in placed))
        first += _included(folder / "probes.h", f"#include <tfndbg/probe.h>\n{definitions}")
    if unit.tree and not unit.redirect:
        first += _included(folder / "dtypes.h", dtypes.prelude(source.name, unit.dtypes))
    arguments = [*flags, *first, *_remap(edited, folder), source]
    compiler.write_arguments(folder / "compile.args", arguments)

    shown = [source]
    if unit.op:
        # The source is generated, so the file that a user opens in an editor is the header.
        shown += list(files)[:1]
    described: PreparedUnit = {
        "sanitize": sanitize,
        "sources": [str(source)] if unit.source else [],
        "linkopts": list(unit.linkopts),
        "asked_probes": [parse(text).place for text in unit.printf],
        "sites": [[probe.site, probe.place] for probe in placed],
        "commands": [_for_clangd(file, flags) for file in shown],
        "redirected": [_redirect(source, folder, rule_flags)] if unit.redirect else [],
    }
    (folder / "unit.json").write_text(json.dumps(described))
