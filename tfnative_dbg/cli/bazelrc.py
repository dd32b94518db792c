"""Print the flags for a full build of TensorFlow with debug info on these files only."""

import argparse
import os
import re
import shlex
from pathlib import PurePath

from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.errors import Error
from tfnative_dbg.kernels.arguments import add_list
from tfnative_dbg.kernels.choice import names_files, names_function

_FLAGS = """\
build --per_file_copt={}
build --strip=never
# -gsplit-dwarf is fission for these files alone, where --fission=yes would give every file -g.
# A sandbox would discard the .dwo files.
build --strategy=CppCompile=local"""
_DEBUG = ["-g", "-gsplit-dwarf", "-O0", "-fno-omit-frame-pointer"]
# Without the macro, Abseil's hash tables would have two layouts in one library.
_ASAN = ["-fsanitize=address", "-DNDEBUG_SANITIZER"]
_GLOB = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]", ".": "[.]"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="FILE|OP|FUNCTION", help="a file may be a glob")
    add_list(parser, "--sanitize", "address", "also instrument these files with ASAN")


def _files(name: str) -> list[str]:
    if names_function(name):
        from tfnative_dbg.catalog import functions

        return functions.resolve(name).files
    if names_files(name):
        path = PurePath(name).as_posix()
        # Bazel matches paths within the workspace.
        return [re.sub(r"^/.*/(?=tensorflow/)|^/+", "", path)]
    if name.endswith(".h"):
        raise Error(f"{name} is a header, and flags go to what is compiled", "name a .cc file")
    catalog = load_catalog()
    ops = [running for op in catalog.lookup(name) for running in (op, *catalog.onednn_ops(op))]
    return sorted({r.file for op in ops for r in catalog.registrations(op) if r.file})


def _pattern(file: str) -> str:
    """Special bytes become ".": a comma or @ ends the pattern, and .bazelrc drops backslashes."""
    parts = re.findall(r"\*\*/?|.", os.fsencode(file).decode("latin-1"), re.DOTALL)
    plain = re.compile(r"[\w/-]", re.ASCII)
    return f"(^|/){''.join(p if plain.match(p) else _GLOB.get(p, '.') for p in parts)}$"


def main(arguments: argparse.Namespace) -> int:
    if set(arguments.sanitize) - {"address"}:
        raise Error("a full build can only be given ASAN", "--sanitize address")
    patterns = list(dict.fromkeys(_pattern(f) for name in arguments.names for f in _files(name)))
    copts = _DEBUG + _ASAN if arguments.sanitize else _DEBUG
    print(_FLAGS.format(shlex.quote(f"{','.join(patterns)}@{','.join(copts)}")))
    if arguments.sanitize:
        print("build --linkopt=-fsanitize=address")
    return 0
