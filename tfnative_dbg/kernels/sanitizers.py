"""The sanitizers' runtimes, which the stock Python does not have."""

import ctypes
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from tfnative_dbg.builder.launcher import bazel_home
from tfnative_dbg.environment import cache, compiler
from tfnative_dbg.errors import Error

NAMES = ("address", "undefined", "eigen")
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
_UBSAN_OPTIONS = "print_stacktrace=1:halt_on_error=1:report_error_type=1"


def checked(names: Iterable[str]) -> tuple[str, ...]:
    words = {word.strip() for name in names for word in name.split(",")} - {""}
    if unknown := sorted(words - set(NAMES)):
        raise Error(f"{unknown[0]!r} is not a sanitizer", f"use {', '.join(NAMES)}")
    return tuple(sorted(words))


def _runtime(names: Collection[str]) -> Path:
    # ASAN's runtime includes UBSAN's.
    return compiler.sanitizer_runtime("asan" if "address" in names else "ubsan_standalone")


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
        ours["LD_PRELOAD"] = str(_preloadable(_runtime(names)))
    joined = {name: ":".join(filter(None, [ours[name], os.environ.get(name)])) for name in ours}
    # oneDNN would carve large tensors out of a pool, in which ASAN sees no bounds.
    return joined | {"TF_ONEDNN_USE_SYSTEM_ALLOCATOR": "1"}


def load_runtime(names: Collection[str]) -> None:
    """Loads the runtime that an instrumented library needs, before that library is loaded."""
    if "address" in names and not hasattr(ctypes.CDLL(None), "__asan_init"):
        raise Error(
            "ASAN must be in a process from its start, and this one was started without it",
            "tfndbg run --sanitize address SCRIPT",
        )
    if names:
        ctypes.CDLL(str(_runtime(names)), os.RTLD_GLOBAL)


def call_at_death(function: int) -> None:
    if register := getattr(ctypes.CDLL(None), "__sanitizer_set_death_callback", None):
        register(ctypes.c_void_p(function))
