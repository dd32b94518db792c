"""A stand-alone script for a saved call. All that comes from the recording goes in as literals."""

import inspect
import keyword
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from google.protobuf import message, text_format
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow.python.framework import op_def_registry

from tfnative_dbg.errors import Error
from tfnative_dbg.findings.saved import can_run_alone, replayed_node
from tfnative_dbg.recording.saved_steps import is_step
from tfnative_dbg.replay.step import Step
from tfnative_dbg.replay.step_script import step_script

# A saved call's node has this attribute if it failed there, and not in its kernel.
IN_SHAPE_FUNCTION = "_tfndbg_in_shape_function"
_LARGEST_LITERAL = 64
_START = """\
# Runs one {op} kernel. It failed with TensorFlow {version}.
import os
from math import inf, nan

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "{onednn}"
import tensorflow as tf

"""
LOAD = """
def load(name, dtype):
    path = os.path.join(os.path.dirname(__file__), name)
    return tf.io.parse_tensor(tf.io.read_file(path), dtype)


"""
_IN_A_GRAPH = """
# Only a graph can name this kernel. Its inputs are fed, so that nothing is folded away.
from google.protobuf import text_format

with tf.Graph().as_default() as graph:
    fed = [tf.compat.v1.placeholder(x.dtype, name=f"input{{i}}") for i, x in enumerate(inputs)]
definition = graph.as_graph_def()
text_format.Parse({node!r}, definition.node.add())
config = tf.compat.v1.ConfigProto()
config.graph_options.rewrite_options.disable_meta_optimizer = True
with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
    [op] = tf.import_graph_def(definition, return_elements=[{name!r}], name="")
    print(session.run(op.outputs or op, {{t.name: x.numpy() for t, x in zip(fed, inputs)}}))
"""
_TRACED = """

@tf.function(autograph=False)
def traced(*given):
    inputs = given or constants
    {call}

# Tracing calls the shape function: with the values, without the sizes, and without the ranks.
constants = inputs
sizeless = [tf.TensorSpec([None] * x.shape.rank, x.dtype) for x in inputs]
for given in ([], sizeless, [tf.TensorSpec(None, x.dtype) for x in inputs]):
    try:
        traced.get_concrete_function(*given)
    except ValueError as error:
        print(error)
"""


class CustomOp(NamedTuple):
    definition: Any
    loader: str  # an expression for the module that has its function


def library_loader(library: Path) -> str:
    return f"tf.load_op_library({str(library)!r})"


def op_in_library(saved: Path, library: Path) -> CustomOp:
    """Loads the library, which must have the op of the saved call."""
    try:
        name = NodeDef.FromString((saved / "node.pb").read_bytes()).op
        module = tf.load_op_library(str(library))
    except (OSError, message.DecodeError) as error:
        raise Error(f"the call in {saved} is damaged: {error}", "record again") from error
    except tf.errors.OpError as error:
        raise Error(f"cannot load {library}: {error.message}", "name the op's library") from None
    if not hasattr(module, name.replace(">", "_")):
        raise Error(f"{library} has no op {name}", "name the op's library, or its source")
    return CustomOp(op_def_registry.get(name), library_loader(library))


def _dtype(number: int) -> str:
    dtype = tf.as_dtype(number)
    return f"tf.{dtype.name}" if hasattr(tf, dtype.name) else f"tf.as_dtype({number})"


def tensor_text(proto: Any, file: Path) -> str:
    """An expression for the tensor. A large one is written to `file`, beside the script."""
    dtype, shape = tf.as_dtype(proto.dtype), [dim.size for dim in proto.tensor_shape.dim]
    plain = dtype.is_floating or dtype.is_integer or dtype.is_bool or dtype == tf.string
    if 0 in shape:
        # As a kernel makes it, with no buffer at all.
        return f"tf.fill({shape}, tf.zeros([], {_dtype(proto.dtype)}))"
    values = tf.make_ndarray(proto)
    flat = values.ravel().astype(float) if dtype.is_floating else values.ravel()
    if plain and flat.size > 1 and (flat == flat[0]).all():
        flat = flat[:1]
    if plain and flat.size <= _LARGEST_LITERAL and len(text := repr(flat.tolist())) < 2000:
        return f"tf.constant({text}, {_dtype(proto.dtype)}, shape={shape})"
    file.unlink(missing_ok=True)
    file.write_bytes(proto.SerializeToString())
    return f"load({file.name!r}, {_dtype(proto.dtype)})"


def attribute_text(value: Any) -> str | None:
    """None for one that has no short literal."""
    if (kind := value.WhichOneof("value")) == "list":
        fields = [(field.name, items) for field, items in value.list.ListFields()]
        name, items = fields[0] if fields else ("i", [])
    else:
        name, items = kind, [getattr(value, kind)]
    literals: dict[str, Callable[[Any], str]] = dict.fromkeys("sifb", repr)
    literals |= {"type": _dtype, "shape": lambda shape: f"tf.{tf.TensorShape(shape)!r}"}
    if name not in literals:
        return None
    texts = [*map(literals[name], items)]
    return f"[{', '.join(texts)}]" if kind == "list" else texts[0]


