"""Writes a stand-alone script for a saved step. Nothing from the recording goes in as code."""

import shutil
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfnative_dbg.errors import Error
from tfnative_dbg.recording.saved_steps import needs_onednn, read_result
from tfnative_dbg.replay.step import IN_THE_JOB, Step

_SCRIPT = """\
# Runs one saved step on the CPU. It gave a NaN or an infinity with TensorFlow {version}.
# With --compiled it runs as the job ran it, and with --plain op by op.
import os
import sys

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "{onednn}"
import tensorflow as tf
from tensorflow.core.framework import function_pb2, node_def_pb2, tensor_pb2
from tensorflow.python.eager import context

COMPILED = {compiled}
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_visible_devices([cpu])
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * {cpus})
tf.config.set_soft_device_placement(True)
# Grappler does not rewrite what XLA compiles.
tf.config.optimizer.set_experimental_options({{"disable_meta_optimizer": {is_compiled}}})
variables, iterators = [], []


def read(name, message):
    with open(os.path.join(os.path.dirname(__file__), name), "rb") as file:
        return message.FromString(file.read())


def parsed(proto):
    return tf.io.parse_tensor(proto.SerializeToString(), proto.dtype)


def tensor(slot):
    return parsed(read(f"input-{{slot}}.pb", tensor_pb2.TensorProto))


def variable(slot):
    variables.append(tf.Variable(tensor(slot)))
    return variables[-1].handle


def iterator(slot):
    saved = read(f"iterator-{{slot}}.pb", node_def_pb2.NodeDef).attr
    elements = [tuple(map(parsed, saved[str(i)].list.tensor)) for i in range(len(saved))]
    data = tf.data.Dataset.from_tensors(elements[0] if elements else 0).take(len(elements))
    for element in elements[1:]:
        data = data.concatenate(tf.data.Dataset.from_tensors(element))
    iterators.append(iter(data))
    return iterators[-1]._iterator_resource


def inputs():
    variables.clear()
    return [
{inputs}    ]


def call(name, count):
    return context.context().call_function(name.encode(), inputs(), count) or []


context.ensure_initialized()
library = read("compiled.pb" if COMPILED else "plain.pb", function_pb2.FunctionDefLibrary)
for function in library.function:
    context.context().add_function_def(function)
results = call({function!r}, {count})
for result in results:
    tf.print(result)
"""


def _input(step: Step, slot: int, argument: Any, folder: Path) -> str:
    """Copies the input's file beside the script, and returns the expression that loads it."""
    is_resource = argument.type == tf.resource.as_datatype_enum
    for name in (f"input-{slot}.pb", f"iterator-{slot}.pb"):
        if (step.folder / name).exists():
            (folder / name).unlink(missing_ok=True)
            shutil.copyfile(step.folder / name, folder / name)
            loader = "iterator" if name.startswith("iterator") else "variable"
            return f"{loader if is_resource else 'tensor'}({slot})"
    what = "a resource other than a variable" if is_resource else "of a kind that cannot be saved"
    raise Error(
        f"the step's input {argument.name} is {what}",
        IN_THE_JOB,
    )


def step_script(step: Step, folder: Path) -> str:
    """Returns the script, and puts the files that it reads in `folder`."""
    signature = step.functions[step.function].signature
    libraries = {"plain.pb": step.plain_library(), "compiled.pb": step.compiled_library()}
    for name, library in libraries.items():
        (folder / name).unlink(missing_ok=True)
        (folder / name).write_bytes(library.SerializeToString())
    # The script shows the fault when it is run with no flag.
    compiled = (read_result(step.folder) or {}).get("outcome") == "only compiled"
    inputs = (_input(step, *each, folder) for each in enumerate(signature.input_arg))
    return _SCRIPT.format(
        version=tf.__version__,
        onednn=int(needs_onednn(step.folder)),
        compiled='"--plain" not in sys.argv' if compiled else '"--compiled" in sys.argv',
        cpus=max(len(step.stand_ins), 1),
        is_compiled=step.is_compiled,
        inputs="".join(f"        {each},\n" for each in inputs),
        function=step.function,
        count=len(signature.output_arg),
    )
