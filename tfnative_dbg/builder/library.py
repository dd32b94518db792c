"""A built library, and the manifest that lies beside it."""

import json
from dataclasses import dataclass
from pathlib import Path

from tfnative_dbg.builder.stamp import stamp
from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error, notice

HOOKS = "_hooks.so"


@dataclass(frozen=True)
class Library:
    path: Path
    # Functors whose code is not in the library, so that it calls the wheel's.
    optimised: tuple[str, ...]

    def tell_of_optimised_parts(self) -> None:
        if self.optimised:
            notice(
                f"{self.path.stem}: the headers only declare {', '.join(self.optimised)}, "
                "so that part is the wheel's optimised code"
            )


def open_library(path: Path) -> Library:
    """Checks the manifest first: loading a library into another wheel would crash."""
    try:
        manifest = json.loads(path.with_name(f"{path.name}.json").read_bytes())
    except FileNotFoundError:
        problem = f"has no {path.name}.json beside it" if path.exists() else "does not exist"
        raise Error(f"{path} {problem}", "name an op, or what `bazel build` has made") from None
    if manifest["stamp"] != stamp():
        raise Error(
            f"{path} was built for another Python or TensorFlow than this {find_wheel()}",
            "build it again, with TFNDBG_PYTHON set to this Python",
        )
    return Library(path.absolute(), tuple(manifest["optimised"]))


def open_folder(folder: Path) -> list[Library]:
    """The kernels of a `debug_kernels` target."""
    if not (folder / "kernels.json").exists():
        raise Error(
            f"{folder} is not the output of a debug_kernels target",
            "bazel build //:dbg_kernels, then use bazel-bin/dbg_kernels",
        )
    names = json.loads((folder / "kernels.json").read_bytes())
    return [open_library(folder / name) for name in names]
