"""The first kernels whose outputs held an infinity and a NaN."""

from typing import Any

from tfnative_dbg.findings.finding import Finding, at_call, finding, gdb_command, inputs_of, tensor
from tfnative_dbg.recording.columns import health_table
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.layout import Records, Unread
from tfnative_dbg.recording.part import Part


def _holds(records: Records, *classes: str) -> Any:
    return sum(records[name] for name in classes) > 0


def _describe(folder: Folder, part: Part, call: Records, what: str, severity: str) -> Finding:
    node = part.nodes[int(call["node"][0])]
    outputs = health_table(part, call[call["is_input"] == 0])
    place = "an XLA cluster" if node.is_xla else node.op or "an unlisted kernel"
    found = finding(
        "nonfinite",
        severity,
        f"the first {what} came out of {place}",
        "run it again with jit_compile=False" if node.is_xla else gdb_command(folder, node.op),
    )
    return (found | at_call(outputs[0], node)) | {
        "inputs": inputs_of(part, call, node),
        "outputs": [tensor(str(row.slot), row) for row in outputs],
    }


def _first(folder: Folder, *classes: str) -> tuple[Part, Records] | None:
    candidates = []
    for part in folder.parts:
        pinned = part.pinned
        if len(bad := pinned[(pinned["is_input"] == 0) & _holds(pinned, *classes)]):
            first = bad[bad["time_ns"].argmin()]
            time = int(first["time_ns"]) + part.clock_offset
            candidates.append((time, part, pinned[pinned["call"] == first["call"]]))
    return min(candidates, key=lambda candidate: candidate[0])[1:] if candidates else None


def find(folder: Folder) -> list[Finding]:
    findings = []
    if nan := _first(folder, "nan"):
        findings.append(_describe(folder, *nan, "NaN", "error"))
    if infinity := _first(folder, "neg_inf", "pos_inf"):
        part, call = infinity
        inputs = call[call["is_input"] == 1]
        # One that was handed in, as a mask is, may be meant. One computed from numbers is not.
        numbers = inputs["unread"] != Unread.NOT_NUMBERS
        computed = numbers.any() and not _holds(inputs, "neg_inf", "pos_inf").any()
        if not _holds(call, "nan").any():
            severity = "error" if computed and not nan else "note"
            findings.append(_describe(folder, part, call, "infinity", severity))
    return findings
