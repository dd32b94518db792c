"""The report as data. `tfndbg report --json` prints it."""

from typing import Any

from tfnative_dbg.findings import blind_spots, ending, fuzz, placement, swapped
from tfnative_dbg.findings.crash import sanitizer, signals
from tfnative_dbg.findings.finding import Finding
from tfnative_dbg.findings.hang import stalls
from tfnative_dbg.findings.nonfinite import bad_values
from tfnative_dbg.recording.folder import Folder

_FORMAT = 1


def findings(folder: Folder) -> list[Finding]:
    """The one to blame is first."""
    if "fuzz" in folder.metadata:
        return sorted(fuzz.find(folder), key=lambda found: found["severity"] != "error")
    # A sanitizer ends the process itself.
    failures = [*(sanitizer.find(folder) or signals.find(folder)), *stalls.find(folder)]
    placed = placement.find(folder)
    if all(found["severity"] != "error" for found in (*failures, *placed)):
        failures = [*ending.find(folder), *failures]
    found = [*failures, *bad_values.find(folder.parts, folder.metadata), *placed]
    # A script that merely fails may have done so because of the NaN.
    return sorted(found, key=lambda f: (f["severity"] != "error", f["kind"] == "error"))


def summarize(folder: Folder) -> dict[str, Any]:
    found = findings(folder)
    outcome = next((f["kind"] for f in found if f["severity"] == "error"), "ok")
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
