"""Replaces a birth that could not be watched with what the rerun of its step found."""

import math
import re
import shlex
import textwrap
from collections.abc import Sequence

from tfnative_dbg.errors import Error
from tfnative_dbg.findings import advice, examples
from tfnative_dbg.findings.finding import at_call, finding, tensors_of
from tfnative_dbg.findings.model import Evidence, Finding
from tfnative_dbg.findings.nonfinite import bad_values, user_terms
from tfnative_dbg.findings.nonfinite.bad_values import Group
from tfnative_dbg.findings.nonfinite.next_step import taming
from tfnative_dbg.recording.columns import call_table
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.layout import Type
from tfnative_dbg.recording.metadata import Metadata
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.saved_steps import (
    LIMIT_IN_CAPS,
    RERUN,
    RerunResult,
    SavedStep,
    saved_steps,
)

_LONGEST_REASON = 140
# A step is kept in half of the journal, which has a quarter of the size cap.
_CAP_PER_KEPT_BYTE = 10
_WHY_NOT_SAVED = {
    "too many": "too many steps had been saved already",
    "no device memory": "the device had no memory to spare for holding the step",
    "overwritten": "the step cannot be rerun, since it updates rows of a variable in place",
    "not written": "the step could not be saved for a rerun",
}


def _with_cap(options: Metadata, megabytes: float) -> str:
    cap = math.ceil(max(megabytes, 2 * options.get("max_mb", 0)))
    return advice.command_for(options | {"max_mb": cap}, "run") or f"watch again with max_mb={cap}"


def _replay(step: SavedStep, options: Metadata) -> str:
    if not step.has_tensors:
        return _with_cap(options, step.size / 1e6 * _CAP_PER_KEPT_BYTE)
    if options.get("temporary"):
        return 'watch with out="DIR", and then run: tfndbg replay DIR --watch full'
    return shlex.join(["tfndbg", "replay", str(step.folder), "--watch", "full"])


def _op_by_op(step: SavedStep, options: Metadata) -> str:
    """Watches the whole job in place of one step."""
    changes: Metadata = {}
    if any(node.is_xla for node in step.part.nodes.values()):
        changes["xla"] = False
    if ":CPU:" not in step.node.device or not step.node.is_xla:
        changes["level"] = "full"
    arguments = ", ".join(f"{name}={value!r}" for name, value in changes.items()).replace("'", '"')
    return advice.command_for(options | changes, "run") or f"watch again with {arguments}"


def _saved(step: SavedStep) -> Evidence:
    folder = f"{step.part.name}/{step.folder.name}"
    return {"saved": {"folder": folder, "missing": []}} if step.has_tensors else {}


def _adding(outer: Finding, remark: str, next_step: str, *evidence: Evidence) -> Finding:
    message = f"{outer['message']}; {remark}"
    return finding("nonfinite", outer["severity"], message, next_step, outer, *evidence)


def _not_rerun(step: SavedStep, outer: Finding, options: Metadata) -> Finding:
    remedy = _op_by_op(step, options)
    if result := step.result():
        why = f"it could not be rerun: {result.get('message')}"
    elif step.has_tensors:
        why, remedy = "it was saved, and has not been rerun", _replay(step, options)
    elif step.state == "too large":
        why = f"at {step.size / 1e6:.0f} MB, the step was too large to hold for a rerun"
        remedy = _with_cap(options, 1.1 * step.size / 1e6 / LIMIT_IN_CAPS)
    else:
        why = _WHY_NOT_SAVED.get(step.state, "the saved step is not in this recording")
    return _adding(outer, why, remedy, _saved(step))


def kernel_words(message: str) -> str:
    """The kernel's own words, without the tags that the executor puts around them."""
    said = re.sub(r"\{\{.*?\}\}|\[\[.*?\]\]|\[Op:\w+\]", "", message)
    return textwrap.shorten(said, _LONGEST_REASON, placeholder=" ...")


