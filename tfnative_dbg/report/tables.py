"""Placements, logs and a tensor's history, for the terminal."""

from collections.abc import Iterable, Sequence
from pathlib import PurePath

from rich.text import Text

from tfnative_dbg.recording.names import short_device
from tfnative_dbg.recording.table import Row, Table
from tfnative_dbg.report import pills
from tfnative_dbg.report.text import aligned, headed, place, printable, typed


def _table(heads: Sequence[str], rows: Iterable[Sequence[Text | str]], empty: str) -> Text:
    lines = headed(heads, rows)
    return Text("\n").join(lines) if len(lines) > 1 else Text(empty)


def _placement(row: Row) -> list[str]:
    copied = f"{row.bytes} bytes from {short_device(row.copied_from)}" if row.copied_from else ""
    return [
        row.function or "",
        row.node or "",
        row.op,
        short_device(row.requested or ""),
        short_device(row.device),
        str(row.calls),
        copied or f"{row.total_ns / 1e6:.3f} ms",
        place(row.python) if row.python else "",
    ]


def placements_text(table: Table) -> Text:
    heads = ("function", "node", "op", "requested", "device", "calls", "time or size", "line")
    return _table(heads, map(_placement, table), "no kernel ran")


def log_lines(rows: Iterable[Row]) -> list[Text]:
    return aligned(
        [row.severity or "", f"{PurePath(row.file).name}:{row.line}", row.node or "", row.message]
        for row in rows
    )


def logs_text(table: Table) -> Text:
    return Text("\n").join(log_lines(table)) if len(table) else Text("no message was logged")


def _history_row(row: Row) -> list[Text | str]:
    step = str(row.step or "") + ("" if row.iteration is None else f".{row.iteration}")
    start: list[Text | str] = [step, printable(row.name), typed(row)]
    if row.not_inspected:
        return [*start, "not inspected", row.not_inspected, "", ""]
    bad = pills.counts(row, "nan", "neg_inf", "pos_inf")
    return [*start, pills.pill(row), pills.value_range(row), f"{row.mean:.3g}", bad]


def history_text(table: Table) -> Text:
    heads = ("step", "tensor", "type", "health", "range", "mean", "")
    return _table(
        heads, map(_history_row, table), "no health was kept for it: record with --watch full"
    )
