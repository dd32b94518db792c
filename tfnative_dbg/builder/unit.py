"""What is to be built."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tfnative_dbg.builder import generate
from tfnative_dbg.catalog.registrations import Registration, load_catalog
from tfnative_dbg.catalog.selection import rebuildable
from tfnative_dbg.environment.cache import digest
from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.sources.includes import closure
from tfnative_dbg.sources.tree import Tree


@dataclass(frozen=True)
class Unit:
    """One run of the compiler, on an op's headers or on a source file. Bazel gets it as JSON."""

    op: str = ""
    source: str = ""
    # The root of TensorFlow's source, if `source` is one of its files.
    tree: str = ""
    dtypes: Sequence[str] = ()
    printf: Sequence[str] = ()
    includes: Sequence[str] = ()
    copts: Sequence[str] = ()
    linkopts: Sequence[str] = ()
    # A digest of the input files that Bazel does not track.
    contents: str = ""
    # Whether its functions replace the stock ones. None leaves that to be found out from `source`.
    redirect: bool | None = None

    @property
    def name(self) -> str:
        return self.op or f"{plain_name(Path(self.source).stem)}-{digest(self.source)[:6]}"

    @property
    def prefers_tree(self) -> bool:
        """Whether kernel headers come from the tree. In the same release, only edits differ."""
        return bool(self.tree) and not Tree(Path(self.tree)).is_other_release

    def registrations(self) -> list[Registration]:
        return rebuildable(load_catalog().resolve(self.op), self.dtypes)

    def files(self) -> dict[Path, bytes]:
        if self.op:
            return closure(
                find_wheel().include / h for h in generate.headers_of(self.registrations())
            )
        in_copts = (flag[2:] for flag in self.copts if flag.startswith("-I"))
        folders = [Path(folder) for folder in (*self.includes, *in_copts)]
        tree = Path(self.tree) if self.tree else None
        return closure([Path(self.source)], folders, tree, self.prefers_tree)


@dataclass(frozen=True)
class Fuzzing:
    # Set for OSS-Fuzz, where the units' own flags bring the sanitizer and the engine. Otherwise
    # the driver names the op, so that one build serves all the ops of a file.
    op: str = ""


@dataclass(frozen=True)
class Target:
    """One library, or one fuzzer."""

    name: str
    units: tuple[Unit, ...]
    sanitize: tuple[str, ...] = ()
    # The ops that the user named, since the sources may hold others too.
    asked: tuple[str, ...] = ()
    fuzzing: Fuzzing | None = None

    @property
    def file_name(self) -> str:
        return self.name if self.fuzzing else f"{self.name}.so"


def plain_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", text)[:60]
