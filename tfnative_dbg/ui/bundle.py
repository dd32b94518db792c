"""The tab's one JavaScript file: in the wheel, or else built from web/ into the cache."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tfnative_dbg.builder.stamp import SOURCES
from tfnative_dbg.environment import cache, settings
from tfnative_dbg.environment.toolchain import NODE
from tfnative_dbg.errors import Error, notice

NAME = "bundle.js"
WEB = SOURCES / "web"
_REMEDY = "check that npm's registry can be reached, or install a wheel that was built elsewhere"


def run_node(*command: str | Path, cwd: Path) -> str:
    path = os.pathsep.join([str(NODE.require().parent), os.environ.get("PATH", "")])
    try:
        done = subprocess.run(
            command, cwd=cwd, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
    except OSError as error:
        raise Error(
            f"cannot run {command[0]}: {error.strerror}", f"check {NODE.setting}"
        ) from error
    if done.returncode:
        raise Error(f"{Path(command[0]).name} failed:\n{done.stdout}{done.stderr}", _REMEDY)
    return done.stdout


def packages(linters: bool = False) -> Path:
    """A node_modules with the pinned libraries."""

    def install(folder: Path) -> None:
        if settings.offline():
            raise Error(f"the TensorBoard tab is not built, and {settings.OFFLINE} is set", _REMEDY)
        shutil.copy(WEB / "package.json", folder)
        flags = ("--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund")
        which = "--include=dev" if linters else "--omit=dev"
        run_node("npm", "install", which, "--no-update-notifier", *flags, cwd=folder)

    name = f"packages-{cache.digest((WEB / 'package.json').read_bytes(), linters)}"
    return (
        cache.ensure(settings.cache_dir() / "web" / name, "running npm", install) / "node_modules"
    )


@contextlib.contextmanager
def beside(modules: Path) -> Iterator[Path]:
    """A copy of web/ that finds those modules."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(WEB, folder, dirs_exist_ok=True)
        Path(folder, "node_modules").symlink_to(modules)
        yield Path(folder)


def _licences(modules: Path) -> str:
    names = json.loads((WEB / "package.json").read_bytes())["dependencies"].keys() - {"esbuild"}
    files = ((name, file) for name in sorted(names) for file in (modules / name).glob("LICENSE*"))
    return "".join(f"/*! {name}\n{file.read_text('utf-8')}*/\n" for name, file in files)


def build() -> Path:
    def fill(folder: Path) -> None:
        notice("building the TensorBoard tab")
        modules = packages()
        flags = (
            "--bundle",
            "--minify",
            "--format=esm",
            "--loader:.css=text",
            "--preserve-symlinks",
        )
        with beside(modules) as copy:
            code = run_node(modules / ".bin/esbuild", "index.tsx", *flags, cwd=copy)
        (folder / NAME).write_text(code + _licences(modules), "utf-8")

    name = cache.digest_files([*sorted(filter(Path.is_file, WEB.iterdir())), Path(__file__)])
    return cache.ensure(settings.cache_dir() / "web" / name, "building the tab", fill) / NAME


def find() -> Path:
    return packaged if (packaged := Path(__file__).with_name(NAME)).exists() else build()
