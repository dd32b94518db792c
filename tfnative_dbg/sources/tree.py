"""A tree of TensorFlow's source: its release, an op's files, and their neighbours."""

import fnmatch
import functools
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error, notice
from tfnative_dbg.sources.includes import KERNELS, included_names

# Which of these has the version depends on the release.
VERSION_FILES = ("tensorflow/tf_version.bzl", "tensorflow/tensorflow.bzl")
_VERSION = re.compile(rb'^(?:TF_)?VERSION = "(\d+\.\d+\.\d+)', re.MULTILINE)
_NOT_FOR_CPU = re.compile(r"(_test|_benchmark|_testutil|\.cu)\.cc$|gpu|sycl")
_HOLDS_FUNCTORS = r"(?:functor|impl|inst|lib|common)"


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.kernels = root / KERNELS

    @functools.cached_property
    def version(self) -> str | None:
        files = (self.root / name for name in VERSION_FILES)
        found = (_VERSION.search(file.read_bytes()) for file in files if file.exists())
        return next((match[1].decode() for match in found if match), None)

    @property
    def is_other_release(self) -> bool:
        return self.version not in (None, re.split(r"[^\d.]", find_wheel().version)[0].strip("."))

    def warn_of_other_release(self) -> None:
        if self.is_other_release:
            notice(
                f"warning: {self.root} is TensorFlow {self.version}, but the wheel is "
                f"{find_wheel().version}. Its kernels may not compile, or may act otherwise."
            )

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        files = defaultdict(list)
        for folder, _, names in os.walk(self.kernels):
            for name in names:
                files[name].append(Path(folder, name))
        return files

    def file_of(self, op: str, name: str) -> Path | None:
        """Finds a file by its base name, which is all the wheel has. A few names occur twice."""
        found = sorted(self._by_name.get(name) or (self.root / "tensorflow").rglob(name))
        if len(found) > 1:
            found.sort(
                key=lambda file: op.removesuffix("Dataset").encode() not in file.read_bytes()
            )
        return found[0] if found else None

    def matching(self, pattern: str) -> list[Path]:
        if Path(pattern).is_absolute():
            return []
        found = list(self.root.glob(pattern)) or self.kernels.rglob(pattern)
        return sorted(f for f in found if f.name == Path(pattern).name or is_for_cpu(f))

    def neighbours(self, file: Path) -> list[Path]:
        """Files that register no kernel, but hold code that this one's kernels call."""
        stem = re.escape(re.sub(r"_ops?$", "", file.stem))
        own = re.compile(rf"{stem}(?:_ops?)?(?:_cpu)?_{_HOLDS_FUNCTORS}(?:_\w+)?\.cc")
        found = [other for other in file.parent.iterdir() if own.fullmatch(other.name)]
        for name in included_names(file.read_bytes()):
            header = self.root / name
            if name.startswith(KERNELS) and re.search(_HOLDS_FUNCTORS, header.stem):
                found += [header.with_name(f"{header.stem}{end}.cc") for end in ("", "_cpu")]
        registering = set(load_catalog().source_files.values())
        return sorted(
            {f for f in found if f.name not in registering and is_for_cpu(f) and f.is_file()}
        )


def is_for_cpu(file: Path) -> bool:
    return not _NOT_FOR_CPU.search(file.name)


def may_hold(pattern: str) -> bool:
    """Whether the wheel was built from a file of this base name. It knows no folders."""
    from tfnative_dbg.environment.functions import Functions

    names = (name for library in find_wheel().libraries for name in Functions(library).files())
    return not os.path.isabs(pattern) and bool(fnmatch.filter(names, os.path.basename(pattern)))


def around(paths: Sequence[Path]) -> Tree | None:
    """The TensorFlow source tree that contains one of these files as a kernel, if there is one."""
    for path in paths:
        for root in path.parents:
            if path.is_relative_to(root / KERNELS) and (
                path.name in load_catalog().source_files.values()
                or any((root / name).exists() for name in VERSION_FILES)
            ):
                return Tree(root)
    return None


def in_folder(folder: Path) -> Tree:
    folder = folder.expanduser().resolve()
    for root in (folder, *folder.parents[:3]):
        if (root / KERNELS).is_dir() and (
            folder == root or (root / KERNELS).is_relative_to(folder)
        ):
            return Tree(root)
    problem = f"has no {KERNELS}" if folder.is_dir() else "is not a folder"
    raise Error(
        f"{folder} {problem}",
        "give --source the top of TensorFlow's source, a git URL, or the word upstream",
    )
