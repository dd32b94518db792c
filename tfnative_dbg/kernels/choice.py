"""From what the user names, to built libraries."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tfnative_dbg.builder.builds import build
from tfnative_dbg.builder.library import HOOKS, Library, open_folder, open_library
from tfnative_dbg.builder.unit import Target, Unit
from tfnative_dbg.kernels.catalog import load_catalog
from tfnative_dbg.kernels.selection import rebuildable


@dataclass(frozen=True)
class Choice:
    """`kernels` are ops, or libraries and folders that Bazel has built."""

    kernels: Sequence[str]
    dtypes: Sequence[str] = ()

    def prebuilt_hooks(self) -> Path | None:
        modules = (Path(name, HOOKS) for name in self.kernels if _is_path(name))
        return next((open_library(module).path for module in modules if module.exists()), None)

    def libraries(self, hooks: bool = False) -> list[Library]:
        prebuilt: list[Library] = []
        targets: dict[str, Target] = {}
        for name in self.kernels:
            if name.endswith(".so"):
                prebuilt.append(open_library(Path(name)))
            elif _is_path(name):
                prebuilt += open_folder(Path(name))
            else:
                op = load_catalog().resolve(name)
                rebuildable(op, self.dtypes)
                targets[op] = Target(op, (Unit(op, tuple(sorted(self.dtypes))),))
        return prebuilt + build(list(targets.values()), hooks)


def _is_path(name: str) -> bool:
    return os.sep in name
