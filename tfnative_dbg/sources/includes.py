"""Follows a unit's #includes, to find the files that a user may edit or put probes in."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error

KERNELS = "tensorflow/core/kernels"
SUFFIXES = (".cc", ".cpp", ".cxx")
_INCLUDE = re.compile(rb'^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.M)


def included_names(text: bytes) -> list[str]:
    """Every #include, whatever #if it is under."""
    return [name.decode(errors="surrogateescape") for name in _INCLUDE.findall(text)]


def _candidates(
    name: str, beside: Path, folders: Sequence[Path], tree: Path | None, prefer_tree: bool
) -> Iterator[Path]:
    yield from (folder / name for folder in (beside, *folders))
    in_wheel = find_wheel().include / name
    if name.startswith(f"{KERNELS}/"):
        if tree and prefer_tree:
            yield tree / name
        yield in_wheel
    if tree and not in_wheel.exists():
        yield tree / name


def closure(
    starts: Iterable[Path],
    folders: Sequence[Path] = (),
    tree: Path | None = None,
    prefer_tree: bool = False,
) -> dict[Path, bytes]:
    """The files and all that they include. Of the wheel's headers, only kernels' are followed."""
    waiting, files = list(starts), {}
    while waiting:
        if (path := waiting.pop().resolve()) in files:
            continue
        try:
            files[path] = path.read_bytes()
        except OSError as error:
            raise Error(f"cannot read {path}: {error.strerror}", "correct the path") from error
        for name in included_names(files[path]):
            candidates = _candidates(name, path.parent, folders, tree, prefer_tree)
            if found := next((file for file in candidates if file.is_file()), None):
                waiting.append(found)
    return files
