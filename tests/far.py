"""FAR, the pluggable test device in data/far_device. It has two devices, /FAR:0 and /FAR:1."""

import contextlib
import ctypes
import functools
import subprocess
from pathlib import Path
from types import SimpleNamespace

from tfnative_dbg.environment import cache, settings
from tfnative_dbg.environment.compiler import clang_command, standard_library_flags
from tfnative_dbg.environment.wheel import find_wheel

_SOURCES = Path(__file__).parent / "data/far_device"
_COUNTERS = ("waits", "kernels", "copies_to_host", "bytes_to_host")


class State(ctypes.Structure):
    """FarState, in far.h."""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in (*_COUNTERS, "last_output", "ignore_dependencies", "fail_copies_to_host")
    )


@functools.cache
def library():
    wheel = find_wheel()

    def build(folder):
        flags = "-std=c++17 -O1 -DNDEBUG -Wall -Werror -Wno-deprecated-declarations -shared -fPIC"
        inputs = [*sorted(_SOURCES.glob("*.cc")), *wheel.libraries, *standard_library_flags()]
        command = [
            *clang_command(),
            *flags.split(),
            "-fuse-ld=lld",
            "-isystem",
            wheel.include,
            *inputs,
        ]
        subprocess.run([*command, "-o", folder / "libfar.so"], check=True)

    key = cache.digest(wheel.identity, cache.digest_files(sorted(_SOURCES.iterdir())))
    entry = settings.cache_dir() / "tests" / f"far-{key}"
    return cache.ensure(entry, "building the test device", build) / "libfar.so"


def environment():
    """The variables with which a new process has the device once it imports TensorFlow."""
    return {"TF_PLUGGABLE_DEVICE_LIBRARY_PATH": str(library())}


def load():
    """Adds the device to this process, in which TensorFlow must not have run anything yet.

    With FAR_NO_IS_FINITE in the environment, it has no IsFinite or All kernel. FAR_MEMORY_MB
    sets the size of its memory.
    """
    from tensorflow.python.framework import load_library

    load_library.load_pluggable_device_library(str(library()))
    return state()


def state():
    return State.in_dll(ctypes.CDLL(str(library())), "far_state")


@contextlib.contextmanager
def counted():
    """Yields an object that, after the block, has how much each counter grew."""
    before, grown = State.from_buffer_copy(state()), SimpleNamespace()
    yield grown
    for name in _COUNTERS:
        setattr(grown, name, getattr(state(), name) - getattr(before, name))
