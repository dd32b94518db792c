"""A recording as the user's program sees it."""

import os
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tfnative_dbg.errors import Error
from tfnative_dbg.findings import blind_spots
from tfnative_dbg.findings.finding import FIELDS
from tfnative_dbg.findings.model import Finding
from tfnative_dbg.recording import values
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.layout import Role
from tfnative_dbg.recording.table import Row, Table, objects
from tfnative_dbg.report import summary


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def folder_of(holder: object, out: Path | None, prefix: str) -> Path:
    """`out`, or else a temporary folder that is removed with `holder`, but never by a fork."""
    if out:
        return out.absolute()
    folder = Path(tempfile.mkdtemp(prefix=prefix))
    weakref.finalize(holder, _remove, folder, os.getpid())
    return folder


class Findings(Table):
    def _findings(self) -> list[Finding]:
        return cast(list[Finding], list(self))

    def __str__(self) -> str:
        from tfnative_dbg.report.findings import finding_text

        return "\n\n".join(map(finding_text, self._findings())) or "no findings"

    def _repr_html_(self) -> str:
        from tfnative_dbg.report.findings import findings_html

        return findings_html(self._findings())


class Recording:
    """Each method reads the folder afresh, so it can follow a run that is still going."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def _folder(self) -> Folder:
        return Folder(self.path)

    def health(self) -> Table:
        """A row for each recorded output, oldest first."""
        return self._folder().health()

    def calls(self) -> Table:
        """A row for each finished kernel call, in the order that they started."""
        return self._folder().calls()

    def probes(self) -> Table:
        """A row for each line that a probe printed, oldest first."""
        return self._folder().probes()

    def history(self, name: str) -> Table:
        """The health rows of one layer, variable, node, op or FILE:LINE, oldest first."""
        return self._folder().history(name)

    def value(self, row: Mapping[str, Any]) -> NDArray[Any]:
        """The whole tensor of a health row, if a debug server has stored it."""
        path = values.path_of(self.path / row["worker"], row["call"], Role.OUTPUT, row["slot"])
        if not path.exists():
            raise Error(
                f"only the health of {row['node']}:{row['slot']} is here",
                "stream with stream_values, and read the server's recording",
            )
        return values.widened(values.load(path))

    def batch(self, finding: Mapping[str, Any]) -> list[NDArray[Any]]:
        """The arrays that the finding's step was given, in the order of tf.nest.flatten."""
        if not finding["batch"]:
            raise Error(
                "this finding has no saved batch", "see docs/examples.md for which have one"
            )
        try:
            with np.load(self.path / finding["batch"]) as arrays:
                return list(arrays.values())
        except (OSError, ValueError, zipfile.BadZipFile) as error:
            raise Error(f"{finding['batch']} cannot be read: {error}", "record again") from error

    def placements(self) -> Table:
        """A row for each node that ran, and for each copy between devices."""
        return self._folder().placements()

    def logs(self) -> Table:
        """A row for each of TensorFlow's C++ messages, oldest first."""
        return self._folder().logs()

    def findings(self) -> Table:
        """The findings of the report, the one to blame first."""
        found = [Row(finding) for finding in summary.findings(self._folder())]
        return Findings({name: objects([finding[name] for finding in found]) for name in FIELDS})

    def not_inspected(self) -> list[str]:
        """What the recording says nothing about, and why."""
        return blind_spots.find(self._folder())

    def __repr__(self) -> str:
        return f"<Recording in {self.path}>"

    def _repr_html_(self) -> str:
        from tfnative_dbg.report.terminal import SHOWN_TENSORS, report_text
        from tfnative_dbg.report.text import as_html

        return as_html(report_text(self._folder(), SHOWN_TENSORS))
