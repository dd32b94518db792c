"""The report's list of tensors, with those that deserve a look first."""

import enum
import shlex

import numpy as np
from rich.text import Text

from tfnative_dbg.findings.model_health.model import models
from tfnative_dbg.findings.model_health.notes import causes
from tfnative_dbg.recording.columns import health_table
from tfnative_dbg.recording.dataflow import output_keys
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.history import named_table, variable_names
from tfnative_dbg.recording.layout import RECORDS, Records, Type, Unread
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.propagation import is_bad
from tfnative_dbg.recording.table import Row
from tfnative_dbg.report import pills
from tfnative_dbg.report.text import headed, typed

_LONGEST_NAME = 44
_NONFINITE = ("nan", "neg_inf", "pos_inf")


class _Rank(enum.IntEnum):
    CAUSE = 0
    SYMPTOM = 1
    MODEL = 2
    IN_STEP = 3
    OUTSIDE_STEPS = 4


def _latest(records: Records) -> Records:
    """The last record of each output and size, and its last with a NaN or an infinity."""
    keys = [records["time_ns"], is_bad(records), *(records[k] for k in ("count", "slot", "node"))]
    order = np.lexsort(keys)
    last = np.ones(len(order), bool)
    last[:-1] = np.any([np.diff(key[order]) != 0 for key in keys[1:]], axis=0)
    latest: Records = records[order[last]]
    return latest


def _model_rows(part: ProcessRecording) -> tuple[list[Row], dict[int, str]]:
    """In the order of the layers. Also their names, by the keys of the outputs."""
    rows: list[Row] = []
    names: dict[int, str] = {}
    for model in models(part):
        blamed = {cause.tensor for cause in causes(model)}
        for tensor, name in model.names().items():
            names |= dict.fromkeys(tensor.keys, name)
            if tensor in model.series:
                symptom = model.symptom(tensor)
                rank = (
                    _Rank.CAUSE if tensor in blamed else _Rank.SYMPTOM if symptom else _Rank.MODEL
                )
                row = health_table(part, model.series[tensor].last)[0]
                rows.append(Row(row, name=name, symptom=symptom, rank=rank))
    return rows, names


def _rows(part: ProcessRecording, has_all_health: bool) -> list[Row]:
    # Batch by batch, so that a report needs little memory for a recording of any size.
    latest = np.empty(0, RECORDS[Type.TENSOR])
    for batch in part.ring.batches(Type.TENSOR):
        latest = _latest(np.concatenate([latest, _latest(batch)]))
    rows, names = _model_rows(part) if has_all_health else ([], {})
    shown = {(row.call, row.slot) for row in rows}
    is_other = is_bad(latest) | ~np.isin(output_keys(latest), list(names)) | (latest["unread"] != 0)
    others = latest[is_other & (latest["unread"] != Unread.NOT_NUMBERS)]
    for row in named_table(part, others, variable_names(part) | names):
        if (row.call, row.slot) not in shown:
            rank = _Rank.IN_STEP if row.step else _Rank.OUTSIDE_STEPS
            rows.append(Row(row, symptom="", rank=rank))
    return rows


def _latest_tensors(folder: Folder, is_brief: bool) -> tuple[list[Row], int]:
    """Non-finite tensors come first, then the outputs of rebuilt kernels, and then the model's.

    Also gives how many there are in all, since a brief list ends with the model's.
    """
    is_full = folder.metadata.get("level") == "full"
    rows = [row for part in folder.parts for row in _rows(part, is_full)]
    rebuilt = {swap["op"] for part in folder.parts for swap in part.process.get("swapped", [])}

    def order(row: Row) -> tuple[bool, bool, int, int]:
        is_finite, is_stock = not pills.counts(row, *_NONFINITE), row.ran_as not in rebuilt
        rank = row.rank if is_finite and is_stock else _Rank.OUTSIDE_STEPS
        return is_finite, is_stock, rank, row.time_ns if rank > _Rank.MODEL else 0

    listed = sorted(rows, key=order)
    if is_brief and any(row.rank <= _Rank.MODEL for row in rows):
        listed = [row for row in listed if order(row) < (True, True, _Rank.IN_STEP)]
    return listed, len(rows)


def _health_row(row: Row) -> list[Text | str]:
    start: list[Text | str] = [
        row.name if len(row.name) <= _LONGEST_NAME else "..." + row.name[3 - _LONGEST_NAME :],
        row.ran_as[:_LONGEST_NAME],
        str(row.step or ""),
        typed(row),
    ]
    if row.not_inspected:
        return [*start, "not inspected", row.not_inspected, "", ""]
    mean = "" if np.isnan(row.mean) else f"{row.mean:.3g}"
    remark = pills.counts(row, *_NONFINITE) or row.symptom
    return [*start, pills.pill(row), pills.value_range(row), mean, remark]


def health_lines(folder: Folder, limit: int | None) -> list[Text]:
    rows, total = _latest_tensors(folder, limit is not None)
    if not rows:
        return []
    heads = ("tensor", "op", "step", "type", "health", "range", "mean", "")
    lines = [Text.assemble(("latest tensor health  ", "bold"), pills.legend())]
    lines += headed(heads, map(_health_row, rows[:limit]))
    if hidden := total - len(rows[:limit]):
        lines.append(Text(f"  and {hidden} more: tfndbg report {shlex.quote(str(folder.path))}"))
    return lines
