"""The report as data. `tfndbg report --json` prints it."""

from typing import Literal, TypedDict

from tfnative_dbg.findings import blind_spots, ending, fuzz, placement, swapped
from tfnative_dbg.findings.crash import sanitizer, signals
from tfnative_dbg.findings.hang import stalls
from tfnative_dbg.findings.model import Finding, Kind
from tfnative_dbg.findings.nonfinite import bad_values
from tfnative_dbg.findings.swapped import RebuiltKernel
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.metadata import FuzzFigures

_FORMAT = 1
Outcome = Literal["ok"] | Kind


class Summary(TypedDict):
    format: int
    outcome: Outcome
    kernels_seen: int
    fuzz: FuzzFigures | None
    swapped: list[RebuiltKernel]
    switched_off: list[str]
    not_inspected: list[str]
    findings: list[Finding]


def findings(folder: Folder) -> list[Finding]:
    """The one to blame is first."""
    if "fuzz" in folder.metadata:
        return sorted(fuzz.find(folder), key=lambda found: found["severity"] != "error")
    # A sanitizer aborts the process, so its report replaces that of the signal.
    failures = [*(sanitizer.find(folder) or signals.find(folder)), *stalls.find(folder)]
    placed = placement.find(folder)
    if all(found["severity"] != "error" for found in (*failures, *placed)):
        failures = [*ending.find(folder), *failures]
    found = [*failures, *bad_values.find(folder.parts, folder.metadata), *placed]
    # A plain script error comes after other errors, since a NaN may have caused it.
    return sorted(found, key=lambda f: (f["severity"] != "error", f["kind"] == "error"))


def summarize(folder: Folder) -> Summary:
    found = findings(folder)
    outcome: Outcome = next((f["kind"] for f in found if f["severity"] == "error"), "ok")
    switched_off = (said for part in folder.parts for said in part.process.get("switched_off", []))
    return {
        "format": _FORMAT,
        "outcome": "error" if outcome == "placement" else outcome,
        "kernels_seen": sum(part.kernels_seen for part in folder.parts),
        "fuzz": folder.metadata.get("fuzz"),
        "swapped": swapped.find(folder),
        "switched_off": list(dict.fromkeys(switched_off)),
        "not_inspected": blind_spots.find(folder),
        "findings": found,
    }
