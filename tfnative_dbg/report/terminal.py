"""The report for a person."""

import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

import numpy as np
from rich.console import Console
from rich.text import Text

from tfnative_dbg.findings.finding import Finding
from tfnative_dbg.recording.columns import health_table
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.layout import Unread
from tfnative_dbg.recording.table import Row
from tfnative_dbg.report import pills
from tfnative_dbg.report.summary import summarize

_LONGEST_NAME = 44
_SHOWN_FRAMES = 5
_NONFINITE = ("nan", "neg_inf", "pos_inf")


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _aligned(rows: Iterable[Sequence[Text | str]]) -> list[Text]:
    """Columns that are never wrapped, so that a line of the report can be searched for."""
    cells = [[c if isinstance(c, Text) else Text(_printable(c)) for c in row] for row in rows]
    for column in zip(*cells, strict=True):
        width = max(map(len, column))
        for cell in column:
            cell.set_length(width)
    lines = [Text("  ").join([Text(), *row]) for row in cells]
    for line in lines:
        line.rstrip()
    return lines


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)


def _typed(tensor: Mapping[str, Any]) -> str:
    return f"{tensor['dtype']}[{','.join('?' if d is None else str(d) for d in tensor['shape'])}]"


def _tensor_row(role: str, tensor: dict[str, Any]) -> list[Text | str]:
    start: list[Text | str] = [role, tensor["name"], _typed(tensor)]
    if (health := tensor["health"]) is None:
        return [*start, "not inspected", "", ""]
    return [*start, pills.pill(health), pills.counts(health), pills.value_range(health)]


def _finding_lines(finding: Finding) -> list[Text]:
    step = f" (call {finding['step']} of {finding['function']})" if finding["function"] else ""
    serious = finding["severity"] == "error"
    headline = _printable(("" if serious else "note: ") + finding["message"] + step)
    facts = []
    if finding["node"]:
        ran_as = "" if finding["ran_as"] == finding["op"] else f", run as {finding['ran_as']}"
        facts.append(("node", f"{finding['node']}{ran_as}, on {finding['device']}"))
        facts.append(("kernel", ", ".join(filter(None, finding["kernel"].values()))))
    if sanitizer := finding["sanitizer"]:
        facts += [("access", "; ".join(sanitizer["facts"]))] * bool(sanitizer["facts"])
        for frame in sanitizer["frames"][:_SHOWN_FRAMES]:
            facts.append(("at", f"{frame['file']}:{frame['line']}  {frame['function']}"))
        facts.append(("log", f"{sanitizer['log']}, in the recording"))
    tensors = [_tensor_row("in", tensor) for tensor in finding["inputs"]]
    tensors += [_tensor_row("out", tensor) for tensor in finding["outputs"]]
    return [
        Text(headline, "bold red" if serious else "bold"),
        *_aligned(tensors),
        *_aligned(facts),
        Text(_printable(f"next: {finding['next']}")),
    ]


def _latest_tensors(folder: Folder) -> list[Row]:
    """The last record of each output and size. Non-finite ones lead, then rebuilt kernels'."""
    rows: list[Row] = []
    for part in folder.parts:
        records = part.tensors[part.tensors["unread"] != Unread.NOT_NUMBERS][::-1]
        nonfinite = sum(records[name] for name in _NONFINITE) > 0
        keys = np.rec.fromarrays([records["node"], records["slot"], records["count"], nonfinite])
        _, latest = np.unique(keys.view(f"V{keys.itemsize}"), return_index=True)
        rows += health_table(part, records[latest])
    rebuilt = {swap["op"] for part in folder.parts for swap in part.process.get("swapped", [])}
    return sorted(
        rows,
        key=lambda row: (
            not pills.counts(row, *_NONFINITE),
            row.ran_as not in rebuilt,
            row.time_ns,
        ),
    )


