"""Built libraries in the cache. On a hit, no Bazel is started."""

import contextlib
import shutil
import stat
from collections.abc import Sequence
from pathlib import Path

from tfnative_dbg.builder.library import HOOKS, Library, open_library
from tfnative_dbg.builder.stamp import product_digest, stamp
from tfnative_dbg.builder.unit import Target
from tfnative_dbg.catalog.registrations import catalog_folder
from tfnative_dbg.environment import cache, settings
from tfnative_dbg.environment.toolchain import BAZEL, CLANG
from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import notice


def _cached(name: str, *inputs: object) -> Path:
    key = cache.digest(stamp(), product_digest(), CLANG.own(), *inputs)
    return settings.cache_dir() / "builds" / f"{Path(name).stem}-{key}" / name


def _library_path(target: Target) -> Path:
    # Debug info holds the path of the wheel's headers.
    inputs = (target.units, target.sanitize, target.fuzzing, find_wheel().root)
    return _cached(target.file_name, *inputs)


def hooks_path() -> Path:
    return _cached(HOOKS)


def _store(built: Path, cached: Path) -> None:
    def copy(folder: Path) -> None:
        for file in built.parent.glob(f"{built.name}*"):
            shutil.copyfile(file, folder / file.name)
            (folder / file.name).chmod(file.stat().st_mode | stat.S_IWUSR)

    cache.ensure(cached.parent, "storing a build", copy)


def _missing(targets: Sequence[Target], hooks: bool) -> tuple[list[Target], bool]:
    unbuilt = [target for target in targets if not _library_path(target).exists()]
    return unbuilt, hooks and not hooks_path().exists()


def _build(targets: Sequence[Target], hooks: bool) -> None:
    if any(_missing(targets, hooks)):
        from tfnative_dbg.builder.workspace import run_bazel, workspace

        root = workspace()
        with cache.locked(root, "building"):
            unbuilt, hooks = _missing(targets, hooks)
            names = [target.name for target in unbuilt]
            places = [_library_path(target) for target in unbuilt]
            if hooks:
                names.append("the hooks module")
                places.append(hooks_path())
            if names:
                notice(f"building {', '.join(names)} for {find_wheel()}")
                outputs = run_bazel(root, unbuilt, hooks)
                for output, place in zip(outputs, places, strict=True):
                    _store(output, place)


def head_start() -> contextlib.AbstractContextManager[None]:
    """On a wheel's first use, lets Bazel start and precompile while the block lists the kernels."""
    if catalog_folder().exists() or not (CLANG.find() and BAZEL.find()):
        return contextlib.nullcontext()
    from tfnative_dbg.builder.workspace import building_runtime

    return building_runtime()


def build(targets: Sequence[Target], hooks: bool = False) -> list[Library]:
    """With `hooks`, the module at hooks_path() is built in the same run of Bazel."""
    _build(targets, hooks)
    return [open_library(_library_path(target), target.asked) for target in targets]


def build_fuzzers(targets: Sequence[Target]) -> list[Path]:
    _build(targets, hooks=False)
    return [*map(_library_path, targets)]
