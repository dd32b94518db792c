"""Which batch, row, element and file a finding is about."""

from tfnative_dbg.findings.model import Evidence, Example, Health, Tensor
from tfnative_dbg.recording import grappler
from tfnative_dbg.recording.contexts import Context, contexts
from tfnative_dbg.recording.graphs import SourceOp, read_layer
from tfnative_dbg.recording.node import Node, PythonLine, python_line
from tfnative_dbg.recording.process import ProcessRecording


def context_of_call(part: ProcessRecording, function: str | None, step: int) -> Context:
    found = (
        each
        for each in contexts(part)
        if function and (part.functions.get(each["function"]), each["step"]) == (function, step)
    )
    return next(found, Context())


def traced_op(part: ProcessRecording, node: Node) -> SourceOp | None:
    """The op whose outputs are the kernel's."""
    if node.eager or grappler.is_rearranged(node.name):
        return None
    return part.graphs.named(node.graph, node.name)


def _may_be_every_row(health: Health, first_bad: list[int], rows: int) -> bool:
    """No one example is then at fault."""
    bad = health["nan"] + health["neg_inf"] + health["pos_inf"]
    return (
        rows > 1
        and not first_bad[0]
        and bad >= rows
        and (not bad % rows or bad * rows > health["count"])
    )


def row_of(context: Context, op: SourceOp | None, tensors: list[Tensor]) -> int | None:
    """The row of the batch that has the first bad value. `tensors` are shaped as `op`'s outputs."""
    batch = context.get("batch")
    if not (batch and op and op.position in batch["ops_with_rows"].get(op.graph, ())):
        return None
    for tensor in tensors:
        health, index = tensor["health"], tensor.get("first_bad")
        if health and index and tensor["shape"][0] == batch["size"]:
            # Beside a NaN, the first bad value may be an infinity of a mask.
            is_unsure = health["nan"] and health["neg_inf"]
            return (
                None if is_unsure or _may_be_every_row(health, index, batch["size"]) else index[0]
            )
    return None


def fed_row(context: Context, nan: bool) -> int | None:
    """The first row that was bad when the step got it."""
    if not (batch := context.get("batch")):
        return None
    return batch["nan_row"] if nan else batch["inf_row"]


def in_batch(part: ProcessRecording, context: Context, row: int | None) -> Evidence:
    found: Evidence = {"fit": context.get("fit")}
    if not (batch := context.get("batch")):
        return found
    found["batch"] = batch["saved_as"] and f"{part.name}/{batch['saved_as']}"
    if row is not None:
        found["example"] = {
            "row": row,
            "element": batch["elements"][row],
            "file": batch["files"][row],
        }
    return found


def in_file(known: Example | None, file: str | None, element: int | None = None) -> Example | None:
    if not file:
        return known
    return (known or {"row": None, "element": element, "file": None}) | {"file": file}


def on_stack(context: Context, line: PythonLine | None) -> Evidence:
    """For an eager op. It has nothing unless the context was taken while that line ran."""
    if not context.get("line") or python_line(*context["line"]) != line:
        return {}
    return {
        "callers": [python_line(*each) for each in context["callers"]],
        "layer": context["layer"] and read_layer(*context["layer"]),
        "fit": context["fit"],
    }
