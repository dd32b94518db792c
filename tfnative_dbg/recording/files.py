"""Reads a process's journal and ring, even while they are being written or are truncated."""

import os
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tfnative_dbg.recording import layout
from tfnative_dbg.recording.layout import Records

JOURNAL, RING = "table.bin", "events.bin"
_COMMIT = struct.Struct("<IHH")
_MARK = struct.pack("<H", layout.COMMIT_MARK)
_BATCH_BLOCKS = 64
_Found = TypeVar("_Found")


def _read(path: Path, offset: int, size: int | None = None) -> bytes:
    try:
        with path.open("rb", buffering=0) as file:
            available = os.fstat(file.fileno()).st_size - offset
            if available <= 0:
                return b""
            return os.pread(file.fileno(), min(available, size or available), offset)
    except OSError:
        return b""


def _header(path: Path, dtype: np.dtype[Any], magic: bytes) -> Any:
    data = _read(path, 0, dtype.itemsize)
    whole = len(data) == dtype.itemsize and data.startswith(magic)
    return np.frombuffer(data, dtype)[0] if whole else None


def _extent(data: bytes, offset: int = 0) -> Iterator[tuple[int, int, int]]:
    """The type, offset and size of each record, up to the first incomplete one."""
    while offset + _COMMIT.size <= len(data):
        size, kind, mark = _COMMIT.unpack_from(data, offset)
        known = layout.RECORDS.get(kind)
        least = _COMMIT.size if known is None else known.itemsize
        if mark != layout.COMMIT_MARK or not least <= size <= len(data) - offset:
            return
        yield kind, offset, size
        offset += size


def _next_record(data: bytes) -> int | None:
    """The offset of the first whole record of a known type, wherever it lies."""
    mark = 0
    while (mark := data.find(_MARK, mark + 1)) >= 0:
        offset = mark + len(_MARK) - _COMMIT.size
        if offset % _COMMIT.size == 0:
            kind, _, size = next(_extent(data, offset), (0, 0, 0))
            if kind in layout.RECORDS and size % _COMMIT.size == 0:
                return offset
    return None


def _with_fields(data: bytes) -> Iterator[tuple[int, Any, dict[str, str]]]:
    for kind, offset, size in _extent(data):
        if (dtype := layout.RECORDS.get(kind)) is None:
            continue
        record, fields = np.frombuffer(data, dtype, 1, offset)[0], {}
        if "fields_offset" in (dtype.names or ()):
            text = data[offset + int(record["fields_offset"]) : offset + size]
            words = text.decode(errors="backslashreplace").split("\0")
            fields = dict(zip(words[::2], words[1::2], strict=False))
        yield kind, record, fields


class JournalFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.header = _header(path, layout.JOURNAL_HEADER, b"TFNDBGTB")
        self._offset = 0 if self.header is None else int(self.header["data_offset"])
        self.torn = self.header is None
        self._has_gap = False
        self._changing: dict[int, list[int]] = defaultdict(list)

    def count(self, name: str) -> int:
        """One of the header's counters."""
        return 0 if self.header is None else int(self.header[name])

    def reread(self, kind: int) -> bytes:
        """The current bytes of the records already read, for a type that is updated in place."""
        size = layout.RECORDS[kind].itemsize
        records = (_read(self._path, offset, size) for offset in self._changing[kind])
        return b"".join(record for record in records if len(record) == size)

    def skip_damage(self) -> bool:
        """Moves on to the next whole record, if there is one. Only for a file that is finished."""
        if self.header is None or (gap := _next_record(_read(self._path, self._offset))) is None:
            return False
        self._offset += gap
        self._has_gap |= gap > 0
        return True

    def new_records(self) -> Iterator[tuple[int, Any, dict[str, str]]]:
        """Each record of a known type that has not been read yet, with its fields."""
        if self.header is None:
            return
        end = sum(size for *_, size in _extent(_read(self._path, self._offset)))
        # Read twice: the first read may have copied a record's body before it was committed.
        data = _read(self._path, self._offset)
        # An intact file ends in preallocated zeros, unless it is full.
        self.torn = len(data) < end + _COMMIT.size and not self.header["refused"]
        self.torn |= self._has_gap or any(data[end : end + _COMMIT.size])
        for kind, offset, _ in _extent(data[:end]):
            if kind in layout.CHANGING:
                self._changing[kind].append(self._offset + offset)
        self._offset += end
        yield from _with_fields(data[:end])


