"""A recording as the user's program sees it."""

from pathlib import Path

from tfnative_dbg.findings import blind_spots
from tfnative_dbg.findings.finding import FIELDS
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.table import Table, objects
from tfnative_dbg.report import summary


class Recording:
    """Each method reads the folder afresh, so it can follow a run that is still going."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def health(self) -> Table:
        """A row for each recorded output, oldest first."""
        return Folder(self.path).health()

    def calls(self) -> Table:
        """A row for each finished kernel call, in the order that they started."""
        return Folder(self.path).calls()

    def probes(self) -> Table:
        """A row for each line that a probe printed, oldest first."""
        return Folder(self.path).probes()

    def findings(self) -> Table:
        """The findings of the report, the one to blame first."""
        found = summary.findings(Folder(self.path))
        return Table({name: objects([finding[name] for finding in found]) for name in FIELDS})

    def not_inspected(self) -> list[str]:
        """What the recording says nothing about, and why."""
        return blind_spots.find(Folder(self.path))

    def __repr__(self) -> str:
        return f"<Recording in {self.path}>"
