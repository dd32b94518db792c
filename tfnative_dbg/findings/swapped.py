"""How often each rebuilt kernel ran, and what ran where it did not."""

from typing import TypedDict

from tfnative_dbg.findings.advice import is_launched
from tfnative_dbg.findings.blind_spots import some_of
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.metadata import SwappedOp
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.ops import asked_op
from tfnative_dbg.recording.process import ProcessRecording


class RebuiltKernel(TypedDict):
    op: str
    library: str
    calls: int | None
    note: str | None


def _is_file(name: str) -> bool:
    """A redirected file is listed like an op, whose name never has a dot."""
    return "." in name


def _calls(part: ProcessRecording, swap: SwappedOp) -> int | None:
    """A process that died could not store its count, so fall back on the hook's."""
    if swap["calls"] is not None or part.journal.header is None or _is_file(swap["op"]):
        return swap["calls"]
    return sum(
        node.calls + node.filtered_calls
        for node in part.nodes.values()
        if (node.ran_as, node.library) == (swap["op"], swap["library"])
    )


def _instead(op: str, nodes: list[Node], dtypes_option: str) -> str:
    if _is_file(op):
        return "nothing called its redirected functions"
    if stock := [node for node in nodes if node.ran_as == op]:
        if elsewhere := some_of(n.device for n in stock if ":CPU:" not in n.device):
            return f"it ran on {elsewhere}, and only CPU kernels are rebuilt"
        dtypes = (n.input_dtypes or n.output_dtypes for n in stock)
        return (
            f"the stock kernel ran, on {some_of(dtype for some in dtypes for dtype in some)}; "
            f"rebuild other dtypes with {dtypes_option}, and swap before a session or iterator "
            "is made"
        )
    if others := some_of(n.ran_as for n in nodes if op in (n.op, *n.merged_ops)):
        return f"{others} ran in its place"
    if clusters := some_of(node.name for node in nodes if node.is_xla):
        return f"XLA, which uses no kernels, ran {clusters}; try jit_compile=False"
    if ran := some_of((node.ran_as for node in nodes if not node.ran_as.startswith("_")), 20):
        return f"what ran: {ran}"
    return "no other kernel was recorded either"


def find(folder: Folder) -> list[RebuiltKernel]:
    totals: dict[tuple[str, str], list[int | None]] = {}
    asked: dict[tuple[str, str], bool | None] = {}
    for part in folder.parts:
        for swap in part.process.get("swapped", []):
            key = asked_op(swap["op"]), swap["library"]
            totals.setdefault(key, []).append(_calls(part, swap))
            asked[key] = swap["asked"]
    nodes = [node for part in folder.parts for node in part.nodes.values() if node.is_listed]
    used = {library for (_, library), counts in totals.items() if any(counts)}
    option = "--dtypes" if is_launched(folder.metadata) else "dbg.swap(dtypes=...)"
    swapped: list[RebuiltKernel] = []
    for (op, library), counts in totals.items():
        known = [count for count in counts if count is not None]
        calls = sum(known) if known else None
        # A file can hold dozens of ops that nobody asked about.
        if calls or asked[op, library] or (asked[op, library] is None and library not in used):
            note = f"never ran: {_instead(op, nodes, option)}" if calls == 0 else None
            swapped.append({"op": op, "library": library, "calls": calls, "note": note})
    return swapped
