"""A Bazel workspace in the cache, which calls the same rules as a checkout."""

import contextlib
import dataclasses
import json
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfnative_dbg.builder import diagnostics, launcher
from tfnative_dbg.builder.library import HOOKS
from tfnative_dbg.builder.stamp import SOURCE_FOLDERS, SOURCES, product_digest
from tfnative_dbg.builder.unit import Target
from tfnative_dbg.environment import cache
from tfnative_dbg.environment.toolchain import CLANG
from tfnative_dbg.environment.wheel import find_wheel

_ROOT_FILES = ("WORKSPACE", ".bazelrc", ".bazelversion")
_BUILD = """\
load("//bazel/private:kernels.bzl", "described_library")

described_library(
    name = "out",
    library = "{name}",
    sanitize = {sanitize},
    units = glob(["*.json"]),
)
"""
_FUZZER_BUILD = """\
load("//bazel/private:fuzzers.bzl", "described_fuzzer")

described_fuzzer(
    name = "out",
    op = "{op}",
    program = "{name}",
    sanitize = {sanitize},
    units = glob(["*.json"]),
)
"""
_QUIET = ("--noshow_progress", "--color=no", "--curses=no", "--ui_event_filters=-info")


def _update_sources(root: Path) -> None:
    """Updates the workspace in place, so Bazel keeps valid outputs like the precompiled header."""
    marker = root / "copied.txt"
    if marker.exists() and marker.read_text() == product_digest():
        return
    marker.unlink(missing_ok=True)
    for name in SOURCE_FOLDERS:
        shutil.rmtree(root / name, ignore_errors=True)
        shutil.copytree(SOURCES / name, root / name)
    for name in _ROOT_FILES:
        shutil.copyfile(SOURCES / name, root / name)
    marker.write_text(product_digest())


def workspace() -> Path:
    key = cache.digest(find_wheel(), sys.prefix, CLANG.require(), SOURCES)
    return launcher.bazel_home() / f"workspace-{key}"


def _declare(package: Path, target: Target) -> None:
    package.mkdir(parents=True, exist_ok=True)
    for stale in package.iterdir():
        stale.unlink()
    fields = {"name": target.name, "sanitize": list(target.sanitize)}
    fields |= dataclasses.asdict(target.fuzzing) if target.fuzzing else {}
    (package / "BUILD").write_text((_FUZZER_BUILD if target.fuzzing else _BUILD).format(**fields))
    for unit in target.units:
        (package / f"{unit.name}.json").write_text(json.dumps(dataclasses.asdict(unit)))


def _start_bazel(root: Path, labels: Sequence[str], output: int) -> "subprocess.Popen[bytes]":
    command, environment = launcher.bazel_command()
    return subprocess.Popen(
        [*command, "--nohome_rc", "--nosystem_rc", "build", *_QUIET, *labels],
        cwd=root,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.STDOUT,
    )


@contextlib.contextmanager
def building_runtime() -> Iterator[None]:
    """Builds what all kernels share while the block runs. A failure shows in the next build."""
    root = workspace()
    with cache.locked(root, "building"):
        _update_sources(root)
        with _start_bazel(root, ["//bazel/private:runtime"], subprocess.DEVNULL) as bazel:
            try:
                yield
            except BaseException:
                bazel.terminate()
                raise


def run_bazel(root: Path, targets: Sequence[Target], hooks: bool) -> list[Path]:
    """Returns each target's library, and then the hooks module. The caller holds the lock."""
    _update_sources(root)
    labels, outputs = [], []
    for target in targets:
        _declare(root / "kernels" / target.name, target)
        labels.append(f"//kernels/{target.name}:out")
        outputs.append(root / f"bazel-bin/kernels/{target.name}/out/{target.file_name}")
    if hooks:
        labels.append("//bazel/private:_hooks")
        outputs.append(root / "bazel-bin/bazel/private" / HOOKS)

    with _start_bazel(root, labels, subprocess.PIPE) as bazel:
        try:
            printed = bazel.communicate()[0].decode(errors="replace")
        except BaseException:
            bazel.kill()
            raise
    if bazel.returncode != 0:
        raise diagnostics.build_error(printed, targets, root / "build.log")
    return outputs
