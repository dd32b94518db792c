"""A failure, as the fields of a finding."""

from pathlib import PurePath
from typing import Any

import tensorflow as tf
from google.protobuf import text_format

from tfnative_dbg.findings import fuzz
from tfnative_dbg.findings.crash import sanitizer
from tfnative_dbg.findings.model import FailureKind, Kind, Tensor
from tfnative_dbg.fuzz.calls import Call, Input, argument_names
from tfnative_dbg.fuzz.failures import Failure
from tfnative_dbg.fuzz.server import Stage
from tfnative_dbg.replay.script import attribute_text

_KINDS: dict[FailureKind, Kind] = {
    "check": "crash",
    "signal": "crash",
    "sanitizer": "sanitizer",
    "timeout": "hang",
}
_PARTS = {
    Stage.KERNEL: "",
    Stage.CONSTRUCTOR: "the constructor of ",
    Stage.SHAPE_FUNCTION: "the shape function of ",
}
_SHOWN_VALUES = 8


def _tensor(name: str, tensor: Input) -> Tensor:
    shown = tensor.elements[:_SHOWN_VALUES]
    values = tf.make_ndarray(Input(tensor.dtype, (len(shown),), shown).proto())
    texts = [*map(str, values)]
    if shown != tensor.elements:
        texts.append("...")
    return {
        "name": name,
        "dtype": tf.as_dtype(tensor.dtype).name,
        "shape": tensor.shape,
        "health": None,
        "not_inspected": "made by the fuzzer",
        "values": ", ".join(texts),
    }


def finding(failure: Failure, call: Call, op: Any) -> fuzz.StoredFinding:
    frames = failure.frames
    place = f" at {PurePath(frames[0].file).name}:{frames[0].line}" if frames else ""
    names = argument_names(op, call.node)
    what = failure.violation.headline(names) if failure.violation else failure.error
    found: fuzz.StoredFinding = {
        "kind": _KINDS[failure.kind],
        "message": f"{what}, in {_PARTS[failure.stage]}{op.name}{place}",
        "op": op.name,
        "ran_as": op.name,
        "attributes": {
            name: attribute_text(value) or text_format.MessageToString(value, as_one_line=True)
            for name, value in sorted(call.node.attr.items())
        },
        "inputs": [*map(_tensor, names, call.inputs)],
        "signal": failure.signal,
        "fuzz": {"failure": failure.kind, "stock": None, "fails_on_stock": None, "mended": False},
    }
    if failure.violation:
        report = failure.violation.report(names, [])
        return found | {"sanitizer": report | {"log": fuzz.LOG}, "stack": [*failure.stack]}
    if failure.kind == "sanitizer":
        return found | {"sanitizer": sanitizer.details(failure.error, failure.text, fuzz.LOG)}
    stack = [frame.as_json() | {"library": None, "offset": None} for frame in frames]
    return found | {"stack": stack or [*failure.stack]}
