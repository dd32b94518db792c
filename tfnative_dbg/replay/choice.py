"""Finds the call that a recording has saved, its kernel, and the command that runs it again."""

import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.catalog.selection import dtypes_of, with_dtypes
from tfnative_dbg.errors import Error, notice
from tfnative_dbg.findings import advice, fuzz, saved
from tfnative_dbg.findings.model import Finding
from tfnative_dbg.kernels import sanitizers
from tfnative_dbg.kernels.choice import Choice
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.saved_steps import is_step, needs_onednn
from tfnative_dbg.report.summary import findings

# These choose among the wheel's own code. Any other flag can name code for us to build or to run.
_SAFE_FLAG = re.compile(r"--(debug|dtypes|sanitize)=(\w+)", re.ASCII)


@dataclass(frozen=True)
class Replay:
    finding: Finding
    # What the user named: a recording, or one saved call in it.
    path: Path
    saved: Path
    script: Path
    # The flags that built the kernel in the recorded run. Empty for a stock kernel.
    recorded_flags: Sequence[str]

    @property
    def ran_as(self) -> str:
        return self.finding["ran_as"] or ""

    def command(self, kernels: Choice) -> list[str]:
        paths = filter(None, [self.saved, self.script, kernels.op_library])
        return [sys.executable, "-m", "tfnative_dbg.replay", *map(str, paths)]

    @property
    def needs_guard(self) -> bool:
        return "tensor" in (self.finding["sanitizer"] or {})

    @property
    def variables(self) -> dict[str, str]:
        onednn = needs_onednn(self.saved) if self.is_step else self.ran_as.startswith("_Mkl")
        return {"TF_ENABLE_ONEDNN_OPTS": str(int(onednn))}

    @property
    def is_step(self) -> bool:
        return is_step(self.saved)

    def _dtypes(self) -> list[str]:
        """The call's own dtypes if a default build would lack one of them, and otherwise none."""
        registrations = load_catalog().registrations(self.ran_as)
        tensors = [*self.finding["inputs"], *self.finding["outputs"]]
        used = {each["dtype"] for each in tensors} & set(dtypes_of(registrations))
        return [] if used <= set(dtypes_of(with_dtypes(registrations, ()))) else sorted(used)

    def checked(self, asked: Choice) -> Choice:
        """What the guard found shows again only under a sanitizer."""
        return asked.guarded() if self.needs_guard and not asked.flags.sanitize else asked

    def kernels(self, asked: Choice, command: Sequence[str]) -> Choice:
        """What to build for the replay. `command` is the user's, up to the recording's name."""
        is_stock = self.ran_as in load_catalog()
        if asked.kernels or asked.op_library or not (is_stock or self.recorded_flags):
            return asked
        safe = [found for flag in self.recorded_flags if (found := _SAFE_FLAG.fullmatch(flag))]
        is_safe = len(safe) == len(self.recorded_flags)
        flags = dict.fromkeys([*self.recorded_flags, *asked.as_flags()])
        with_flags = shlex.join(["tfndbg", *command, str(self.path), *flags])
        if not is_stock:
            raise Error(
                f"{self.ran_as} is a custom op, and code that a recording names is used only "
                "if the command names it too",
                with_flags,
            )
        if not is_safe and not asked.known_source:
            notice(f"the recorded run had its own build of {self.ran_as}; to use it: {with_flags}")
        if is_safe and not asked.flags.sanitize:
            checks = sanitizers.checked(each[2] for each in safe if each[1] == "sanitize")
            asked = replace(asked, flags=replace(asked.flags, sanitize=checks))
        built_with = replace(asked.flags, sanitize=sanitizers.compiled(asked.flags.sanitize))
        has_flags = asked.known_source or asked.dtypes or asked.printf or any(astuple(built_with))
        return self.rebuilt(asked) if has_flags or (safe and is_safe) else asked

    def rebuilt(self, asked: Choice) -> Choice:
        """`asked`, with the kernel that really ran, which may be oneDNN's or a fused one."""
        return replace(asked, kernels=[self.ran_as], dtypes=asked.dtypes or self._dtypes())


def _finding(folder: Folder, call: str | None) -> Finding:
    found = findings(folder)
    if call:
        found = [each for each in found if each["saved"] and each["saved"]["folder"] == call]
    if found and found[0]["saved"]:
        return found[0]
    why = f"no call was saved for: {found[0]['message']}" if found else "it has no finding"
    raise Error(
        f"{folder.path / (call or '')} has no kernel to run again: {why}",
        shlex.join(["tfndbg", "report", str(folder.path)]),
    )


def _recorded_flags(folder: Folder, found: Finding) -> list[str]:
    if details := found["fuzz"]:
        flags = fuzz.kernel_flags(Path(details["folder"]))
        return flags if any(flag.startswith("--debug=") for flag in flags) else []
    parts = [part for part in folder.parts if part.name == found["worker"]]
    known = advice.find_node(parts, found["ran_as"], found["node"])
    if not known:
        return []
    return advice.rebuilding_flags(*known, folder.metadata) or advice.library_flags(known[1])


def choose(path: Path) -> Replay:
    """`path` is a recording, which stands for its first finding, or a finding's saved call."""
    is_call = (path / "node.pb").exists() and path.parent.name.startswith("process-")
    folder = Folder(path.parent.parent if is_call else path)
    found = _finding(folder, f"{path.parent.name}/{path.name}" if is_call else None)
    assert found["saved"]
    in_gdb = advice.gdb_command(folder, found["ran_as"] or "", found["node"] or "")
    if not saved.can_run_alone(found["ran_as"] or ""):
        remedy = found["next"] if found["fuzz"] else in_gdb
        raise Error(f"{found['op']} acts beyond its tensors, and is not run alone", remedy)
    if missing := found["saved"]["missing"]:
        names = ", ".join(f"{each['name']} ({each['reason']})" for each in missing)
        raise Error(
            f"{found['op']} cannot run alone, since these inputs were not saved: {names}",
            saved.how_to_save(found, folder.metadata) or in_gdb,
        )
    call, script = folder.path / found["saved"]["folder"], folder.path / "replay" / "replay.py"
    return Replay(found, path, call, script, _recorded_flags(folder, found))
