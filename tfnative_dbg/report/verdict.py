"""The one verdict on a recording, which the report, its JSON, pytest and the tab all give."""

from typing import Literal, NamedTuple

from tfnative_dbg.findings import compared, doubts
from tfnative_dbg.findings.model import Finding, Kind
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.layout import Unread
from tfnative_dbg.recording.names import OPTIMIZERS
from tfnative_dbg.report.fuzz import figures_text
from tfnative_dbg.report.text import counted

Outcome = Literal["ok", "unknown"] | Kind


class Verdict(NamedTuple):
    outcome: Outcome
    # Why the outcome is unknown, or else None.
    reason: str | None
    # How much was looked at, in words.
    extent: str

    def __str__(self) -> str:
        return f"{self.outcome}: {'; '.join(filter(None, (self.reason, self.extent)))}"


def _compared_text(figures: compared.Compared) -> str:
    calls = f"{figures['calls']} of {counted(figures['calls_seen'], 'call')}"
    what = f"{counted(figures['ops'], 'op')} in {calls}"
    if figures["functions"]:
        what += f" ({counted(figures['functions'], 'function')})"
    return f"{what} compared with and without {OPTIMIZERS[figures['optimizer']]}"


def _extent(folder: Folder, findings: list[Finding], outcome: Outcome) -> str:
    if core := folder.metadata.get("core"):
        return f"read from {core}"
    if figures := folder.metadata.get("fuzz"):
        return figures_text(figures) if "inputs" in figures else f"fuzzing {figures['op']}"
    if (comparison := compared.figures(folder)) and comparison["ops"]:
        return _compared_text(comparison)
    seen, inspected = folder.kernels_seen, doubts.kernels_inspected(folder)
    calls = counted(seen, "kernel call")
    if inspected < seen:
        return f"{calls} seen, {inspected or 'none'} inspected"
    is_scanned = seen and folder.metadata.get("level") in ("check", "full")
    if outcome != "ok" or not is_scanned or any(f["kind"] == "nonfinite" for f in findings):
        return f"{calls} seen"
    nodes = [node for part in folder.parts for node in part.nodes.values() if node.calls]
    if folder.metadata.get("allow") and any(node.nonfinite_calls for node in nodes):
        return f"no NaN or infinity was born outside the allow-list in {calls}"
    if any(node.is_xla for node in nodes):
        return f"no NaN or infinity came out of {calls}, with the inside of XLA unseen"
    if any(node.unread & Unread.INSIDE_STEP for node in nodes):
        return f"no NaN or infinity came out of {calls}, with the inside of device steps unseen"
    return f"no NaN or infinity was born in {calls}"


def decide(folder: Folder, findings: list[Finding]) -> Verdict:
    """`findings` are the folder's, with the one to blame first."""
    outcome: Outcome = next((f["kind"] for f in findings if f["severity"] == "error"), "ok")
    if outcome == "placement":
        outcome = "error"
    reason, extent = None, ""
    # Whatever cannot be read on the way counts as damage, so damage is looked at last.
    with folder.reading("the totals"):
        if outcome == "ok" and (doubt := next(doubts.find(folder), None)):
            outcome, reason = "unknown", doubt.reason
        extent = _extent(folder, findings, outcome)
    if outcome == "ok" and folder.metadata.get("guard"):
        extent += "; the guard found no misuse of a tensor"
    if outcome == "ok" and folder.damage:
        outcome, reason = "unknown", doubts.DAMAGED
    return Verdict(outcome, reason, extent)
