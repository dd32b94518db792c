"""The kernels whose floating-point flags can stand in for a scan, on this wheel and CPU."""

import contextlib
import functools
import itertools
import json
import subprocess
import sys
from pathlib import Path

from tfnative_dbg.builder.stamp import product_digest, stamp
from tfnative_dbg.environment import cache, settings
from tfnative_dbg.errors import Error


@functools.cache
def _key() -> str:
    with open("/proc/cpuinfo", "rb") as lines:
        first = itertools.takewhile(bytes.strip, lines)
        cpu = [line for line in first if line.startswith((b"model name", b"flags"))]
    trials = cache.digest_files([Path(__file__).with_name("flag_trials.py")])
    return cache.digest(stamp(), product_digest(), cpu, trials)


def _file() -> Path:
    return settings.cache_dir() / "flag-trials" / _key() / "kernels.json"


def find(module: Path) -> None:
    """Runs the trials, once. Without their result, as in a read-only cache, all is scanned."""

    def try_them(folder: Path) -> None:
        command = [sys.executable, "-m", "tfnative_dbg.watch.flag_trials"]
        command += [str(module), _file().name]
        variables = {"CUDA_VISIBLE_DEVICES": "", "TF_ENABLE_ONEDNN_OPTS": "0"}
        subprocess.run(
            command, env=settings.helper_environment() | variables, cwd=folder, capture_output=True
        )

    with contextlib.suppress(Error, OSError):
        cache.ensure(_file().parent, "trying the processor's flags", try_them)


def known() -> frozenset[str]:
    try:
        return frozenset(json.loads(_file().read_bytes()))
    except (OSError, ValueError):
        return frozenset()
