"""The sender's side of the memory that it shares with the job: native/hook/stepping/control.h.

The same folder is the spool, in which whole tensors wait as .npy files until they are sent.
"""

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
        ("new_graphs_from", ctypes.c_uint32),
        ("new_eager_from", ctypes.c_uint32),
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
        # For each file in the spool, the links that have sent or dropped it.
        self._taken: dict[str, set[str]] = {}

    def beat(self) -> None:
        self.shared.heartbeat_ns = time.monotonic_ns()

    def put(self, condition: StopCondition) -> int:
        """Puts a stop condition in force, and returns its serial number."""
        patterns = b"".join(each.encode(errors="replace") + b"\0" for each in condition.patterns)
        packed = _StopCondition(
            condition.stops, condition.steps, MEASURES.index(condition.measure), condition.above
        )
        packed.bound = condition.bound
        packed.new_graphs_from, packed.new_eager_from = condition.new_from
        nodes, patterns = condition.nodes[: MOST_NODES - 1], patterns[: PATTERN_BYTES - 2]
        packed.nodes[: len(nodes)], packed.patterns[: len(patterns)] = nodes, patterns
        with self._lock:
            serial: int = self.shared.serial + 1
            self.shared.conditions[serial % 2] = packed
            self.shared.wanted = 0
            self.shared.serial = serial
        return serial

    def stop(self) -> bytes | None:
        """The stop's call and tensor records, if the job is paused on the latest condition."""
        with self._lock:
            if not 0 < self.shared.stopped_serial == self.shared.serial:
                return None
            return bytes(self.shared.records)[: _CALL + self.shared.tensor_count * _TENSOR]

    def request_values(self, tensors: int) -> None:
        """Asks the paused job to spool these tensors of its stop, given as a bit mask."""
        with self._lock:
            self.shared.wanted |= tensors

    def spooled(self, link: str) -> list[Spooled]:
        """The files that this link has yet to send, oldest first."""
        with self._lock:
            names = [name for name in os.listdir(self._folder) if name.endswith(".npy")]
            new = [name for name in names if link not in self._taken.get(name, ())]
        numbered = sorted((tuple(map(int, name[:-4].split("-"))), name) for name in new)
        return [Spooled(self._folder / name, numbers[1:]) for numbers, name in numbered]

    def take(self, file: Spooled, link: str, links: int) -> None:
        """Marks the file as done for this link, and deletes it once all links are done."""
        with self._lock:
            takers = self._taken.setdefault(file.path.name, set())
            takers.add(link)
            if len(takers) == links:
                self.shared.released_bytes += max(file.path.stat().st_size, _LEAST_BYTES)
                file.path.unlink()
                del self._taken[file.path.name]
