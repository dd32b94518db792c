"""Which of TensorFlow's files are redirected, and finding them by name or by a function's."""

import re
from pathlib import Path

from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error, NeedsSource
from tfnative_dbg.sources.tree import VERSION_FILES, Tree, is_for_cpu

_FOLDERS = ("tensorflow", "third_party")
_REGISTERS_KERNEL = re.compile(rb"^\s*REGISTER_(?:SYSTEM_)?KERNEL_BUILDER\(", re.MULTILINE)


def tree_of(file: Path, given: Tree | None = None) -> Tree | None:
    """The tree of TensorFlow's source that has this file."""
    for root in file.parents:
        if any(file.is_relative_to(root / folder) for folder in _FOLDERS) and (
            (given and given.root == root) or any((root / name).exists() for name in VERSION_FILES)
        ):
            return Tree(root)
    return None


def has_stock_kernels(file: Path) -> bool:
    """Base names repeat: ops/ and kernels/ both have a functional_ops.cc."""
    return file.name in load_catalog().source_files.values() and (
        "kernels" in file.parts[-4:] or bool(_REGISTERS_KERNEL.search(file.read_bytes()))
    )


def is_redirected(file: Path) -> bool:
    """Whether a file of a tree is in the wheel, and has no kernels to swap."""
    if has_stock_kernels(file) or _REGISTERS_KERNEL.search(file.read_bytes()):
        return False
    from tfnative_dbg.catalog import stock

    return bool(stock.everywhere(file.name))


def _anywhere(tree: Tree, pattern: str) -> list[Path]:
    found = (file for folder in _FOLDERS for file in (tree.root / folder).rglob(pattern))
    return sorted(file for file in found if file.name == Path(pattern).name or is_for_cpu(file))


def _only(tree: Tree, name: str, files: list[Path]) -> list[Path]:
    if len(files) > 1:
        paths = [str(file.relative_to(tree.root)) for file in files]
        paths.sort(key=lambda path: not path.startswith("tensorflow/core/"))
        raise Error(f"{name} could be {' or '.join(paths)}", f"name one, as in --debug {paths[0]}")
    return files


def matching(tree: Tree, pattern: str) -> list[Path]:
    """The files, in any folder, whose paths end like the pattern."""
    if Path(pattern).is_absolute():
        return []
    found = _anywhere(tree, pattern)
    return found if re.search(r"[*?[]", pattern) else _only(tree, pattern, found)


def file_of_function(tree: Tree | None, name: str) -> Path:
    from tfnative_dbg.catalog import functions

    function = functions.resolve(name)
    if not tree:
        raise NeedsSource(
            f"{function.name} needs {function.files[0]} from the source of TensorFlow "
            f"{find_wheel().version}"
        )
    # A definition starts in the first column, or is inside a class that the file itself defines.
    *_, scope, last = ["", *map(re.escape, function.name.split("::"))]
    spellings = (
        rf"^(?:\w.*)?\b{scope}(?:<.*>)?::\s*{last}\(",
        rf"^(?:\w.*[ *&])?{last}\(",
        rf"(?s)\b(?:class|struct) {scope}\b.*\W{last}\(",
    )
    files = {file: file.read_bytes() for each in function.files for file in _anywhere(tree, each)}
    for spelling in spellings:
        if found := [f for f, text in files.items() if re.search(spelling.encode(), text, re.M)]:
            return _only(tree, name, found)[0]
    raise Error(
        f"no {' or '.join(function.files)} in {tree.root} defines {function.name}",
        "give --debug the file that defines it. If that is a header, `tfndbg bazelrc FILE.cc` "
        "prints the flags for a full build",
    )