def _whole_records(block: bytes, kind: int) -> Records:
    dtype = layout.RECORDS[kind]
    size = next((size for found, _, size in _extent(block) if found == kind), None)
    if size is None:
        return np.empty(0, dtype)
    # A later release may have appended fields, so the stride is the stored size.
    records = np.ndarray(len(block) // size, dtype, block, strides=(size,))
    whole = (records["mark"] == layout.COMMIT_MARK) & (records["size"] == size)
    return records if whole.all() else records[: whole.argmin()]


def committed_bytes(rest: bytes, kind: int) -> tuple[int, bool]:
    """For a block's tail: how many bytes are committed records, and whether the block is full."""
    if "fields_offset" in (layout.RECORDS[kind].names or ()):
        return sum(size for *_, size in _extent(rest)), False
    size = layout.RECORDS[kind].itemsize
    used = len(_whole_records(rest, kind)) * size
    return used, used + size > len(rest)


def _joined(pieces: list[Records], kind: int) -> Records:
    dtype = layout.RECORDS[kind]
    # NumPy copies records field by field, and plain bytes many times as fast.
    plain = [piece.view(f"V{dtype.itemsize}") for piece in (np.empty(0, dtype), *pieces)]
    return np.concatenate(plain).view(dtype)


def _is_possible(header: Any) -> bool:
    directory = int(header["block_count"]) * layout.BLOCK_ENTRY.itemsize
    has_room = layout.RING_HEADER.itemsize + directory <= int(header["data_offset"])
    return has_room and int(header["block_bytes"]) > 0


class RingFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.header = _header(path, layout.RING_HEADER, b"TFNDBGEV")
        if self.header is not None and not _is_possible(self.header):
            self.header = None
        # By type and by a block's sequence number: how much was read, or None once it was full.
        self._read: dict[int, dict[int, int | None]] = defaultdict(dict)

    def _directory(self) -> Records:
        size = int(self.header["block_count"]) * layout.BLOCK_ENTRY.itemsize
        data = _read(self._path, layout.RING_HEADER.itemsize, size)
        return np.frombuffer(data, layout.BLOCK_ENTRY, len(data) // layout.BLOCK_ENTRY.itemsize)

    def _block(self, index: int, start: int = 0, most: int = 1 << 30) -> bytes:
        size = int(self.header["block_bytes"])
        offset = int(self.header["data_offset"]) + index * size + start
        return _read(self._path, offset, min(size - start, most)) if start < size else b""

    def is_cut(self) -> bool:
        if self.header is None:
            return True
        directory = self._directory()
        used = np.flatnonzero(directory["sequence"])
        if len(directory) < self.header["block_count"]:
            return True
        return bool(len(used) and len(self._block(int(used[-1]))) < self.header["block_bytes"])

    def _blocks_of(self, kind: int) -> list[tuple[int, int]]:
        """The sequence number and the index of each, oldest first."""
        if self.header is None:
            return []
        directory = self._directory()
        indices = np.flatnonzero((directory["type"] == kind) & (directory["sequence"] > 0))
        return sorted(zip(directory["sequence"][indices].tolist(), indices.tolist(), strict=True))

    def _intact(self, found: dict[int, _Found], kind: int) -> list[_Found]:
        """Leaves out blocks that were reused during the read. The writer counts them as dropped."""
        intact = dict(self._blocks_of(kind)) if found else {}
        return [records for sequence, records in found.items() if sequence in intact]

    def _unread_blocks(self, kind: int) -> Iterator[tuple[int, int, int]]:
        blocks, read = self._blocks_of(kind), self._read[kind]
        self._read[kind] = {sequence: read.get(sequence, 0) for sequence, _ in blocks}
        for sequence, index in blocks:
            if (start := self._read[kind][sequence]) is not None:
                yield sequence, index, start

    def _records_in(self, index: int, kind: int) -> Records:
        records = _whole_records(self._block(index), kind)
        # Read twice, for the reason given in JournalFile.new_records.
        return _whole_records(self._block(index), kind)[: len(records)]

    def new_records(self, kind: int) -> Records:
        """The records of a type that have not been read yet, oldest first."""
        found = {}
        for sequence, index, start in self._unread_blocks(kind):
            records = self._records_in(index, kind)
            found[sequence] = records[start:]
            room = self.header["block_bytes"] // records["size"][0] if len(records) else 1
            self._read[kind][sequence] = None if len(records) == room else len(records)
        records = _joined(self._intact(found, kind), kind)
        return records[np.argsort(records["time_ns"], kind="stable")]

    def batches(self, kind: int) -> Iterator[Records]:
        """All the records of a type, a few megabytes at a time, and only roughly in order."""
        blocks = self._blocks_of(kind)
        for start in range(0, len(blocks), _BATCH_BLOCKS):
            some = blocks[start : start + _BATCH_BLOCKS]
            found = [(sequence, index, self._records_in(index, kind)) for sequence, index in some]
            yield _joined([each for *block, each in found if self._is_unchanged(*block)], kind)

    def _is_unchanged(self, sequence: int, index: int) -> bool:
        offset = layout.RING_HEADER.itemsize + index * layout.BLOCK_ENTRY.itemsize
        return int.from_bytes(_read(self._path, offset, 8), "little") == sequence

    def select(self, kind: int, wanted: Callable[[Records], Any]) -> Records:
        """The records for which `wanted` gives true, oldest first."""
        records = _joined([batch[wanted(batch)] for batch in self.batches(kind)], kind)
        return records[np.argsort(records["time_ns"], kind="stable")]

    def new_records_with_fields(
        self, kind: int, newest: int = 0
    ) -> list[tuple[Any, dict[str, str]]]:
        """As new_records, for a variable-size type. `newest` limits it to that many blocks."""
        found = {}
        for sequence, index, start in list(self._unread_blocks(kind))[-newest:]:
            if not any(self._block(index, start, _COMMIT.size)):
                continue
            end = sum(size for *_, size in _extent(self._block(index, start)))
            stored = _with_fields(self._block(index, start)[:end])
            found[sequence] = [(record, fields) for each, record, fields in stored if each == kind]
            self._read[kind][sequence] = start + end
        pairs = [pair for block in self._intact(found, kind) for pair in block]
        return sorted(pairs, key=lambda pair: int(pair[0]["time_ns"]))

    def dropped(self, kind: int) -> int:
        return 0 if self.header is None else int(self.header["dropped"][kind])