def call_text(node: Any, op: Any, module: str, inputs: Sequence[str]) -> str | None:
    """A call of the op's Python function, unless an attribute cannot be written in one."""
    arguments: dict[str, str | None] = {}
    start, inferred = 0, set()
    for each in op.input_arg:
        inferred |= {each.type_attr, each.number_attr, each.type_list_attr}
        if listed := each.number_attr or each.type_list_attr:
            count = node.attr[listed].i or len(node.attr[listed].list.type)
            arguments[each.name] = f"[{', '.join(inputs[start : (start := start + count)])}]"
        else:
            arguments[each.name], start = inputs[start], start + 1
    for attribute in (each for each in op.attr if each.name in node.attr):
        if attribute.name not in inferred and node.attr[attribute.name] != attribute.default_value:
            arguments[attribute.name] = attribute_text(node.attr[attribute.name])
    if None in arguments.values() or any(map(keyword.iskeyword, arguments)):
        return None
    if module == "tf.raw_ops":
        # Python has its own names for some inputs, such as `axis` for `reduction_indices`.
        known = inspect.signature(getattr(tf.raw_ops, op.name)).parameters
        others = (name for name in [*known][: len(op.input_arg)] if name not in arguments)
        arguments = {k if k in known else next(others, ""): v for k, v in arguments.items()}
        if "" in arguments:
            return None
    listed = ", ".join(f"{name}={value}" for name, value in arguments.items())
    # As AvoidPythonReserved, in tensorflow/python/framework/python_op_gen.cc, spells a namespace.
    return f"{module}.{op.name.replace('>', '_')}({listed})"


def _in_a_graph(node: Any, count: int) -> str:
    inputs = [f"input{index}" for index in range(count)]
    # Of the private attributes, only the label picks a kernel.
    attributes = {k: v for k, v in sorted(node.attr.items()) if k == "_kernel" or k[0] != "_"}
    name = replayed_node(node.op)
    alone = NodeDef(name=name, op=node.op, input=inputs, device="/CPU:0", attr=attributes)
    return _IN_A_GRAPH.format(name=name, node=text_format.MessageToString(alone, as_one_line=True))


def input_files(saved: Path) -> list[Path]:
    """In the order of their slots."""
    return sorted(saved.glob("input-*.pb"), key=lambda file: (len(file.name), file.name))


def _script(saved: Path, folder: Path, custom: CustomOp | None) -> str:
    node = NodeDef.FromString((saved / "node.pb").read_bytes())
    if (op := custom.definition if custom else op_def_registry.get(node.op)) is None:
        raise Error(f"{node.op!r} is not one of TensorFlow's ops", "give its source with --debug")
    if not can_run_alone(op.name) or any(
        v.HasField("func") or v.list.func for v in node.attr.values()
    ):
        raise Error(
            f"{op.name} acts beyond its tensors, and is not run alone",
            "run the whole script with `tfndbg gdb`",
        )
    files = input_files(saved)
    tensors = [tensor_text(TensorProto.FromString(f.read_bytes()), folder / f.name) for f in files]
    start = _START.format(op=op.name, version=tf.__version__, onednn=int(op.name[:4] == "_Mkl"))
    module = "ops" if custom else "tf.raw_ops"
    has_function = custom or hasattr(tf.raw_ops, op.name)
    names = [f"inputs[{slot}]" for slot in range(len(files))]
    call = has_function and call_text(node, op, module, names)
    ending = f"print({call})\n" if call else _in_a_graph(node, len(files))
    if call and IN_SHAPE_FUNCTION in node.attr:
        ending = _TRACED.format(call=ending)
    return "".join(
        [
            start,
            "import tfnative_dbg as dbg\n\n" if custom and custom.loader.startswith("dbg.") else "",
            f"ops = {custom.loader}\n" if custom else "",
            LOAD if any(text.startswith("load(") for text in tensors) else "",
            "inputs = [\n",
            *(f"    {text},\n" for text in tensors),
            "]\n",
            ending,
        ]
    )


def write_script(saved: Path, script: Path, custom: CustomOp | None = None) -> None:
    if is_step(saved):
        write_text(saved, script, lambda: step_script(Step.read(saved), script.parent))
    else:
        write_text(saved, script, lambda: _script(saved, script.parent, custom))


def write_text(saved: Path, script: Path, text_of: Callable[[], str]) -> None:
    try:
        script.parent.mkdir(exist_ok=True)
        text = text_of()
        # An existing file may be a symlink, so replace it and do not write through it.
        script.unlink(missing_ok=True)
        script.write_text(text, "utf-8")
    except OSError as error:
        raise Error(
            f"cannot write {script}: {error.strerror}", "copy the recording elsewhere"
        ) from error
    except (message.DecodeError, LookupError, TypeError, ValueError) as error:
        raise Error(f"the call in {saved} is damaged: {error}", "record again") from error
