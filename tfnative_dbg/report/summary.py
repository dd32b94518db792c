"""The report as data. `tfndbg report --json` prints it."""

from collections.abc import Callable
from typing import TypedDict

from tfnative_dbg.findings import blind_spots, compared, doubts, ending, fuzz, placement, swapped
from tfnative_dbg.findings.crash import core, sanitizer, signals
from tfnative_dbg.findings.failures import is_told_by
from tfnative_dbg.findings.finding import finding
from tfnative_dbg.findings.hang import stalls
from tfnative_dbg.findings.memory.explain import with_memory
from tfnative_dbg.findings.model import Finding
from tfnative_dbg.findings.model_health import notes
from tfnative_dbg.findings.nonfinite import rerun_findings
from tfnative_dbg.findings.swapped import RebuiltKernel
from tfnative_dbg.recording import damage
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.metadata import FuzzFigures
from tfnative_dbg.report.verdict import Outcome, decide

_FORMAT = 1


class Summary(TypedDict):
    format: int
    outcome: Outcome
    kernels_seen: int
    kernels_inspected: int
    fuzz: FuzzFigures | None
    compared: compared.Compared | None
    swapped: list[RebuiltKernel]
    switched_off: list[str]
    not_inspected: list[str]
    findings: list[Finding]


def _diagnoses(folder: Folder) -> list[Finding]:
    def read(find: Callable[[Folder], list[Finding]]) -> list[Finding]:
        with folder.reading("some findings"):
            return find(folder)
        return []

    if "core" in folder.metadata:
        return read(core.find)
    if "fuzz" in folder.metadata:
        return sorted(read(fuzz.find), key=lambda found: found["severity"] != "error")
    # A sanitizer aborts the process, so its report replaces that of the signal.
    failures = [*(read(sanitizer.find) or read(signals.find)), *read(stalls.find)]
    placed = read(placement.find)
    if all(found["severity"] != "error" for found in (*failures, *placed)):
        failures = [*(with_memory(folder, each) for each in read(ending.find)), *failures]
    births = read(lambda each: rerun_findings.find(each.parts, each.metadata))
    births = [each for each in births if not any(is_told_by(each, error) for error in failures)]
    # A plain script error comes after other errors, since a NaN may have caused it.
    found = [*failures, *read(compared.find), *births, *placed]
    # Bad values make a model's other symptoms meaningless.
    found += [] if any(each["severity"] == "error" for each in births) else read(notes.find)
    return sorted(found, key=lambda f: (f["severity"] != "error", f["kind"] == "error"))


def findings(folder: Folder) -> list[Finding]:
    """The one to blame is first."""
    found = _diagnoses(folder)
    if folder.damage:
        message = f"{doubts.DAMAGED}, so what it shows may be wrong: {folder.damage[0]}"
        errors = sum(each["severity"] == "error" for each in found)
        found.insert(errors, finding("error", "note", message, damage.REMEDY))
    return found


def summarize(folder: Folder) -> Summary:
    rebuilt: list[RebuiltKernel] = []
    with folder.reading("the rebuilt kernels"):
        rebuilt = swapped.find(folder)
    figures = None
    with folder.reading("the comparison"):
        figures = compared.figures(folder)
    found, spots = findings(folder), blind_spots.find(folder)
    switched_off = (said for part in folder.parts for said in part.process.get("switched_off", []))
    return {
        "format": _FORMAT,
        "outcome": decide(folder, found).outcome,
        "kernels_seen": folder.kernels_seen,
        "kernels_inspected": doubts.kernels_inspected(folder),
        "fuzz": folder.metadata.get("fuzz"),
        "compared": figures,
        "swapped": rebuilt,
        "switched_off": list(dict.fromkeys(switched_off)),
        "not_inspected": spots,
        "findings": found,
    }
