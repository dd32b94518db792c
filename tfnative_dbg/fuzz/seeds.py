"""Corpus entries from the calls that a recording has saved."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.framework.tensor_pb2 import TensorProto

from tfnative_dbg.errors import Error
from tfnative_dbg.findings.advice import command_for
from tfnative_dbg.fuzz.calls import entry_of
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.ops import asked_op
from tfnative_dbg.replay.script import input_files


def _entries(recording: Path, op: Any) -> Iterator[bytes]:
    names = {attribute.name for attribute in op.attr}
    # Only a private op, such as one of oneDNN, is registered under a label.
    names |= {"_kernel"} if op.name.startswith("_") else set()
    for file in sorted(recording.rglob("node.pb")):
        try:
            node = NodeDef.FromString(file.read_bytes())
            inputs = input_files(file.parent)
            tensors = [TensorProto.FromString(each.read_bytes()) for each in inputs]
        except DecodeError as error:
            raise Error(f"the call in {file.parent} is damaged: {error}", "record again") from error
        if op.name in (node.op, asked_op(node.op)):
            attributes = {name: value for name, value in node.attr.items() if name in names}
            yield entry_of(NodeDef(op=op.name, attr=attributes), tensors)


def seeds(recording: Path, op: Any) -> list[bytes]:
    recorded = metadata.read(recording)
    if entries := list(_entries(recording, op)):
        return entries
    raise Error(
        f"{recording} has no saved call of {op.name}",
        command_for(recorded | {"keep_inputs": [op.name]}, "run")
        or f"watch again with keep_inputs={op.name!r}, which saves one for each of its nodes",
    )
