"""A built library, and the manifest beside it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tfnative_dbg.builder.manifest import Manifest, RedirectedFile
from tfnative_dbg.builder.stamp import stamp
from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error, notice

HOOKS = "_hooks.so"


@dataclass(frozen=True)
class Library:
    path: Path
    # Functors whose code is not in the library, so that it calls the wheel's.
    optimised: tuple[str, ...]
    sanitize: tuple[str, ...]
    sources: tuple[str, ...]
    # FILE:LINE of each probe that is in its code.
    probes: tuple[str, ...]
    # The ops that the user named. Empty for all.
    asked: tuple[str, ...] = field(compare=False)
    # The command-line flags that would build it again.
    flags: Sequence[str] = field(default=(), compare=False)
    redirected: Sequence[RedirectedFile] = field(default=(), compare=False)

    def tell_of_optimised_parts(self) -> None:
        for file in self.redirected:
            if lines := file["left_stock"]:
                notice("\n  ".join([f"not redirected in {Path(file['source']).name}:", *lines]))
        if self.optimised and not self.redirected:
            notice(
                f"{self.path.stem}: {', '.join(self.optimised)} stays optimised, since its code "
                "is in a file that was not rebuilt"
            )


def read_manifest(path: Path) -> Manifest:
    try:
        manifest: Manifest = json.loads(path.with_name(f"{path.name}.json").read_bytes())
    except FileNotFoundError:
        problem, remedy = "does not exist", "name an op, or what `bazel build` has made"
        if path.exists():
            problem = f"has no {path.name}.json beside it"
            remedy += "; to check any other op library as it is, add --sanitize guard"
        raise Error(f"{path} {problem}", remedy) from None
    return manifest


def open_library(path: Path, asked: Sequence[str] = ()) -> Library:
    """Checks the manifest first: loading a library into another wheel would crash."""
    manifest = read_manifest(path)
    if manifest["stamp"] != stamp():
        raise Error(
            f"{path} was built for another Python or TensorFlow than this {find_wheel()}",
            "build it again, with TFNDBG_PYTHON set to this Python",
        )
    return Library(
        path.absolute(),
        optimised=tuple(manifest["optimised"]),
        sanitize=tuple(manifest["sanitize"]),
        sources=tuple(manifest["sources"]),
        probes=tuple(manifest["probes"]),
        asked=tuple(asked),
        redirected=manifest.get("redirected", []),
    )


def open_folder(folder: Path) -> list[Library]:
    """The kernels of a `debug_kernels` target."""
    if not (folder / "kernels.json").exists():
        raise Error(
            f"{folder} is not the output of a debug_kernels target",
            "bazel build //:dbg_kernels, then use bazel-bin/dbg_kernels",
        )
    names = json.loads((folder / "kernels.json").read_bytes())
    return [open_library(folder / name) for name in names]


def check_probes(manifests: Sequence[Manifest]) -> None:
    """A probe that was compiled away would otherwise look like a line that never runs."""
    compiled = {place for manifest in manifests for place in manifest["probes"]}
    for place in (place for manifest in manifests for place in manifest["asked_probes"]):
        if place not in compiled:
            raise Error(
                f"the probe at {place} is in no code that was built: the file is not used, an #if "
                "leaves the line out, no chosen op and dtype uses its function, or that function "
                "cannot be redirected",
                "move the probe, or choose other kernels or dtypes",
            )
