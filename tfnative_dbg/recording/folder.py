"""One reading of a recording's folder."""

from collections.abc import Callable
from pathlib import Path

from tfnative_dbg.recording import columns, metadata
from tfnative_dbg.recording.part import Part
from tfnative_dbg.recording.table import Table, merge_by_time


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.metadata = metadata.read(path)
        self.parts = [Part(part) for part in sorted(path.glob("process-*")) if part.is_dir()]

    def _merged(self, table_of: Callable[[Part], Table]) -> Table:
        # With no part, the table still has its columns.
        return merge_by_time([*map(table_of, self.parts or [Part(self.path)])])

    def calls(self) -> Table:
        return self._merged(lambda part: columns.call_table(part, part.calls))

    def probes(self) -> Table:
        return self._merged(columns.probe_table)

    def health(self) -> Table:
        return self._merged(lambda part: columns.health_table(part, part.tensors))
