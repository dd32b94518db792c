"""A node of a function, with the types and the names of its tensors worked out."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDefLibrary
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.python.framework import op_def_registry

from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.replay.step import MUST_COMPILE

# The name of each function that is made here.
FUNCTION = "compute"
HANDLES = (tf.resource, tf.variant)


def _tensors(arguments: Any, attrs: Any) -> Iterator[tuple[str, Any]]:
    """The name, as in "values:0", and the dtype of each."""
    for each in arguments:
        if each.type_list_attr:
            types = list(attrs[each.type_list_attr].list.type)
        else:
            count = attrs[each.number_attr].i if each.number_attr else 1
            types = [each.type or attrs[each.type_attr].type] * count
        yield from ((f"{each.name}:{i}", tf.as_dtype(number)) for i, number in enumerate(types))


class Node:
    def __init__(self, definition: Any, functions: Mapping[str, Any]) -> None:
        self.name, self.op = str(definition.name), str(definition.op)
        self.inputs = [each for each in definition.input if not each.startswith("^")]
        self.callee = functions.get(self.op)
        self.signature = self.callee.signature if self.callee else op_def_registry.get(self.op)
        # Without its name, its inputs and its private attributes, so that equal ops are equal.
        self.bare = NodeDef(op=self.op)
        for each in self.signature.attr:
            known = each.name in definition.attr
            self.bare.attr[each.name].CopyFrom(
                definition.attr[each.name] if known else each.default_value
            )
        # Step.plain_library has put a compiled function in this op's place.
        self.is_stand_in = bool(self.callee) and MUST_COMPILE in definition.attr
        if self.is_stand_in:
            self.bare.attr[MUST_COMPILE].b = True
        self.arguments = list(_tensors(self.signature.input_arg, self.bare.attr))
        self.results = list(_tensors(self.signature.output_arg, self.bare.attr))
        self.dtypes = {dtype for _, dtype in (*self.arguments, *self.results)}

    def has(self, *traits: Trait) -> bool:
        return any(has_trait(self.op, trait) for trait in traits)

    @functools.cached_property
    def key(self) -> bytes:
        return bytes(self.bare.SerializeToString(deterministic=True))

    @functools.cached_property
    def constant(self) -> Any:
        proto = self.bare.attr["value"].tensor
        return tf.io.parse_tensor(proto.SerializeToString(), proto.dtype)

    def with_floats(self, dtype: Any) -> "Node":
        """The same op for a wider type of float."""

        def widened(number: int) -> int:
            old = tf.as_dtype(number)
            return int(
                (dtype if old.is_floating and old.size < dtype.size else old).as_datatype_enum
            )

        copy = NodeDef()
        copy.CopyFrom(self.bare)
        for value in copy.attr.values():
            if value.type:
                value.type = widened(value.type)
            elif value.list.type:
                value.list.type[:] = [*map(widened, value.list.type)]
        return Node(copy, {})

    def alone(self) -> Any:
        """A library whose function runs only this node."""
        builder = Builder()
        names = [builder.argument(dtype) for _, dtype in self.arguments]
        for name, (_, dtype) in zip(builder.add(self, names), self.results, strict=True):
            builder.result(name, dtype, through_identity=False)
        if self.callee:
            builder.library.function.append(self.callee)
        return builder.library


class Builder:
    """Makes a function. Its methods take and give the names of tensors."""

    def __init__(self) -> None:
        self.library = FunctionDefLibrary()
        self._function = self.library.function.add()
        self._signature = self._function.signature
        self._signature.name = FUNCTION

    def _node(self, op: str, inputs: Sequence[str]) -> Any:
        name = f"t{len(self._function.node_def)}"
        return self._function.node_def.add(name=name, op=op, input=inputs)

    def argument(self, dtype: Any, shape: Any = None) -> str:
        slot = len(self._signature.input_arg)
        self._signature.input_arg.add(name=f"x{slot}", type=dtype.as_datatype_enum)
        if shape is not None:
            self._function.arg_attr[slot].attr["_output_shapes"].list.shape.append(shape.as_proto())
        return f"x{slot}"

    def constant(self, tensor: Any) -> str:
        node = self._node("Const", ())
        node.attr["dtype"].type = tensor.dtype.as_datatype_enum
        node.attr["value"].tensor.ParseFromString(tf.io.serialize_tensor(tensor).numpy())
        return f"{node.name}:output:0"

    def add(self, node: Node, inputs: Sequence[str]) -> list[str]:
        added = self._node(node.op, inputs)
        added.MergeFrom(node.bare)
        if node.signature.is_stateful:
            self._signature.is_stateful = True
            self._signature.control_output.append(added.name)
            self._function.control_ret[added.name] = added.name
        return [f"{added.name}:{name}" for name, _ in node.results]

    def result(self, name: str, dtype: Any, through_identity: bool = True) -> None:
        # As in a traced function. Grappler leaves alone a node that gives a result directly.
        if through_identity:
            identity = self._node("Identity", [name])
            identity.attr["T"].type = dtype.as_datatype_enum
            name = f"{identity.name}:output:0"
        result = f"y{len(self._signature.output_arg)}"
        self._signature.output_arg.add(name=result, type=dtype.as_datatype_enum)
        self._function.ret[result] = name
