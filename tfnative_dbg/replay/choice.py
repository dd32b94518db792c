"""Finds the call that a recording has saved, and the command that runs it again."""

import sys
from dataclasses import dataclass
from pathlib import Path

from tfnative_dbg.errors import Error
from tfnative_dbg.findings.model import Finding
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.report.summary import findings


@dataclass(frozen=True)
class Replay:
    finding: Finding
    saved: Path
    script: Path

    @property
    def op(self) -> str:
        return self.finding["op"] or ""

    @property
    def ran_as(self) -> str:
        return self.finding["ran_as"] or ""

    @property
    def command(self) -> list[str]:
        return [sys.executable, "-m", "tfnative_dbg.replay", str(self.saved), str(self.script)]

    @property
    def variables(self) -> dict[str, str]:
        return {"TF_ENABLE_ONEDNN_OPTS": str(int(self.ran_as.startswith("_Mkl")))}


def choose(path: Path) -> Replay:
    found = next(iter(findings(Folder(path))), None)
    if found is None or not found["saved"]:
        why = f"no call was saved for: {found['message']}" if found else "it has no finding"
        raise Error(f"{path} has no kernel to run again: {why}", f"tfndbg report {path}")
    if missing := found["saved"]["missing"]:
        names = ", ".join(f"{each['name']} ({each['reason']})" for each in missing)
        raise Error(
            f"{found['op']} cannot run alone, since these inputs were not saved: {names}",
            found["next"],
        )
    return Replay(found, path / found["saved"]["folder"], path / "replay" / "replay.py")
