"""Reads the findings that `tfndbg fuzz` has stored."""

import json
import shlex
from pathlib import Path

from tfnative_dbg.errors import Error
from tfnative_dbg.findings.advice import GUARD_FLAG, only_kernel_flags
from tfnative_dbg.findings.finding import finding
from tfnative_dbg.findings.model import Evidence, Finding, FuzzDetails, Kind
from tfnative_dbg.recording.folder import Folder

FINDINGS, FINDING, CALL, SCRIPT, LOG = "findings", "finding.json", "call", "repro.py", "log.txt"
_ORDER = ("sanitizer", "signal", "check", "timeout")


class StoredFinding(Evidence):
    """finding.json, which has only the keys that the fuzzer knows."""

    kind: Kind
    message: str


def stored(folder: Path) -> StoredFinding:
    found: StoredFinding = json.loads((folder / FINDING).read_bytes())
    return found


def details_of(found: Evidence) -> FuzzDetails:
    if (details := found["fuzz"]) is None:
        raise KeyError("fuzz")
    return details


def kernel_flags(folder: Path) -> list[str]:
    """The flags that build a finding's kernel, with the sanitizers if it takes them to fail."""
    details = details_of(stored(folder))
    flags = only_kernel_flags(details["kernels"])
    is_rebuilt = details["failure"] == "sanitizer" and GUARD_FLAG not in flags
    return [*flags, "--sanitize=address,undefined"] if is_rebuilt else flags


def _next_step(folder: Path, details: FuzzDetails) -> str:
    if details["mended"]:
        return shlex.join(["rm", "-r", str(folder)])
    # A call that cannot be written as a script cannot be replayed either.
    if not (folder / SCRIPT).exists():
        return shlex.join(["cat", str(folder / LOG)])
    return shlex.join(["tfndbg", "gdb", "--replay", str(folder), *kernel_flags(folder)])


def _read(folder: Path, top: Path) -> Finding:
    known = stored(folder)
    details, script = details_of(known), folder / SCRIPT
    del details["kernels"]
    found: Finding = {**finding(known["kind"], "error", "", _next_step(folder, details)), **known}
    found["saved"] = {"folder": str((folder / CALL).relative_to(top)), "missing": []}
    details |= {"folder": str(folder), "script": str(script) if script.exists() else None}
    if details["mended"]:
        found |= {"severity": "note", "message": f"no longer found: {found['message']}"}
    return found


def _order(found: Finding) -> tuple[int, bool]:
    details = details_of(found)
    return _ORDER.index(details["failure"]), not details["fails_on_stock"]


def find(folder: Folder) -> list[Finding]:
    files = [*folder.path.glob(FINDING), *sorted(folder.path.glob(f"{FINDINGS}/*/{FINDING}"))]
    # A fuzzer that was killed may have left a partly written folder.
    whole = (file.parent for file in files if file.parent.suffix != ".new")
    try:
        return sorted((_read(each, folder.path) for each in whole), key=_order)
    except (ValueError, KeyError, TypeError) as error:
        raise Error(f"a finding in {folder.path} is damaged: {error!r}", "fuzz again") from error
