"""What was saved of a failing call, for `tfndbg replay`."""

import shlex

from tfnative_dbg.findings.finding import command_for
from tfnative_dbg.findings.model import Evidence, MissingInput, SavedCall, Tensor
from tfnative_dbg.recording.metadata import Metadata
from tfnative_dbg.recording.process import ProcessRecording


def _why_missing(dtype: str, tensor: Tensor | None) -> str:
    if dtype in ("resource", "variant"):
        return f"a {dtype}"
    return (
        "overwritten"
        if tensor and "overwritten" in (tensor["not_inspected"] or "")
        else "too large"
    )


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


def next_step(part: ProcessRecording, found: Evidence, metadata: Metadata) -> str | None:
    """A replay if all inputs were saved, or the rerun that would save them."""
    if not (saved := found.get("saved")):
        return None
    reasons = {missing["reason"] for missing in saved["missing"]}
    if not reasons:
        return f"tfndbg gdb --replay {shlex.quote(str(part.folder.parent))}"
    if reasons <= {"overwritten", "too large"}:
        words = ["run", "--keep-inputs", found["node"] or ""]
        if "too large" in reasons:
            words += ["--max-mb", str(round(metadata.get("max_mb", 256) * 16))]
        return command_for(metadata, *words)
    return None
