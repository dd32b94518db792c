"""What was saved of a failing call, for `tfndbg replay`."""

import re
import shlex
from pathlib import PurePath

from tfnative_dbg.findings import advice
from tfnative_dbg.findings.model import Evidence, MissingInput, SavedCall, Tensor
from tfnative_dbg.recording.metadata import Metadata
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.process import ProcessRecording

_HAS_EFFECTS = re.compile(r"PyFunc|File|Save|Merge.*Checkpoints|Rpc|Print|Summary|Debug")
_LARGEST_MB = 1_000_000


def _why_missing(dtype: str, tensor: Tensor | None) -> str:
    if dtype in ("resource", "variant"):
        return f"a {dtype}"
    unread = (tensor and tensor["not_inspected"]) or ""
    if "accelerator" in unread:
        return "in accelerator memory"
    return "overwritten" if "overwritten" in unread else "too large"


def saved_call(
    part: ProcessRecording, calls: list[int], node_id: int, found: Evidence
) -> SavedCall | None:
    """Describes the first of `calls` that was saved. They are all calls of one node."""
    folders = (part.folder / f"call-{call}" for call in calls)
    if not (folder := next((each for each in folders if (each / "node.pb").exists()), None)):
        return None
    node, tensors = part.nodes[node_id], dict(enumerate(found["inputs"]))
    names = dict(enumerate(node.arguments))
    missing: list[MissingInput] = [
        {"name": names.get(slot) or str(slot), "reason": _why_missing(dtype, tensors.get(slot))}
        for slot, dtype in enumerate(node.input_dtypes)
        if not (folder / f"input-{slot}.pb").exists()
    ]
    return {"folder": f"{part.name}/{folder.name}", "missing": missing}


def can_run_alone(op: str) -> bool:
    return not _HAS_EFFECTS.search(op)


def replayed_node(op: str) -> str:
    """Its name in a replay: the op's, as in eager code. No node's name can start with `_`."""
    return op.lstrip("_")


def how_to_save(found: Evidence, metadata: Metadata) -> str | None:
    """The rerun that would save the inputs that are missing, if there is one."""
    missing = saved["missing"] if (saved := found.get("saved")) else []
    reasons, node = {each["reason"] for each in missing}, found.get("node")
    if not (node and reasons and reasons <= {"overwritten", "too large"}):
        return None
    changes: Metadata = {"keep_inputs": [*dict.fromkeys([*metadata.get("keep_inputs", []), node])]}
    if "too large" in reasons:
        changes["max_mb"] = min(round(metadata.get("max_mb", 256) * 16), _LARGEST_MB)
    arguments = ", ".join(f"{name}={value!r}" for name, value in changes.items())
    return advice.command_for(metadata | changes, "run") or f"watch again with {arguments}"


def replay_flags(part: ProcessRecording, node: Node, metadata: Metadata) -> list[str]:
    """The run's flags that bear on this kernel. Another kernel's --debug does not."""
    general = ("--source=", "--sanitize=")
    return advice.rebuilding_flags(part, node, metadata) or [
        flag for flag in advice.run_flags(metadata) if flag.startswith(general)
    ]


def next_step(
    part: ProcessRecording, found: Evidence, metadata: Metadata, command: str = "gdb --replay"
) -> str | None:
    """A replay if all inputs were saved, or the rerun that would save them, or else None."""
    saved = found.get("saved")
    if not (saved and (known := advice.find_node([part], found["ran_as"], found["node"]))):
        return None
    node = known[1]
    # Of the kernels that only forward a buffer, those that can fail are calls, conds and loops.
    calls_functions = node.is_xla or node.passes
    has_code = node.file or advice.is_in_wheel(node) or advice.rebuilding_flags(*known, metadata)
    library = [] if has_code or not metadata.get("guard") else advice.library_flags(node)
    if calls_functions or not ((has_code or library) and can_run_alone(node.ran_as)):
        return None
    if saved["missing"]:
        return how_to_save(found, metadata)
    if library and (script := advice.replayed_script(metadata)):
        return (
            f"send {script} to the maker of {PurePath(node.library).name}; if you have its source, "
            "`--debug FILE.cc --sanitize address` gives the line"
        )
    # A recording stands for its first finding, which the crash of its only process is.
    recording = part.folder.parent
    is_first = (found.get("signal") or found.get("sanitizer")) and len(
        [*recording.glob("process-*")]
    ) == 1
    call = recording if is_first else recording / saved["folder"]
    if library:
        # A debugger has no line to show.
        return shlex.join(["tfndbg", "replay", str(call), *library])
    return shlex.join(["tfndbg", *command.split(), str(call), *replay_flags(*known, metadata)])
