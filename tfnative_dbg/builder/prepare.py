"""Turns a unit into the compiler's arguments, and the files that they name."""

import json
from pathlib import Path

from tfnative_dbg.builder import generate
from tfnative_dbg.builder.unit import Unit
from tfnative_dbg.environment.compiler import write_arguments
from tfnative_dbg.kernels.catalog import load_catalog
from tfnative_dbg.kernels.selection import rebuildable


def _remap(edited: dict[Path, str], folder: Path) -> list[str]:
    """Has Clang read our copies under the originals' names, which the debug info then keeps."""
    arguments = []
    for index, (original, text) in enumerate(sorted(edited.items())):
        copy = folder / f"edited{index}"
        copy.write_text(text, "utf-8", "surrogateescape")
        arguments += ["-Xclang", "-remap-file", "-Xclang", f"{original};{copy}"]
    return arguments


def main(description: str, output: str, prelude: str) -> None:
    unit, folder = Unit(**json.loads(Path(description).read_bytes())), Path(output)
    registrations = rebuildable(load_catalog().resolve(unit.op), unit.dtypes)
    source = folder / f"{registrations[0].op}.cc"
    source.write_text(generate.source(registrations))
    edited = {
        path: blanked
        for path, text in generate.kernel_headers(generate.headers_of(registrations))
        if (blanked := generate.without_extern_templates(text)) != text
    }
    arguments = ["-w", "-include-pch", prelude, *_remap(edited, folder), source]
    write_arguments(folder / "compile.args", arguments)
