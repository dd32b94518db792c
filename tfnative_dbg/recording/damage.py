"""Tells whether a recording's files are still as they were written."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from tfnative_dbg.errors import Error
from tfnative_dbg.recording import checksums, metadata
from tfnative_dbg.recording.files import JOURNAL, RING
from tfnative_dbg.recording.process import ProcessRecording

REMEDY = "copy the recording again from where it was made, or record again"
# What code raises when it follows a number or a name that a damaged file gave it.
MISREADINGS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def changed(name: str) -> str:
    return f"{name} has changed since it was written"


def _cut_files(part: ProcessRecording) -> Iterator[str]:
    if part.journal.torn or part.lacks_last_record:
        yield JOURNAL
    if part.ring.is_cut():
        yield RING


def in_part(part: ProcessRecording, has_all_records: bool) -> Iterator[str]:
    """A sentence for each damaged file."""
    if not part.process or part.process.get("damaged"):
        yield changed(f"{part.name}/{metadata.PROCESS}")
    try:
        metadata.read_exit_status(part.folder)
    except ValueError:
        yield changed(f"{part.name}/{metadata.EXIT}")
    cut = [*_cut_files(part)] if has_all_records else []
    for name in cut:
        yield f"{part.name}/{name} is cut short"
    for name in checksums.changed_files(part.folder):
        if name not in cut:
            yield changed(f"{part.name}/{name}")


@contextlib.contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turns a misreading into an Error."""
    try:
        yield
    except MISREADINGS as error:
        raise Error(f"{folder} seems to be damaged ({error!r})", REMEDY) from error
