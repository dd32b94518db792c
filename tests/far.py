"""FAR, the pluggable test device in data/far_device. It has two devices, /FAR:0 and /FAR:1."""

import contextlib
import ctypes
import functools
from pathlib import Path
from types import SimpleNamespace

import libraries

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
    return libraries.built("libfar.so", sorted(_SOURCES.iterdir()))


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