def _failed_kernel(rerun: Folder, result: RerunResult, value: str) -> list[Finding]:
    for part in rerun.parts:
        failed = part.ring.select(Type.CALL, lambda calls: calls["status"] != 0)
        # A function's kernel fails because one inside it did, and the rest are cancelled.
        for row, key in zip(call_table(part, failed), failed, strict=True):
            node = part.nodes[int(key["node"])]
            if node.passes or row.status == "CANCELLED":
                continue
            where, pinned = at_call(part, row, node), part.kept(Type.TENSOR)
            message = f"{value} born in {where['op']}, which raises when it is not compiled"
            message += f": {kernel_words(result.get('message', '')) or row.status}"
            tensors = tensors_of(part, pinned[pinned["call"] == key["call"]], node)
            return [
                finding("nonfinite", "error", message, "", where, tensors, {"cause": "computed"})
            ]
    return []


def _only_compiled(step: SavedStep, result: RerunResult, outer: Finding) -> Finding:
    graphs, name = step.part.graphs, result["node"]
    source = graphs.named(result["graph"], name) or graphs.named(step.node.graph, name)
    where: Evidence = {
        "op": result["op"],
        "ran_as": result["op"],
        "node": name,
        "cause": "computed",
        "kernel": None,
        "attributes": None,
        "python": source.python if source else None,
        "callers": list(source.callers) if source else [],
        "layer": source.layer if source else None,
        "gradient_of": source.gradient_of if source else None,
        "inputs": result["inputs"],
        "outputs": result["outputs"],
        "path": [],
    }
    message = f"{_value(step)} born in {result['op']}, only when it is compiled"
    return finding("nonfinite", "error", message, outer["next"], outer, where)


def _value(step: SavedStep) -> str:
    return "NaN" if step.nan else "infinity"


def _device(step: SavedStep, name: str | None) -> str:
    """Where the job ran the node of that name."""
    if step.node.is_xla:
        return step.node.device
    nodes = [node for node in step.part.nodes.values() if node.graph == step.node.graph]
    unread = (node for node in (step.node, *nodes) if ":CPU:" not in node.device)
    return next((node for node in nodes if node.name == name), next(unread, step.node)).device


def _in_job(inner: Finding, step: SavedStep, options: Metadata) -> Finding:
    """Moves a finding of the rerun to the call of the job that was rerun."""
    where: Evidence = {
        "worker": step.part.name,
        "device": _device(step, inner["node"]),
        "function": step.function,
        "step": step.step or None,
        "path": [hop | {"step": step.step or None} for hop in inner["path"]],
        "rerun": {"reproduced": True, "only_compiled": False},
        # The rerun's variables are copies, with other names.
        "variables": [],
    }
    if saved := inner["saved"]:
        folder = f"{step.part.name}/{step.folder.name}/{RERUN}/{saved['folder']}"
        where["saved"] = saved | {"folder": folder}
    next_step = taming(inner) or _replay(step, options)
    return finding("nonfinite", "error", inner["message"], next_step, inner, where, _saved(step))


def _errors_in_rerun(step: SavedStep, options: Metadata) -> list[Finding]:
    if not (result := step.result()) or result["outcome"] not in ("error", "raised"):
        return []
    try:
        rerun = Folder(step.folder / RERUN)
    except Error:
        return []
    context = examples.context_of_call(step.part, step.function, step.step)
    found: list[Finding] = [
        {**each, **user_terms.in_call(step.part, context, part, birth)}
        for each, _, part, birth in bad_values.groups(rerun.parts, rerun.metadata)
        # In the job, a bad argument was either seen where it was fed, or came from a device.
        if each["severity"] == "error"
        and (each["cause"] != "fed" or has_trait(each["op"] or "", Trait.GETS_NEXT))
    ]
    if result["outcome"] == "raised" and not found:
        in_batch = examples.in_batch(step.part, context, None)
        found = [{**each, **in_batch} for each in _failed_kernel(rerun, result, _value(step))]
    return [_in_job(each, step, options) for each in found]


