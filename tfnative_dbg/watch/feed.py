"""Hands new health records to a callback, on a thread of its own."""

import threading
from collections.abc import Callable
from pathlib import Path

from tfnative_dbg.errors import notice
from tfnative_dbg.recording.columns import health_table
from tfnative_dbg.recording.damage import MISREADINGS
from tfnative_dbg.recording.layout import Type
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.table import Table

_POLL_SECONDS = 0.05


class Feed:
    """It polls the recording's files, so no kernel ever waits for the callback."""

    def __init__(self, part: Path, callback: Callable[[Table], object]) -> None:
        self._part, self._callback = ProcessRecording(part), callback
        self._stopping = threading.Event()
        self.failure: BaseException | None = None
        self._thread = threading.Thread(target=self._follow, name="tfndbg-feed", daemon=True)
        self._thread.start()

    def _follow(self) -> None:
        last = False
        while not last:
            last = self._stopping.wait(_POLL_SECONDS)
            try:
                if not len(records := self._part.ring.new_records(Type.TENSOR)):
                    continue
                self._part.read_journal()
                table = health_table(self._part, records)
            except MISREADINGS:
                # The files were overwritten. That is no fault of the callback's, or the job's.
                continue
            try:
                self._callback(table)
            except BaseException as error:
                notice(f"on_health raised {error!r}, and is not called again")
                self.failure = error
                return

    def stop(self) -> None:
        """Returns once the last records have been handed over."""
        self._stopping.set()
        self._thread.join()
