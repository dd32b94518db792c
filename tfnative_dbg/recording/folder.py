"""A recording's folder, as it was when it was opened."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from tfnative_dbg.errors import Error
from tfnative_dbg.recording import columns, metadata
from tfnative_dbg.recording.graphs import matches
from tfnative_dbg.recording.layout import Type
from tfnative_dbg.recording.logs import log_table
from tfnative_dbg.recording.placements import placement_table
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.table import Table, merge_by_time


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.metadata = metadata.read(path)
        self.parts = [
            ProcessRecording(part) for part in sorted(path.glob("process-*")) if part.is_dir()
        ]

    def _merged(self, table_of: Callable[[ProcessRecording], Table]) -> Table:
        # With no part, the table still has its columns.
        return merge_by_time([*map(table_of, self.parts or [ProcessRecording(self.path)])])

    def calls(self) -> Table:
        return self._merged(lambda part: columns.call_table(part, part.calls))

    def probes(self) -> Table:
        return self._merged(columns.probe_table)

    def health(self) -> Table:
        return self._merged(lambda part: columns.health_table(part, part.tensors))

    def logs(self) -> Table:
        return self._merged(log_table)

    def placements(self) -> Table:
        return placement_table(self.parts)

    def history(self, name: str) -> Table:
        """`name` is a pattern as for the allow-list, or such a node's NAME:SLOT."""
        node_name, _, slot = name.rpartition(":")
        slots = [int(slot)] if slot.isdecimal() and "." not in node_name else []
        pattern = node_name if slots else name

        def of_part(part: ProcessRecording) -> Table:
            nodes = [
                number
                for number, node in part.nodes.items()
                if matches(node, part.graphs.source_op(node), [pattern])
            ]
            found.extend(nodes)
            records = part.ring.select(Type.TENSOR, lambda batch: np.isin(batch["node"], nodes))
            return columns.health_table(
                part, records[records["slot"] == slots[0]] if slots else records
            )

        found: list[int] = []
        table = self._merged(of_part)
        if not found:
            raise Error(f"no node, op or line matches {name!r}", "placements lists those that ran")
        return table
