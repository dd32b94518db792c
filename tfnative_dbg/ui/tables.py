"""Placement, C++ logs and probe output, as text that the server filters."""

from collections.abc import Callable
from typing import Any

from tfnative_dbg.recording.files import RingFile
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.names import short_device
from tfnative_dbg.recording.table import Table
from tfnative_dbg.ui.replies import TablePage

_MOST_ROWS = 200
_LONGEST_CELL = 2000
Columns = dict[str, list[str]]


def _texts(table: Table, name: str, show: Callable[[Any], str] = str) -> list[str]:
    return [show(value)[:_LONGEST_CELL] if value else "" for value in table[name].tolist()]


def _short(file: str) -> str:
    return file.rpartition("/")[2]


def _places(table: Table) -> list[str]:
    return [f"{_short(file)}:{n}" for file, n in zip(table["file"], table["line"], strict=True)]


def _placement(table: Table) -> Columns:
    return {
        **{name: _texts(table, name) for name in ("function", "node", "op")},
        **{name: _texts(table, name, short_device) for name in ("requested", "device")},
        "calls": _texts(table, "calls"),
        "time": _texts(table, "total_ns", lambda ns: f"{ns / 1e6:.3f} ms"),
        "copied from": _texts(table, "copied_from", short_device),
        "bytes": _texts(table, "bytes"),
        "line": _texts(table, "python", lambda line: _short(str(line))),
    }


def _logs(table: Table) -> Columns:
    return {"severity": _texts(table, "severity"), "place": _places(table)} | {
        name: _texts(table, name) for name in ("node", "message")
    }


def _probes(table: Table) -> Columns:
    return {"place": _places(table)} | {
        name: _texts(table, name) for name in ("node", "step", "text")
    }


def rows_of(folder: Folder, name: str) -> tuple[list[str], list[tuple[str, tuple[str, ...]]]]:
    """The column heads, and for each row the text that a filter searches and the cells."""
    read, show = {
        "placement": (folder.placements, _placement),
        "logs": (folder.logs, _logs),
        "probes": (folder.probes, _probes),
    }[name]
    # A RingFile returns each record only once, and the findings may have read these already.
    for part in folder.parts:
        part.ring = RingFile(part.folder / "events.bin")
    columns = show(table := read())
    if len(folder.parts) > 1:
        columns["worker"] = _texts(table, "worker")
    columns = {head: cells for head, cells in columns.items() if any(cells)}
    rows = zip(*columns.values(), strict=True)
    return list(columns), [(" ".join(row).casefold(), row) for row in rows]


def filtered(heads: list[str], rows: list[tuple[str, Any]], words: str, start: int) -> TablePage:
    """A word such as op:matmul is looked for only in that column."""
    columns = {head.split()[0]: index for index, head in enumerate(heads)}
    for word in words.casefold().split():
        head, colon, rest = word.partition(":")
        if colon and head in columns:
            rows = [row for row in rows if rest in row[1][columns[head]].casefold()]
        else:
            rows = [row for row in rows if word in row[0]]
    shown = [cells for _, cells in rows[start : start + _MOST_ROWS]]
    return {"heads": heads, "rows": shown, "total": len(rows), "page": _MOST_ROWS}
