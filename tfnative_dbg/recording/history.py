"""The health records that a name stands for: a node, an op, a line, a layer or a variable."""

import fnmatch
from collections.abc import Mapping

import numpy as np

from tfnative_dbg.recording.columns import health_table
from tfnative_dbg.recording.dataflow import Output, graphs_as_run, output_key, output_keys
from tfnative_dbg.recording.graphs import matches
from tfnative_dbg.recording.layers import first_reads, layer_calls, subpaths, variable_label
from tfnative_dbg.recording.layout import Records, Type
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.table import Table, objects


def _named_tensors(part: ProcessRecording, pattern: str) -> dict[int, str]:
    """The tensors of the layers and variables that match, by their keys."""

    def is_meant(path: str) -> bool:
        return any(each == pattern or fnmatch.fnmatchcase(each, pattern) for each in subpaths(path))

    found: dict[Output, str] = {}
    for kernels in graphs_as_run(part):
        # A write has a record only if it left a bad value, which may never be read.
        for kernel in (*first_reads(kernels), *(k for k in kernels if k.writes_variable)):
            if is_meant(kernel.node.variable):
                found[Output(kernel, 0)] = variable_label(kernel.node)
        for call in reversed(layer_calls(kernels)):
            if is_meant(call.scope) or is_meant(call.layer["name"]):
                found |= call.tensors()
    return {key: name for tensor, name in found.items() for key in tensor.keys}


def history_table(part: ProcessRecording, name: str) -> tuple[Table, bool]:
    """Also says whether anything has the name, which is a shell pattern and may end in :SLOT."""
    node_name, _, slot = name.rpartition(":")
    has_slot = slot.isdecimal() and "." not in node_name
    pattern = node_name if has_slot else name
    nodes = [
        number
        for number, node in part.nodes.items()
        if matches(node, part.graphs.source_op(node), [pattern])
    ]
    named = _named_tensors(part, pattern)
    records = part.ring.select(
        Type.TENSOR,
        lambda batch: np.isin(batch["node"], nodes) | np.isin(output_keys(batch), list(named)),
    )
    if has_slot:
        records = records[records["slot"] == int(slot)]
    return named_table(part, records, named), bool(nodes or named)


def variable_names(part: ProcessRecording) -> dict[int, str]:
    """For the kernels that read or write one, by the key of the record that has its health."""
    nodes = part.nodes.items()
    return {output_key(number, 0): variable_label(node) for number, node in nodes if node.variable}


def named_table(part: ProcessRecording, records: Records, names: Mapping[int, str]) -> Table:
    """Health rows with a `name`: the one that `names` has for the output's key, or NODE:SLOT."""
    table = health_table(part, records)
    rows = zip(output_keys(records).tolist(), table["node"], table["slot"].tolist(), strict=True)
    column = objects([names.get(key) or f"{node}:{slot}" for key, node, slot in rows])
    return Table({name: table[name] for name in table.columns} | {"name": column})
