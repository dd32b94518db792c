"""A recording's folder, as it was when it was opened."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from tfnative_dbg.environment.processes import is_alive
from tfnative_dbg.errors import Error
from tfnative_dbg.recording import checksums, columns, damage, metadata
from tfnative_dbg.recording.history import history_table
from tfnative_dbg.recording.logs import log_table
from tfnative_dbg.recording.placements import placement_table
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.table import Table, merge_by_time


def _has_started(part: ProcessRecording) -> bool:
    """A pool may end a worker that is still setting its part up."""
    return bool(part.process or part.nodes) or (part.folder / checksums.STORED).exists()


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.metadata = metadata.read(path)
        parts = (ProcessRecording(part) for part in sorted(path.glob("process-*")) if part.is_dir())
        self.parts = [part for part in parts if _has_started(part)]
        self._finished = [part for part in self.parts if self._is_finished(part)]
        for part in self._finished:
            part.read_past_damage()
        self._unreadable: list[str] = []

    def _is_finished(self, part: ProcessRecording) -> bool:
        """Whether its journal and ring should be whole. Ones that grow often seem cut short."""
        if self.metadata.get("level") == "off":
            return False
        if part.process.get("closed"):
            return True
        return not (self.metadata.get("served") or is_alive(part.process))

    @functools.cached_property
    def _damaged_files(self) -> list[str]:
        found = [damage.changed(metadata.RECORDING)] if self.metadata.get("damaged") else []
        for part in self.parts:
            found += damage.in_part(part, part in self._finished)
        return found

    @property
    def damage(self) -> list[str]:
        """A sentence for each damaged file, or else for what `reading` has had to skip so far."""
        return self._damaged_files or self._unreadable

    @contextlib.contextmanager
    def reading(self, what: str) -> Iterator[None]:
        """Skips the rest of the block if it trips over damage, to show what is intact."""
        try:
            yield
        except damage.MISREADINGS as error:
            self._unreadable.append(f"{what} could not be read ({error!r})")

    @property
    def kernels_seen(self) -> int:
        return sum(part.kernels_seen for part in self.parts)

    def _merged(self, table_of: Callable[[ProcessRecording], Table]) -> Table:
        # With no part, the table still has its columns.
        with damage.explained(self.path):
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
        with damage.explained(self.path):
            return placement_table(self.parts)

    def history(self, name: str) -> Table:
        """`name` is a layer's, a variable's, or a pattern as for the allow-list."""

        def of_part(part: ProcessRecording) -> Table:
            table, is_known = history_table(part, name)
            found.append(is_known)
            return table

        found: list[bool] = []
        table = self._merged(of_part)
        if not any(found):
            raise Error(
                f"no node, op or line matches {name!r}, and no layer or variable",
                "placements lists the nodes that ran; layers and variables have names only inside "
                "a function that XLA did not compile",
            )
        return table
