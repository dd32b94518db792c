"""What to do about a birth."""

import glob
import shlex
from collections.abc import Sequence
from pathlib import PurePath

from tfnative_dbg.findings import advice, saved
from tfnative_dbg.findings.model import Evidence
from tfnative_dbg.findings.nonfinite import user_terms
from tfnative_dbg.findings.nonfinite.births import Birth, Cause
from tfnative_dbg.recording.graphs import SourceOp, own_name, producer
from tfnative_dbg.recording.layout import FlowFlag
from tfnative_dbg.recording.metadata import Metadata
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.process import ProcessRecording

_MOST_INPUTS = 3
_NO_FILTERS: Metadata = {
    "ops": [],
    "nodes": [],
    "every": 1,
    "watch_fn": None,
    "thread_name_filter": None,
}


def _place(source_op: SourceOp) -> str:
    line = source_op.python
    return f"{glob.escape(PurePath(line.file).name)}:{line.line}" if line else ""


def _pattern(part: ProcessRecording, node: Node, source_op: SourceOp) -> str:
    """Matches this node alone. Its line would not: all of a Keras model has the line of `fit`."""
    name, place = own_name(node, source_op), _place(source_op)
    # A name with no scope may also be that of an op, as Log is.
    is_unique = "/" in name and all(
        other.python == source_op.python for other in part.graphs.ops() if other.name == name
    )
    return glob.escape(name) + ("" if is_unique or not place else f"@{place}")


def _allowing(births: Sequence[tuple[ProcessRecording, Birth]], options: Metadata) -> str:
    nodes: dict[tuple[str, str], tuple[ProcessRecording, Node, SourceOp]] = {}
    for part, birth in births:
        found = [(birth.hop.node, birth.source_op)]
        # The NaN that an allowed infinity turns into would be reported in its place.
        if not birth.nan and FlowFlag.HAS_NAN in birth.flow.flags:
            last = birth.flow.hops[-1].node
            found.append((last, part.graphs.source_op(last)))
        nodes |= {(own_name(node, op), _place(op)): (part, node, op) for node, op in found}
    patterns = [_pattern(*each) for each in nodes.values()]
    if advice.is_launched(options):
        return f"if that is meant, add {shlex.join(w for p in patterns for w in ('--allow', p))}"
    return f"if that is meant, watch with allow={[*options.get('allow', []), *patterns]!r}"


def _inputs(part: ProcessRecording, birth: Birth) -> list[str]:
    """Names for `history` of what the kernel was given. Eager code has none, only its line."""
    node = birth.hop.node
    kernels = {each.name: each for each in part.nodes.values() if each.graph == node.graph}
    names = [
        name
        for name, dtype in zip(node.inputs, node.input_dtypes, strict=False)
        if not node.eager and producer(name) in kernels and dtype.startswith(("float", "bfloat"))
    ]
    return [*dict.fromkeys(names)][:_MOST_INPUTS] or [_place(birth.source_op) or node.name]


def _showing_inputs(part: ProcessRecording, birth: Birth, options: Metadata) -> str:
    """How the kernel's inputs developed over the steps, which only the level "full" records."""
    names = _inputs(part, birth)
    if not advice.is_launched(options):
        calls = " and ".join(f"run.history({name!r})" for name in names)
        first = "" if options.get("level") == "full" else 'watch with level="full", and then '
        return f"{first}see how its inputs developed, with {calls}"
    if options.get("level") != "full":
        # Stopping keeps later steps from evicting those that led up to the birth.
        return advice.command_for(options | {"level": "full", "stop_on_nan": True}, "run") or ""
    report = ["tfndbg", "report", str(part.folder.parent), "--history"]
    return " && ".join(shlex.join([*report, name]) for name in names)


def taming(found: Evidence) -> str | None:
    """The advice for a finding whose step has diverged."""
    if not ((trend := found.get("trend")) and trend["optimizer"]):
        return None
    return "training has diverged: lower the learning rate, scale the inputs, or clip the gradients"


def next_step(
    births: Sequence[tuple[ProcessRecording, Birth]], found: Evidence, options: Metadata
) -> str:
    """`births` all have the same place in the program. `found` describes the first."""
    part, birth = births[0]
    node = birth.hop.node
    if not birth.is_error:
        return _allowing(births, options)
    in_cluster = node.is_xla and birth.cause is Cause.COMPUTED
    if (in_cluster or birth.device) and not options.get("rerun", True):
        return advice.command_for(options | {"rerun": True}, "run") or "watch with rerun=True"
    if in_cluster and not options.get("xla", True):
        return "take jit_compile=True off its function, or switch off automatic clustering"
    if in_cluster:
        return advice.command_for(options | {"xla": False}, "run") or "watch again with xla=False"
    if (birth.infinity or birth).device:
        if options.get("level") == "full":
            return "start the watch before that tensor is made"
        full = advice.command_for(options | {"level": "full"}, "run")
        return full or 'watch again with level="full"'
    if birth.cause is Cause.UNSEEN:
        return advice.command_for(options | _NO_FILTERS, "run") or "watch again without filters"
    if birth.cause is Cause.FED and user_terms.variables(part, birth.flow).loaded:
        return "load an earlier save, or check how these values are made"
    if (birth.infinity or birth).cause is Cause.FED:
        return "check the data where it is made"
    if birth.cause is not Cause.COMPUTED or birth.folded:
        return "check the values that this line uses"
    # A stock kernel is all but sure to be right about its inputs. The user's own C++ may not be.
    is_suspect = advice.is_launched(options) and not (advice.is_in_wheel(node) or birth.infinity)
    replay = saved.next_step(part, found, options) if is_suspect else None
    return replay or taming(found) or _showing_inputs(part, birth, options)