def _unexplained(outer: Finding, step: SavedStep, options: Metadata) -> Finding:
    result = step.result()
    if not result or result["outcome"] == "failed":
        return _not_rerun(step, outer, options)
    outcome, replay = result["outcome"], _replay(step, options)
    rerun: Evidence = _saved(step) | {
        "rerun": {
            "reproduced": outcome in ("error", "spread"),
            "only_compiled": outcome == "only compiled",
        }
    }
    if outcome == "only compiled":
        found = _adding(outer, "it is bad only when compiled", replay, rerun)
        return _only_compiled(step, result, found) if "op" in result else found
    if outcome == "finite":
        why = result.get("inexact") or "it may depend on the device, or on timing"
        remark = f"it did not come back in a rerun on the CPU: {why}"
        return _adding(outer, remark, _op_by_op(step, options), rerun)
    if outcome == "spread":
        remark = f"in a rerun, a NaN that the allow-list let pass {result['message']}"
        return _adding(outer, remark, replay, rerun)
    if outcome == "raised":
        return _adding(
            outer, f"its rerun failed: {kernel_words(result.get('message', ''))}", replay, rerun
        )
    return _adding(outer, "a rerun shows that the step was given it", replay, rerun)


def _steps_of(group: Group, steps: Sequence[SavedStep]) -> list[SavedStep]:
    if group.finding["cause"] not in ("computed", "unseen"):
        return []
    return [s for s in steps if any((s.part.name, node) in group.starts for node in s.nodes)]


def _is_meant(step: SavedStep) -> bool:
    return (step.result() or {}).get("outcome") == "meant"


def _explained(group: Group, steps: Sequence[SavedStep], options: Metadata) -> list[Finding]:
    outer = group.finding
    for step in steps:
        if found := _errors_in_rerun(step, options):
            return [
                each | {"count": outer["count"], "variables": outer["variables"]} for each in found
            ]
    if unexplained := [step for step in steps if not _is_meant(step)]:
        return [_unexplained(outer, unexplained[0], options)]
    if group.starts - {(step.part.name, node) for step in steps for node in step.nodes}:
        return [outer]
    remark = "in a rerun, it was a value that the program supplies or allows"
    rerun: Evidence = {"rerun": {"reproduced": True, "only_compiled": False}}
    note = _adding(outer, remark, _replay(steps[0], options), rerun, _saved(steps[0]))
    return [note | {"severity": "note"}]


def all_steps(parts: Sequence[ProcessRecording]) -> list[SavedStep]:
    return [step for part in parts for step in saved_steps(part)]


def identity(found: Finding) -> tuple[object, ...]:
    """Findings of the same fault have the same."""
    return found["cause"], found["op"], str(found["python"] or found["node"]), found["gradient_of"]


def find(parts: Sequence[ProcessRecording], options: Metadata) -> list[Finding]:
    """Every finding about NaNs and infinities."""
    groups, steps = bad_values.groups(parts, options), all_steps(parts)
    found, claimed = [], set()
    for group in groups:
        own = _steps_of(group, steps)
        claimed |= {step.folder for step in own}
        found += _explained(group, own, options) if own else [group.finding]
    # A step that was given a bad value may also have made one of its own.
    for step in steps:
        if step.folder not in claimed:
            found += (f for f in _errors_in_rerun(step, options) if f["cause"] == "computed")
    distinct: dict[object, Finding] = {}
    for each in sorted(found, key=lambda each: each["severity"] != "error"):
        distinct.setdefault(identity(each) if each["rerun"] else id(each), each)
    return list(distinct.values())


def next_to_rerun(parts: Sequence[ProcessRecording], options: Metadata) -> SavedStep | None:
    """The first saved step whose rerun could explain an error, unless an earlier one has."""
    steps = all_steps(parts)
    if not (waiting := [step for step in steps if step.has_tensors and not step.result()]):
        return None
    if any(each["rerun"] and each["severity"] == "error" for each in find(parts, options)):
        return None
    groups = bad_values.groups(parts, options)
    for step in waiting:
        if step.bad_inputs or any(_steps_of(group, [step]) for group in groups):
            return step
    return None
