"""A birth in the user's terms: the batch, the example, the variables, and the growth before it."""

from collections.abc import Sequence
from typing import NamedTuple

from tfnative_dbg.findings import examples
from tfnative_dbg.findings.finding import tensors_of
from tfnative_dbg.findings.model import Evidence
from tfnative_dbg.findings.nonfinite import growth
from tfnative_dbg.findings.nonfinite.births import Birth, Cause
from tfnative_dbg.recording.contexts import Context, contexts
from tfnative_dbg.recording.node import python_line
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.propagation import Flow


class Variables(NamedTuple):
    names: list[str]
    # Whether the value went into them as it came, with nothing computed from it.
    loaded: bool


def variables(part: ProcessRecording, flow: Flow) -> Variables:
    """Those that had the flow's value in the first call in which any had it."""
    found = [each for each in part.call_details["variable"] if each[1]["start"] == flow.start]
    if not found:
        return Variables([], False)
    first, loaded = found[0][0][["function", "step"]], "used" not in found[0][1]
    names = [fields["name"] for key, fields in found if key[["function", "step"]] == first]
    layers = (op.layer for op in part.graphs.ops() if op.layer)
    owners = {each["name"].lower() for each in layers if each["kind"] == "optimizer"}

    def is_bookkeeping(name: str) -> bool:
        """An optimiser's variables and a metric's totals are listed after the weights."""
        return name.lower().partition("/")[0] in owners or name.endswith(("total", "count"))

    return Variables(sorted(names, key=lambda name: (is_bookkeeping(name), name)), loaded)


def in_call(
    part: ProcessRecording, context: Context, seen_in: ProcessRecording, birth: Birth
) -> Evidence:
    """For a birth in the context's call. `seen_in` is `part`, or the recording of a rerun."""
    hop = birth.hop
    outputs = tensors_of(seen_in, hop.tensors, hop.node)["outputs"]
    op = None if birth.folded else examples.traced_op(seen_in, hop.node)
    trend = growth.trend(context.get("results")) if birth.cause is Cause.COMPUTED else None
    # Once the weights are huge, it is chance which example overflows first.
    row = None if trend else examples.row_of(context, op, outputs)
    return examples.in_batch(part, context, row) | {"trend": trend}


def _in_data(part: ProcessRecording, births: Sequence[Birth]) -> Evidence:
    """For a value that was bad before any step got it, or that was born in eager code."""
    birth, flows = births[0], {each.flow.id for each in births}
    own = [each for each in contexts(part) if not flows.isdisjoint(each["flows"])]
    found: Evidence = {}
    if birth.hop.node.eager and birth.cause is Cause.COMPUTED and own:
        found = examples.on_stack(own[0], birth.source_op.python)
        if birth.source_op.gradient_of:
            found.pop("layer", None)
    for context in own:
        row = examples.fed_row(context, nan=True)
        if row is None and not birth.nan:
            row = examples.fed_row(context, nan=False)
        if row is not None:
            batch = context["batch"]
            if birth.cause is Cause.FED and batch and batch["made_at"]:
                found["python"] = python_line(*batch["made_at"])
            return found | examples.in_batch(part, context, row)
    return found


def evidence(part: ProcessRecording, births: Sequence[Birth]) -> Evidence:
    """`births` have one place in the program. The first is the one that is shown."""
    birth = births[0]
    function, step = birth.hop.key[["function", "step"]].tolist()[0]
    context = examples.context_of_call(part, part.functions.get(function), step)
    # A pipeline works ahead, on other batches than that of the call which started it.
    in_step = birth.source_op.graph in context.get("graphs", ()) or birth.hop.node.is_xla
    if birth.cause is Cause.COMPUTED and in_step:
        found = in_call(part, context, part, birth)
    else:
        found = _in_data(part, births)
    files = (f["file"] for key, f in part.call_details["file"] if key["call"] == birth.hop.call)
    return found | {
        "example": examples.in_file(found.get("example"), next(files, None)),
        "variables": variables(part, birth.flow).names,
    }
