"""Shell scripts that hold real paths for Bazel, which would garble their accents."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from tfnative_dbg.builder.stamp import product_digest
from tfnative_dbg.environment import settings
from tfnative_dbg.environment.toolchain import CLANG


def write_script(path: Path, lines: Sequence[str]) -> None:
    path.write_bytes(os.fsencode("\n".join(["#!/bin/sh", *lines, ""])))
    path.chmod(0o755)


def this_python(*arguments: str) -> list[str]:
    """Script lines that run this Python with its modules and settings, from any environment."""
    variables = {
        "PATH": os.environ.get("PATH", os.defpath),
        "PYTHONPATH": settings.module_path(),
        settings.CACHE: str(settings.cache_dir()),
        CLANG.setting: str(CLANG.own() or ""),
    }
    return [
        # The digest makes Bazel rerun the script's actions after an upgrade of this package.
        f"# {product_digest()}",
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
        f'exec {shlex.join([sys.executable, *arguments])} "$@"',
    ]
