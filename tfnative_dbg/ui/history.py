"""A part's tensor records in memory, so that a click does not read them all again."""

import threading
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfnative_dbg.recording.files import RingFile
from tfnative_dbg.recording.layout import RECORDS, Records, Type
from tfnative_dbg.recording.propagation import is_bad

_MOST_RECORDS = 2_000_000
_SMALL_CHUNK = 20_000


class History:
    def __init__(self, part: Path) -> None:
        self._path, self._lock = part / "events.bin", threading.Lock()
        self._ring = RingFile(self._path)
        # The records, and a contiguous copy of their node column, which is far quicker to search.
        self._chunks: deque[tuple[Records, NDArray[Any]]] = deque()
        self.bad_kernels: frozenset[int] = frozenset()
        self.last_kernel = 0

    def catch_up(self) -> None:
        with self._lock:
            if self._ring.header is None:
                self._ring = RingFile(self._path)
            if not len(new := self._ring.new_records(Type.TENSOR)):
                return
            self.bad_kernels |= set(np.unique(new["node"][is_bad(new)]).tolist())
            self.last_kernel = int(new["node"][-1])
            if self._chunks and len(self._chunks[-1][0]) < _SMALL_CHUNK:
                new = np.concatenate([self._chunks.pop()[0], new])
            self._chunks.append((new, new["node"].copy()))
            while sum(len(nodes) for _, nodes in list(self._chunks)[1:]) > _MOST_RECORDS:
                self._chunks.popleft()

    def of(self, kernels: list[int]) -> Records:
        """Oldest first."""
        self.catch_up()
        with self._lock:
            found = [records[np.isin(nodes, kernels)] for records, nodes in self._chunks]
        records = np.concatenate([np.empty(0, RECORDS[Type.TENSOR]), *found])
        return records[np.argsort(records["time_ns"], kind="stable")]