def _health_row(row: Row) -> list[Text | str]:
    name = f"{row.node}:{row.slot}"
    start: list[Text | str] = [
        name if len(name) <= _LONGEST_NAME else "..." + name[3 - _LONGEST_NAME :],
        row.ran_as[:_LONGEST_NAME],
        str(row.step or ""),
        _typed(row),
    ]
    if row.not_inspected:
        return [*start, "not inspected", row.not_inspected, "", ""]
    mean = "" if np.isnan(row.mean) else f"{row.mean:.3g}"
    return [*start, pills.pill(row), pills.value_range(row), mean, pills.counts(row, *_NONFINITE)]


def _health_lines(folder: Folder, limit: int | None) -> list[Text]:
    if not (rows := _latest_tensors(folder)):
        return []
    heads = ("tensor", "op", "step", "type", "health", "range", "mean", "")
    lines = [Text.assemble(("latest tensor health  ", "bold"), pills.legend())]
    lines += _aligned([[Text(head, "dim") for head in heads], *map(_health_row, rows[:limit])])
    if hidden := len(rows) - len(rows[:limit]):
        lines.append(Text(f"  and {hidden} more: tfndbg report {shlex.quote(str(folder.path))}"))
    return lines


def _kernel_lines(folder: Folder) -> list[Text]:
    totals: dict[tuple[str, str], list[int]] = {}
    for node in (node for part in folder.parts for node in part.nodes.values() if node.calls):
        total = totals.setdefault((node["op"], node["device"]), [0, 0])
        total[:] = total[0] + node.calls, total[1] + node.total_ns
    rows = [
        (op, device, _counted(calls, "call"), f"{nanoseconds / 1e6:.2f} ms")
        for (op, device), (calls, nanoseconds) in sorted(totals.items())
    ]
    return [Text("kernels that ran", "bold"), *_aligned(rows)] if rows else []


def _swap_lines(summary: dict[str, Any]) -> list[Text]:
    rows = []
    for swap in summary["swapped"]:
        calls = "calls unknown" if swap["calls"] is None else _counted(swap["calls"], "call")
        rows.append((swap["op"], swap["note"] or calls))
    said = _aligned([text] for text in summary["switched_off"])
    return [Text("rebuilt kernels", "bold"), *_aligned(rows), *said] if rows else []


def _probe_lines(folder: Folder) -> list[Text]:
    """How often each probe printed, and its last line."""
    probes = folder.probes()
    places = [f"{file}:{line}" for file, line in zip(probes["file"], probes["line"], strict=True)]
    counts, last = Counter(places), dict(zip(places, probes["text"], strict=True))
    rows = [(place, _counted(counts[place], "line"), f"last: {last[place]}") for place in counts]
    if folder.metadata.get("level") != "off":
        built = {place for part in folder.parts for place in part.process.get("probes", [])}
        rows += [(place, "no line recorded", "") for place in sorted(built - counts.keys())]
    return [Text("probes", "bold"), *_aligned(rows)] if rows else []


def _verdict(folder: Folder, summary: dict[str, Any]) -> Text:
    looked = folder.metadata.get("level") in ("check", "full") and summary["kernels_seen"]
    clean = looked and not summary["findings"]
    seen = _counted(summary["kernels_seen"], "kernel call")
    text = f"no NaN or infinity in the outputs of {seen}" if clean else f"{seen} seen"
    return Text(_printable(f"{summary['outcome']}: {text}; recording in {folder.path}"), "bold")


def print_report(folder: Folder, file: TextIO, limit: int | None = None) -> None:
    summary = summarize(folder)
    spots = _aligned([spot] for spot in summary["not_inspected"])
    sections = [
        *map(_finding_lines, summary["findings"]),
        _health_lines(folder, limit),
        _kernel_lines(folder) if folder.metadata.get("level") == "record" else [],
        _probe_lines(folder),
        _swap_lines(summary),
        [Text("not inspected", "bold"), *spots] if spots else [],
        [_verdict(folder, summary)],
    ]
    text = Text("\n\n").join(Text("\n").join(section) for section in sections if section)
    Console(file=file, soft_wrap=True).print(text)
