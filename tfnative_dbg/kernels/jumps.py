"""Writes jumps at the entries of stock functions, so that a redirected file's run instead."""

import ctypes
import mmap
import os
import struct
from collections.abc import Sequence

from tfnative_dbg.builder.manifest import RedirectedFile
from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error

# jmp *0(%rip), which the target's address follows. It changes no register.
_JUMP = b"\xff\x25\0\0\0\0"
_libc = ctypes.CDLL(None, use_errno=True)
_written: dict[int, bytes] = {}


def _protect(address: int, size: int, writable: bool) -> None:
    # It stays executable, since another thread may be running other code on the page.
    access = mmap.PROT_READ | mmap.PROT_EXEC | (mmap.PROT_WRITE if writable else 0)
    start = address - address % mmap.PAGESIZE
    if _libc.mprotect(ctypes.c_void_p(start), ctypes.c_size_t(address + size - start), access):
        raise Error(
            f"TensorFlow's code cannot be made writable: {os.strerror(ctypes.get_errno())}",
            "run it where that is allowed; `tfndbg bazelrc FILE` prints the flags for a full build",
        )


def write(files: Sequence[RedirectedFile], rebuilt: ctypes.CDLL) -> None:
    """Checks every entry before it changes any."""
    stock = [ctypes.CDLL(str(path)) for path in find_wheel().libraries]
    planned = {}
    for file in files:
        targets = (ctypes.c_uint64 * len(file["jumps"])).in_dll(rebuilt, file["table"])
        for jump, target in zip(file["jumps"], targets, strict=True):
            anchor = ctypes.c_char.in_dll(stock[jump["library"]], jump["anchor"])
            entry = ctypes.addressof(anchor) + jump["distance"]
            expected = _written.get(entry, bytes.fromhex(jump["code"]))
            # A debugger would later put its saved byte back, in the middle of the jump.
            if ctypes.string_at(entry, len(expected)) != expected:
                raise Error(
                    f"the stock {jump['function']} cannot be redirected: a breakpoint or another "
                    "tool has changed its first instructions",
                    "stop at a line of the rebuilt file instead, with --break FILE:LINE",
                )
            planned[entry] = _JUMP + struct.pack("<Q", target)
    for entry, code in planned.items():
        _protect(entry, len(code), writable=True)
        ctypes.memmove(entry, code, len(code))
        _protect(entry, len(code), writable=False)
        _written[entry] = code
