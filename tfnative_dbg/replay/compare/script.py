"""Writes the script that shows a difference. Nothing from the recording goes in as code."""

import re
from pathlib import Path
from typing import Any, cast

import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

from tfnative_dbg.recording import comparisons, metadata
from tfnative_dbg.recording.comparisons import Setup
from tfnative_dbg.recording.names import OPTIMIZERS
from tfnative_dbg.replay import script
from tfnative_dbg.replay.compare.nodes import Node
from tfnative_dbg.replay.compare.programs import settings
from tfnative_dbg.replay.compare.saved import with_shapes
from tfnative_dbg.replay.step import Step

_MOST_LINES = 60
_START = """\
# The result depends on {name}, with TensorFlow {version}. This runs both ways, and prints both.
import os
import subprocess
import sys
from math import inf, nan

if len(sys.argv) < 2:
    runs = [subprocess.run([sys.executable, __file__, side]) for side in ("with", "without")]
    sys.exit(any(run.returncode for run in runs))
ON = sys.argv[1] == "with"
os.environ["TF_ENABLE_ONEDNN_OPTS"] = {onednn}
import tensorflow as tf

tf.config.set_visible_devices(tf.config.list_physical_devices("CPU"))
tf.config.optimizer.set_experimental_options({grappler})

"""
_AS_OPS = """
@tf.function(jit_compile={compiled}, autograph=False)
def compute({arguments}):
{body}    return [{results}]


"""
_AS_LIBRARY = """
def compute(*arguments):
    from tensorflow.core.framework import function_pb2
    from tensorflow.python.eager import context

    with open(os.path.join(os.path.dirname(__file__), "library.pb"), "rb") as file:
        library = function_pb2.FunctionDefLibrary.FromString(file.read())
    for function in library.function:
        if {compiled} and function.signature.name == {function!r}:
            function.attr["_XlaMustCompile"].b = function.attr["_noinline"].b = True
        context.context().add_function_def(function)
    arguments = [getattr(each, "handle", each) for each in arguments]
    return context.context().call_function({function!r}.encode(), arguments, {count}) or []


"""
_END = """\
inputs = [
{inputs}]
try:
    outputs = [*compute(*inputs), *(each for each in inputs if isinstance(each, tf.Variable))]
except tf.errors.OpError as error:
    print(sys.argv[1], "{name}: raises", error.message)
else:
    print(sys.argv[1], "{name}:", {shown})
"""


def _either(on: object, off: object) -> str:
    if on is True and off is False:
        return "ON"
    return repr(on) if on == off else f"{on!r} if ON else {off!r}"


def _as_ops(function: Any, compiled: str, folder: Path) -> str | None:
    """Calls of tf.raw_ops, if the function is short and they can express it."""
    arguments = function.signature.input_arg
    names = {
        each.name: f"x{slot}.handle" if each.type == tf.resource else f"x{slot}"
        for slot, each in enumerate(arguments)
    }
    lines: list[str] = []
    for index, definition in enumerate(function.node_def):
        if not hasattr(tf.raw_ops, definition.op) or len(lines) > _MOST_LINES:
            return None
        node = Node(definition, {})
        if len(node.inputs) < len(definition.input) or not names.keys() >= set(node.inputs):
            return None
        given, outputs = [names[each] for each in node.inputs], [n for n, _ in node.results]
        if node.op == "Identity":
            names[f"{node.name}:{outputs[0]}"] = given[0]
            continue
        if node.op == "Const":
            text = script.tensor_text(node.bare.attr["value"].tensor, folder / f"const-{index}.pb")
            # A tensor that a function captures would be an argument, and no constant.
            call = text if text.startswith("tf.") else None
        else:
            call = script.call_text(node.bare, node.signature, "tf.raw_ops", given)
        if call is None:
            return None
        made = [f"t{len(lines)}" + (f"_{i}" if i else "") for i in range(len(outputs))]
        if len(made) > 1 or any(
            a.number_attr or a.type_list_attr for a in node.signature.output_arg
        ):
            lines.append(f"[{', '.join(made)}] = tf.nest.flatten({call})")
        else:
            lines.append(f"{made[0]} = {call}" if made else call)
        names.update(zip((f"{node.name}:{each}" for each in outputs), made, strict=True))
    return _AS_OPS.format(
        compiled=compiled,
        arguments=", ".join(f"x{slot}" for slot in range(len(arguments))),
        body="".join(f"    {line}\n" for line in lines),
        results=", ".join(names[function.ret[each.name]] for each in function.signature.output_arg),
    )


def _text(saved: Path, folder: Path) -> str:
    stored, step = metadata.read_if_intact(saved / comparisons.SETUP), Step.read(saved)
    # This refuses an op that acts beyond its tensors.
    library = with_shapes(step, step.safe_library())
    [function] = (each for each in library.function if each.signature.name == step.function)
    on, off = settings(cast(Setup, stored), "on"), settings(cast(Setup, stored), "off")
    name, compiled = OPTIMIZERS[stored["optimizer"]], _either(on[0], off[0])
    inputs = []
    for slot, argument in enumerate(function.signature.input_arg):
        proto = TensorProto.FromString((saved / f"input-{slot}.pb").read_bytes())
        text = script.tensor_text(proto, folder / f"input-{slot}.pb")
        inputs.append(f"tf.Variable({text})" if argument.type == tf.resource else text)
    if not (compute := len(library.function) == 1 and _as_ops(function, compiled, folder)):
        (folder / "library.pb").unlink(missing_ok=True)
        (folder / "library.pb").write_bytes(library.SerializeToString())
        count = len(function.signature.output_arg)
        compute = _AS_LIBRARY.format(compiled=compiled, function=step.function, count=count)
    shown = "outputs"
    if at := stored["at"]:
        shown = f"outputs[{int(at['slot'])}].numpy()"
        if index := [*map(int, at["index"] or ())]:
            shown = f'"at {index}", {shown}{index}, "in", {shown}'
    onednn = _either(str(int(on[1])), str(int(off[1])))
    return "".join(
        [
            _START.format(
                name=name, version=tf.__version__, onednn=onednn, grappler=_either(on[2], off[2])
            ),
            script.LOAD if any(re.search(r"^(tf.Variable\()?load", t) for t in inputs) else "",
            compute,
            _END.format(inputs="".join(f"    {t},\n" for t in inputs), name=name, shown=shown),
        ]
    )


def write_script(saved: Path, file: Path) -> None:
    script.write_text(saved, file, lambda: _text(saved, file.parent))
