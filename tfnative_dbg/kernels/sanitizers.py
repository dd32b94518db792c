"""The sanitizers' runtimes, which the stock Python does not have."""

import ctypes
import os
import re
import subprocess
import sys
from collections.abc import Collection, Iterable
from pathlib import Path

from tfnative_dbg.builder.launcher import bazel_home
from tfnative_dbg.builder.stamp import SOURCES
from tfnative_dbg.environment import cache, compiler, tsan
from tfnative_dbg.errors import Error

# The guard is part of the watch. The others are compiled into the rebuilt kernels.
GUARD = "guard"
NAMES = ("address", "undefined", "eigen", "thread", GUARD)
LOG_NAME = "sanitizer"
_ASAN_OPTIONS = (
    # Python and TensorFlow free little at exit, and handle the failure of huge allocations.
    "detect_leaks=0:allocator_may_return_null=1:"
    # These checks need all code to be instrumented.
    "alloc_dealloc_mismatch=0:new_delete_type_mismatch=0:detect_container_overflow=0:"
    "detect_odr_violation=0:"
    # CUDA maps memory into the gap between the shadow regions, and does not start otherwise.
    "protect_shadow_gap=0"
)
_TSAN_OPTIONS = (
    "halt_on_error=1:exitcode=1:allocator_may_return_null=1:die_after_fork=0:atexit_sleep_ms=0:"
    # Frames as ASAN prints them.
    "stack_trace_format=DEFAULT:"
    # These checks need all code to be instrumented.
    "ignore_interceptors_accesses=1:detect_deadlocks=0:report_mutex_bugs=0:"
    "report_destroy_locked=0:report_thread_leaks=0:report_signal_unsafe=0:"
    # Using a file descriptor would order two kernels that only log.
    "io_sync=0:"
    # A crash is the watch's to report.
    "handle_segv=0:handle_sigbus=0:handle_sigfpe=0"
)
# TSAN drops a race whose first access has left its history, which it keeps in blocks of 256 KB for
# each shard. A call has up to four shards for each core, so this comes to 1 GB at most.
_HISTORY_BLOCKS = 1024
_SUPPRESSIONS = SOURCES / "native/swap/races/suppressions.txt"
_INTER_OP, _INTER_OP_THREADS = "TF_NUM_INTEROP_THREADS", 16
# The runtimes that must be in a process from its start. Each includes UBSAN's.
_PRELOADED = {"address": "asan", "thread": "tsan"}
_UBSAN_OPTIONS = "print_stacktrace=1:halt_on_error=1:report_error_type=1"


def _refuse_rivals(names: Iterable[str]) -> None:
    # Each of these takes over the memory of tensors.
    if len(rivals := sorted({*_PRELOADED, GUARD}.intersection(names))) > 1:
        raise Error(f"{' and '.join(rivals)} cannot be used together", "use one at a time")


def checked(names: Iterable[str]) -> tuple[str, ...]:
    words = {word.strip() for name in names for word in name.split(",")} - {""}
    if unknown := sorted(words - set(NAMES)):
        raise Error(f"{unknown[0]!r} is not a sanitizer", f"use {', '.join(NAMES)}")
    _refuse_rivals(words)
    return tuple(sorted(words))


def compiled(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in names if name != GUARD)


def _runtime(names: Collection[str]) -> Path:
    runtimes = (runtime for name, runtime in _PRELOADED.items() if name in names)
    return compiler.sanitizer_runtime(next(runtimes, "ubsan_standalone"))


def _is_preloaded(name: str) -> bool:
    return hasattr(ctypes.CDLL(None), f"__{_PRELOADED[name]}_init")


def _preloadable(runtime: Path) -> Path:
    """LD_PRELOAD has no way to quote a space or a colon."""
    if not set(str(runtime)) & set(" :"):
        return runtime
    link = bazel_home() / f"runtime-{cache.digest(runtime.parent)}"
    with cache.locked(link, "setting up a sanitizer"):
        if not link.is_symlink():
            link.symlink_to(runtime.parent)
    return link / runtime.name


