"""What became of the NaNs whose birth the allow-list let pass."""

import numpy as np

from tfnative_dbg.findings.nonfinite.births import Cause, Judge
from tfnative_dbg.recording.graphs import matches
from tfnative_dbg.recording.layout import FlowFlag, Type
from tfnative_dbg.recording.metadata import Metadata
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.propagation import has_nan, read_flows

_ONLY_COPY = (Trait.PASSES, Trait.MOVES, Trait.PLUMBING)


def _nodes_with_nan(part: ProcessRecording) -> list[Node]:
    bad = {number: node for number, node in part.nodes.items() if node.nonfinite_calls}
    # A node's totals do not tell a NaN from an infinity. Only its tensor records do.
    if part.ring.dropped(Type.TENSOR):
        return list(bad.values())
    batches = part.ring.batches(Type.TENSOR)
    numbers = {n for batch in batches for n in np.unique(batch["node"][has_nan(batch)]).tolist()}
    return [node for number, node in bad.items() if number in numbers]


def where_nan_spread(part: ProcessRecording, options: Metadata) -> str | None:
    """None if each stayed within its call, or was handed back with nothing computed from it."""
    if not (patterns := options.get("allow")):
        return None
    births = filter(None, map(Judge(part, options).birth, read_flows(part)))
    if not any(
        birth.cause is Cause.ALLOWED and birth.nan and FlowFlag.LEFT in birth.flow.flags
        for birth in births
    ):
        return None
    nodes = _nodes_with_nan(part)
    if any(has_trait(node.op, Trait.WRITES_VARIABLES) for node in nodes):
        return "reached a variable"
    for node in nodes:
        source_op = part.graphs.source_op(node)
        computes = not (node.passes or any(has_trait(node.op, each) for each in _ONLY_COPY))
        if computes and not matches(node, source_op, patterns):
            return f"spread to {source_op.op}"
    return None
