"""Writes a part from Python, for a client that has no hook, as native/recorder/ does in C++."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfnative_dbg.recording import layout
from tfnative_dbg.recording.layout import Records, Type

_JOURNAL_START, _PAGE, _BLOCK_BYTES = 256, 4096, 64 << 10


def record(kind: int, **values: Any) -> Records:
    made = np.zeros(1, layout.RECORDS[kind])
    for name, value in (
        values | {"size": made.itemsize, "type": kind, "mark": layout.COMMIT_MARK}
    ).items():
        made[name] = value
    return made


def _create(path: Path, header: Records, size: int) -> int:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_CLOEXEC, 0o666)
    os.pwrite(descriptor, header.tobytes().ljust(size, b"\0"), 0)
    return descriptor


def _commit(descriptor: int, data: bytes, offset: int, after: bytes = b"") -> None:
    os.pwrite(descriptor, data[8:] + after, offset + 8)
    os.pwrite(descriptor, data[:8], offset)


class JournalWriter:
    def __init__(self, folder: Path, capacity: int) -> None:
        self._header = np.zeros(1, layout.JOURNAL_HEADER)
        self._header["magic"], self._header["data_offset"] = b"TFNDBGTB", _JOURNAL_START
        self._file = _create(folder / "table.bin", self._header, _JOURNAL_START + 8)
        self._end, self._capacity = _JOURNAL_START, capacity
        self.append(
            record(Type.CLOCK, monotonic_ns=time.monotonic_ns(), realtime_ns=time.time_ns())
        )

    def append(self, fixed: Records, fields: Mapping[str, str] | None = None) -> int | None:
        """Returns where the record is, if there was room."""
        words = (word.replace("\0", "") for pair in (fields or {}).items() for word in pair)
        rest = "".join(f"{word}\0" for word in words).encode(errors="replace")
        rest += bytes(-len(rest) % 8)
        if fields is not None:
            fixed["fields_offset"], fixed["size"] = fixed.itemsize, fixed.itemsize + len(rest)
        if self._end + fixed.itemsize + len(rest) > self._capacity:
            self._header["refused"] += 1
            self.update(0, self._header)
            return None
        _commit(self._file, fixed.tobytes(), offset := self._end, rest + bytes(8))
        self._end += fixed.itemsize + len(rest)
        return offset

    def update(self, offset: int, fixed: Records) -> None:
        os.pwrite(self._file, fixed.tobytes(), offset)

    def close(self) -> None:
        os.close(self._file)


class RingWriter:
    def __init__(self, folder: Path, capacity: int) -> None:
        count = max(capacity // _BLOCK_BYTES, 4)
        directory_end = layout.RING_HEADER.itemsize + count * layout.BLOCK_ENTRY.itemsize
        self._start = directory_end + -directory_end % _PAGE
        self._header = np.array(
            [(b"TFNDBGEV", self._start, _BLOCK_BYTES, count, 0, 0)], layout.RING_HEADER
        )
        self._file = _create(folder / "events.bin", self._header, self._start)
        self._unused, self._sequence = count, 0
        # The index and the type of each full block, oldest first.
        self._full: list[tuple[int, int]] = []
        # For each type, its block and the bytes used of it.
        self._open: dict[int, tuple[int, int]] = {}

    def _advance(self, kind: int) -> int:
        if kind in self._open:
            self._full.append((self._open[kind][0], kind))
        if self._unused:
            index, self._unused = self._sequence, self._unused - 1
        else:
            index, lost = self._full.pop(0)
            self._header["dropped"][0, lost] += _BLOCK_BYTES // layout.RECORDS[lost].itemsize
            os.pwrite(self._file, self._header.tobytes(), 0)
        self._sequence += 1
        entry = layout.RING_HEADER.itemsize + index * layout.BLOCK_ENTRY.itemsize
        os.pwrite(self._file, bytes(8), entry)
        os.pwrite(self._file, bytes(_BLOCK_BYTES), self._start + index * _BLOCK_BYTES)
        os.pwrite(
            self._file, np.array((self._sequence, kind, 0), layout.BLOCK_ENTRY).tobytes(), entry
        )
        return index

    def append(self, fixed: Records) -> None:
        kind = int(fixed["type"][0])
        index, used = self._open.get(kind, (0, _BLOCK_BYTES))
        if used + fixed.itemsize > _BLOCK_BYTES:
            index, used = self._advance(kind), 0
        _commit(self._file, fixed.tobytes(), self._start + index * _BLOCK_BYTES + used)
        self._open[kind] = index, used + fixed.itemsize

    def close(self) -> None:
        os.close(self._file)