def _quoted(path: object) -> str:
    quote = "'" if '"' in str(path) else '"'
    return f"{quote}{path}{quote}"


def check_start(names: Collection[str]) -> None:
    """Refuses sanitizers with which a new process could not start."""
    _refuse_rivals(names)
    if "thread" not in names:
        return
    # TSAN needs fixed ranges of addresses.
    preload = str(_preloadable(_runtime(names)))
    started = subprocess.run(
        [sys.executable, "-IS", "-c", ""],
        env=os.environ | {"LD_PRELOAD": preload, "TSAN_OPTIONS": "verbosity=1"},
        capture_output=True,
        errors="replace",
    )
    if started.returncode != 0:
        said = re.findall(r"(?:WARNING|ERROR|FATAL): (.*)", started.stderr)
        raise Error(
            f"TSAN cannot start here: {said[-1] if said else started.stderr.strip()}",
            "lift any `ulimit -v`. If addresses are too random for it, allow the personality "
            "system call in the container, or run `sudo sysctl vm.mmap_rnd_bits=28`",
        )


def _for_tsan() -> dict[str, str]:
    # A pool would pass a buffer from one call to another, out of TSAN's sight.
    variables = {"TF_CPU_ALLOCATOR_USE_BFC": "0"}
    # Two nodes are compared only if each has a thread. This pool has no effect on rounding.
    threads = max(_INTER_OP_THREADS, len(os.sched_getaffinity(0)))
    return variables | {_INTER_OP: os.environ.get(_INTER_OP, str(threads))}


def variables(names: Collection[str], recording: Path | None) -> dict[str, str]:
    """Environment variables for a new process. The user's own options come last, and so win."""
    if not names:
        return {}
    shared = f"external_symbolizer_path={_quoted(compiler.llvm_tool('llvm-symbolizer'))}"
    if recording:
        shared += f":log_path={_quoted(recording.absolute() / LOG_NAME)}"
    else:
        # A debugger stops at SIGABRT, but would not stop at a plain exit.
        shared += ":abort_on_error=1"
    ours = {"UBSAN_OPTIONS": f"{shared}:{_UBSAN_OPTIONS}"}
    if "address" in names:
        ours["ASAN_OPTIONS"] = f"{shared}:{_ASAN_OPTIONS}"
    if "thread" in names:
        history = max(_HISTORY_BLOCKS // len(os.sched_getaffinity(0)), 16)
        sized = f"history_size={history}:suppressions={_quoted(_SUPPRESSIONS)}"
        ours["TSAN_OPTIONS"] = f"{shared}:{_TSAN_OPTIONS}:{sized}"
    if _PRELOADED.keys() & names:
        ours["LD_PRELOAD"] = str(_preloadable(_runtime(names)))
    joined = {name: ":".join(filter(None, [ours[name], os.environ.get(name)])) for name in ours}
    if "thread" in names:
        joined |= _for_tsan() | {tsan.RUNTIME: ours["LD_PRELOAD"]}
    # oneDNN would carve large tensors out of a pool, in which ASAN sees no bounds.
    return joined | {"TF_ONEDNN_USE_SYSTEM_ALLOCATOR": "1"}


def load_runtime(names: Collection[str]) -> None:
    """Loads the runtime that an instrumented library needs, before that library is loaded."""
    for name in _PRELOADED.keys() & names:
        if not _is_preloaded(name):
            raise Error(
                f"{_PRELOADED[name].upper()} must be in a process from its start, and this one "
                "was started without it",
                f"tfndbg run --sanitize {name} SCRIPT",
            )
    if names:
        ctypes.CDLL(str(_runtime(names)), os.RTLD_GLOBAL)


def call_at_death(function: int) -> None:
    if register := getattr(ctypes.CDLL(None), "__sanitizer_set_death_callback", None):
        register(ctypes.c_void_p(function))
