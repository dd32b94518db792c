"""The sender's side of native/hook/stepping/control.h, and of the spool beside it."""

import ctypes
import mmap
import os
import threading
import time
from pathlib import Path
from typing import NamedTuple

from tfnative_dbg.recording.layout import RECORDS, Type
from tfnative_dbg.stream.stop_conditions import MEASURES, MOST_NODES, PATTERN_BYTES, StopCondition

_CALL, _TENSOR = RECORDS[Type.CALL].itemsize, RECORDS[Type.TENSOR].itemsize
_STOP_TENSORS = 64
_LEAST_BYTES = 32 << 10


def _words(*names: str) -> list[tuple[str, type]]:
    return [(name, ctypes.c_uint64) for name in names]


class _StopCondition(ctypes.Structure):
    _fields_ = (
        *_words("stops", "steps", "measure", "above"),
        ("bound", ctypes.c_double),
        ("nodes", ctypes.c_uint32 * MOST_NODES),
        ("patterns", ctypes.c_uint8 * PATTERN_BYTES),
    )


class _Control(ctypes.Structure):
    _fields_ = (
        *_words("heartbeat_ns", "released_bytes", "serial", "wanted"),
        ("conditions", _StopCondition * 2),
        *_words("spooled_bytes", "dropped_values", "stopped_serial", "tensor_count"),
        ("records", ctypes.c_uint8 * (_CALL + _STOP_TENSORS * _TENSOR)),
    )


class Spooled(NamedTuple):
    path: Path
    # The call, the role and the slot.
    key: tuple[int, ...]


class Control:
    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        with (folder / "control").open("r+b") as file:
            self.shared = _Control.from_buffer(mmap.mmap(file.fileno(), ctypes.sizeof(_Control)))
        # For each file in the spool, the links that are done with it.
        self._taken: dict[str, set[str]] = {}

    def beat(self) -> None:
        self.shared.heartbeat_ns = time.monotonic_ns()

    def put(self, order: StopCondition) -> int:
        """Returns the order's serial."""
        patterns = b"".join(each.encode(errors="replace") + b"\0" for each in order.patterns)
        packed = _StopCondition(
            order.stops, order.steps, MEASURES.index(order.measure), order.above
        )
        packed.bound = order.bound
        nodes, patterns = order.nodes[: MOST_NODES - 1], patterns[: PATTERN_BYTES - 2]
        packed.nodes[: len(nodes)], packed.patterns[: len(patterns)] = nodes, patterns
        with self._lock:
            serial: int = self.shared.serial + 1
            self.shared.conditions[serial % 2] = packed
            self.shared.wanted = 0
            self.shared.serial = serial
        return serial

    def stop(self) -> bytes | None:
        """The call record and the tensor records of where the job stands for the latest order."""
        with self._lock:
            if not 0 < self.shared.stopped_serial == self.shared.serial:
                return None
            return bytes(self.shared.records)[: _CALL + self.shared.tensor_count * _TENSOR]

    def want(self, tensors: int) -> None:
        with self._lock:
            self.shared.wanted |= tensors

    def spooled(self, link: str) -> list[Spooled]:
        """What that link has yet to take, oldest first."""
        with self._lock:
            names = [name for name in os.listdir(self._folder) if name.endswith(".npy")]
            new = [name for name in names if link not in self._taken.get(name, ())]
        numbered = sorted((tuple(map(int, name[:-4].split("-"))), name) for name in new)
        return [Spooled(self._folder / name, numbers[1:]) for numbers, name in numbered]

    def take(self, file: Spooled, link: str, links: int) -> None:
        with self._lock:
            takers = self._taken.setdefault(file.path.name, set())
            takers.add(link)
            if len(takers) == links:
                self.shared.released_bytes += max(file.path.stat().st_size, _LEAST_BYTES)
                file.path.unlink()
                del self._taken[file.path.name]
