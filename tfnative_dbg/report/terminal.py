"""The report for a person."""

import shlex
from collections import Counter
from collections.abc import Callable
from typing import TextIO

from rich.text import Text

from tfnative_dbg.errors import Error
from tfnative_dbg.findings.model import Finding
from tfnative_dbg.recording import damage
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.report.findings import finding_lines, headline
from tfnative_dbg.report.fuzz import coverage_lines
from tfnative_dbg.report.summary import Summary, summarize
from tfnative_dbg.report.tensors import health_lines
from tfnative_dbg.report.text import (
    aligned,
    counted,
    paragraphs,
    place,
    printable,
    show,
)
from tfnative_dbg.report.verdict import decide

# How many tensors a brief report lists.
SHOWN_TENSORS = 20
_SHOWN_FINDINGS = 5


def _kernel_lines(folder: Folder) -> list[Text]:
    totals: dict[tuple[str, str], list[int]] = {}
    for node in (node for part in folder.parts for node in part.nodes.values() if node.calls):
        total = totals.setdefault((node.ran_as, node.device), [0, 0])
        total[:] = total[0] + node.calls, total[1] + node.total_ns
    rows = [
        (op, device, counted(calls, "call"), f"{nanoseconds / 1e6:.2f} ms")
        for (op, device), (calls, nanoseconds) in sorted(totals.items())
    ]
    return [Text("kernels that ran", "bold"), *aligned(rows)] if rows else []


def _swap_lines(summary: Summary) -> list[Text]:
    rows = []
    for swap in summary["swapped"]:
        calls = "calls unknown" if swap["calls"] is None else counted(swap["calls"], "call")
        rows.append((swap["op"], swap["note"] or calls))
    said = aligned([text] for text in summary["switched_off"])
    return [Text("rebuilt kernels", "bold"), *aligned(rows), *said] if rows else []


def _probe_lines(folder: Folder) -> list[Text]:
    """How often each probe printed, and its last line."""
    probes = folder.probes()
    places = [f"{file}:{line}" for file, line in zip(probes["file"], probes["line"], strict=True)]
    counts, last = Counter(places), dict(zip(places, probes["text"], strict=True))
    rows = [(place, counted(counts[place], "line"), f"last: {last[place]}") for place in counts]
    if folder.metadata.get("level") != "off":
        built = {place for part in folder.parts for place in part.process.get("probes", [])}
        rows += [(place, "no line recorded", "") for place in sorted(built - counts.keys())]
    return [Text("probes", "bold"), *aligned(rows)] if rows else []


def _last_line(folder: Folder, summary: Summary) -> Text:
    where = f"{'kept' if summary['fuzz'] else 'recording'} in {folder.path}"
    return Text(printable(f"{decide(folder, summary['findings'])}; {where}"), "bold")


def _section(folder: Folder, lines_of: Callable[..., list[Text]], *args: object) -> list[Text]:
    """Damage costs only the section that trips over it."""
    try:
        with damage.explained(folder.path):
            return lines_of(*args)
    except Error as error:
        return [Text(printable(f"a section is left out: {error.problem}"))]


def _finding_sections(findings: list[Finding], folder: Folder, brief: bool) -> list[list[Text]]:
    """What follows the first error is often only its effect."""
    if not brief or len(findings) < 2:
        return [_section(folder, finding_lines, found) for found in findings]
    rest = [[place(f["python"]) if f["python"] else "", headline(f)] for f in findings[1:]]
    title = f"{len(rest)} more, in full with: tfndbg report {shlex.quote(str(folder.path))}"
    return [
        _section(folder, finding_lines, findings[0]),
        [Text(printable(title), "bold"), *aligned(rest[:_SHOWN_FINDINGS])],
    ]


def report_text(folder: Folder, limit: int | None = None) -> Text:
    """With a `limit` on the tensors that it lists, the report is a brief one."""
    summary = summarize(folder)
    spots = aligned([spot] for spot in summary["not_inspected"])
    level = folder.metadata.get("level")
    # At the level "check", the list would only show where the findings' bad values spread.
    lists_tensors = limit is None or level == "full"
    return paragraphs(
        [
            *_finding_sections(summary["findings"], folder, limit is not None),
            _section(folder, health_lines, folder, limit) if lists_tensors else [],
            _kernel_lines(folder) if level == "record" else [],
            coverage_lines(summary["fuzz"] or {}, folder.path),
            _section(folder, _probe_lines, folder),
            _swap_lines(summary),
            [Text("not inspected", "bold"), *spots] if spots else [],
            [_last_line(folder, summary)],
        ]
    )


def print_report(folder: Folder, file: TextIO, limit: int | None = None) -> None:
    show(report_text(folder, limit), file)
