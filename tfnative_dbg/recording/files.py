"""Reads a part's two files, also while they are being written or where they are cut short."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tfnative_dbg.recording import layout
from tfnative_dbg.recording.layout import Records

_COMMIT = struct.Struct("<IHH")


def _read(path: Path, offset: int, size: int | None = None) -> bytes:
    try:
        with path.open("rb", buffering=0) as file:
            available = os.fstat(file.fileno()).st_size - offset
            if available <= 0:
                return b""
            return os.pread(file.fileno(), min(available, size or available), offset)
    except FileNotFoundError:
        return b""


def _header(path: Path, dtype: np.dtype[Any], magic: bytes) -> Any:
    data = _read(path, 0, dtype.itemsize)
    whole = len(data) == dtype.itemsize and data.startswith(magic)
    return np.frombuffer(data, dtype)[0] if whole else None


def _extent(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The type, offset and size of each record, up to the first that is not whole."""
    offset = 0
    while offset + _COMMIT.size <= len(data):
        size, kind, mark = _COMMIT.unpack_from(data, offset)
        known = layout.RECORDS.get(kind)
        least = _COMMIT.size if known is None else known.itemsize
        if mark != layout.COMMIT_MARK or not least <= size <= len(data) - offset:
            return
        yield kind, offset, size
        offset += size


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


class TableFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.header = _header(path, layout.TABLE_HEADER, b"TFNDBGTB")
        self._offset = 0 if self.header is None else int(self.header["data_offset"])
        self.torn = self.header is None

    def new_records(self) -> Iterator[tuple[int, Any, dict[str, str]]]:
        """Each record of a known type that has not been read yet, with its fields."""
        if self.header is None:
            return
        end = sum(size for *_, size in _extent(_read(self._path, self._offset)))
        # Read again: a copy may take a record's body before the commit word that vouches for it.
        data = _read(self._path, self._offset)
        # A whole file ends on reserved zeros, or is full.
        self.torn = len(data) < end + _COMMIT.size and not self.header["refused"]
        self.torn |= any(data[end : end + _COMMIT.size])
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


class RingFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.header = _header(path, layout.RING_HEADER, b"TFNDBGEV")
        # By a block's sequence number: how many records were read, or None once it was full.
        self._read: dict[int, int | None] = {}

    def _directory(self) -> Records:
        size = int(self.header["block_count"]) * layout.BLOCK_ENTRY.itemsize
        data = _read(self._path, layout.RING_HEADER.itemsize, size)
        return np.frombuffer(data, layout.BLOCK_ENTRY, len(data) // layout.BLOCK_ENTRY.itemsize)

    def _block(self, index: int | np.integer[Any]) -> bytes:
        size = int(self.header["block_bytes"])
        return _read(self._path, int(self.header["data_offset"]) + int(index) * size, size)

    def is_cut(self) -> bool:
        if self.header is None:
            return True
        directory = self._directory()
        used = np.flatnonzero(directory["sequence"])
        if len(directory) < self.header["block_count"]:
            return True
        return bool(len(used) and len(self._block(used[-1])) < self.header["block_bytes"])

    def new_records(self, kind: int) -> Records:
        """The records of a type that have not been read yet, oldest first."""
        found = {-1: np.empty(0, layout.RECORDS[kind])}
        if self.header is None:
            return found[-1]
        directory, size = self._directory(), int(self.header["block_bytes"])
        progress = {
            sequence: self._read.get(sequence, 0) for sequence in directory["sequence"].tolist()
        }
        for index in np.flatnonzero((directory["type"] == kind) & (directory["sequence"] > 0)):
            sequence = int(directory["sequence"][index])
            if (start := progress[sequence]) is None:
                continue
            count = len(_whole_records(self._block(index), kind))
            # Read again, as in TableFile.
            records = found[sequence] = _whole_records(self._block(index), kind)[start:count]
            full = len(records) and (count + 1) * int(records["size"][0]) > size
            progress[sequence] = None if full else count
        self._read = progress
        # A block that was reused meanwhile may be half old and half new. The writer counted it.
        intact = {-1, *self._directory()["sequence"].tolist()}
        records = np.concatenate([found[sequence] for sequence in found if sequence in intact])
        return records[np.argsort(records["time_ns"], kind="stable")]

    def records_with_fields(self, kind: int) -> list[tuple[Any, dict[str, str]]]:
        """All the records of a type whose size varies, oldest first."""
        if self.header is None:
            return []
        found = [
            (record, fields)
            for index in np.flatnonzero(self._directory()["type"] == kind)
            for stored, record, fields in _with_fields(self._block(index))
            if stored == kind
        ]
        return sorted(found, key=lambda pair: int(pair[0]["time_ns"]))

    def dropped(self, kind: int) -> int:
        return 0 if self.header is None else int(self.header["dropped"][kind])
