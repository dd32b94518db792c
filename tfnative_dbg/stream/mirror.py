"""Finds what has changed in a process's recording files since they were last sent."""

import contextlib
import mmap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from tfnative_dbg.recording import layout
from tfnative_dbg.recording.files import committed_bytes
from tfnative_dbg.recording.saved_steps import is_step
from tfnative_dbg.stream import wire
from tfnative_dbg.stream.wire import Piece

_PAGE = 4096
_RING_BYTES_IN_A_ROUND = 16 << 20


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)


def whole_file(path: Path, file: int, numbers: Sequence[int] = ()) -> Iterator[Piece]:
    with path.open("rb") as stream:
        total = stream.seek(0, 2)
        for offset in range(0, total or 1, wire.PIECE_BYTES):
            stream.seek(offset)
            yield Piece(
                file, numbers, offset, total, stream.read(min(wire.PIECE_BYTES, total - offset))
            )


def _joined(changes: Iterable[tuple[int, bytes]]) -> Iterator[Piece]:
    """Pieces of the ring. Neighbours go as one, since each piece costs both ends a fixed time."""
    start = end = 0
    run: list[bytes] = []
    for offset, data in changes:
        if run and (offset != end or end - start >= wire.PIECE_BYTES // 4):
            yield Piece(wire.EVENTS, (), start, 0, b"".join(run))
            run = []
        start, end = start if run else offset, offset + len(data)
        run.append(data)
    if run:
        yield Piece(wire.EVENTS, (), start, 0, b"".join(run))


class Mirror:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._journal, self._ring_header = b"", b""
        self._sequences = np.zeros(0, np.uint64)
        # Bytes sent so far, for each ring block that may still gain records.
        self._open: dict[int, int] = {}
        self._versions: dict[Path, tuple[int, int]] = {}
        self.caught_up = False

    def _journal_pieces(self) -> list[Piece]:
        """The changed pages, last first, so that a record's commit word arrives after its body."""
        old, new = self._journal, (self._folder / "table.bin").read_bytes()
        self._journal = new
        starts = range(0, len(new), _PAGE)[::-1] if new != old else ()
        pages = ((start, new[start : start + _PAGE]) for start in starts)
        return [
            Piece(wire.TABLE, (), at, 0, page) for at, page in pages if page != old[at : at + _PAGE]
        ]

    def _ring_changes(self, ring: mmap.mmap) -> Iterator[tuple[int, bytes]]:
        head, entry_bytes = ring[: layout.RING_HEADER.itemsize], layout.BLOCK_ENTRY.itemsize
        header = np.frombuffer(head, layout.RING_HEADER)[0]
        first, size, count = (
            int(header[key]) for key in ("data_offset", "block_bytes", "block_count")
        )
        if not self._ring_header:
            self._sequences = np.zeros(count, np.uint64)
            yield first - 1, b"\0"
        if head != self._ring_header:
            self._ring_header = head
            yield 0, head
        entries = np.frombuffer(
            ring[len(head) : len(head) + count * entry_bytes], layout.BLOCK_ENTRY
        )
        new = np.flatnonzero((entries["sequence"] != self._sequences) & (entries["sequence"] > 0))
        new = new[np.argsort(entries["sequence"][new])]
        self.caught_up = len(new) * size <= _RING_BYTES_IN_A_ROUND
        fresh = dict.fromkeys(new[: _RING_BYTES_IN_A_ROUND // size].tolist(), 0)
        new_blocks, new_entries = [], []
        for index, sent in (self._open | fresh).items():
            start, entry, at = first + index * size, entries[index], len(head) + index * entry_bytes
            is_stale = index not in fresh and entry["sequence"] != self._sequences[index]
            if (
                is_stale
                or start + size > len(ring)
                or not any(ring[start + sent : start + size][:8])
            ):
                self.caught_up &= start + size <= len(ring)
                continue
            gained, is_full = committed_bytes(ring[start + sent : start + size], int(entry["type"]))
            data = ring[start + sent : start + sent + gained]
            # The writer has reused the block meanwhile, and counted its records as dropped.
            if ring[at : at + entry_bytes] != entry.tobytes():
                continue
            if index in fresh:
                self._sequences[index] = entry["sequence"]
                new_blocks.append((start, data.ljust(size, b"\0")))
                new_entries.append((at, entry.tobytes()))
            else:
                yield start + sent, data
            self._open[index] = sent + gained
            if is_full:
                del self._open[index]
        # As in the ring itself, a block has no entry while it is being replaced.
        yield from ((at, bytes(entry_bytes)) for at, _ in new_entries)
        yield from new_blocks
        yield from new_entries

    def _small_files(self) -> Iterator[tuple[Path, int, list[int]]]:
        for file in range(wire.INPUT + 1, len(wire.FILES)):
            yield self._folder / wire.FILES[file], file, []
        for path in self._folder.glob("call-*/*.pb"):
            # A step can be far larger than the size cap, and is rerun where the job ran.
            if is_step(path.parent):
                continue
            numbers = [
                int(n) for name in (path.parent.name, path.stem) for n in name.split("-")[1:]
            ]
            yield path, wire.NODE if path.stem == "node" else wire.INPUT, numbers

    def changes(self) -> Iterator[Piece]:
        """Reads the journal after the ring and sends it first, so every record's node is known."""
        with _mapped(self._folder / "events.bin") as ring:
            events = list(_joined(self._ring_changes(ring)))
        yield from self._journal_pieces()
        yield from events
        for path, file, numbers in self._small_files():
            with contextlib.suppress(FileNotFoundError):
                version = (status := path.stat()).st_mtime_ns, status.st_size
                if self._versions.get(path) != version:
                    self._versions[path] = version
                    yield from whole_file(path, file, numbers)
