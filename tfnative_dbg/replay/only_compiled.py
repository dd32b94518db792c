"""Finds the first op of a saved step that is bad when compiled, and finite op by op."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tensorflow.python.eager import context
from tensorflow.python.framework import function_def_to_graph

from tfnative_dbg.recording.saved_steps import RerunResult
from tfnative_dbg.replay.step import Step, renamed
from tfnative_dbg.watch.reruns import badness, described

_PREFIX = "tfndbg_"


class _Form:
    """The step, compiled or op by op, as a function that returns any of its tensors."""

    def __init__(self, name: str, library: Any, prefix: str, call: Callable[..., Any]) -> None:
        self._call, self._variants = call, 0
        for function in renamed(library, prefix).function:
            context.context().add_function_def(function)
            if function.signature.name == prefix + name:
                self._function = function

    def results(self) -> list[Any]:
        signature = self._function.signature
        return list(self._call(signature.name, len(signature.output_arg)))

    def values(self, tensors: Sequence[Any]) -> list[Any]:
        function = type(self._function)()
        function.CopyFrom(self._function)
        self._variants += 1
        function.signature.name += f"_variant{self._variants}"
        for field in ("output_arg", "control_output"):
            function.signature.ClearField(field)
        for field in ("ret", "control_ret"):
            function.ClearField(field)
        for index, tensor in enumerate(tensors):
            function.signature.output_arg.add(
                name=f"{_PREFIX}{index}", type=tensor.dtype.as_datatype_enum
            )
            function.ret[f"{_PREFIX}{index}"] = _name_in_function(tensor)
        context.context().add_function_def(function)
        return [each.numpy() for each in self._call(function.signature.name, len(tensors))]


def _name_in_function(tensor: Any) -> str:
    """A FunctionDef names a tensor by the op's own name for that output."""
    op, index = tensor.op, tensor.value_index
    if op.type == "Placeholder":
        return str(op.name)
    for argument in op.op_def.output_arg:
        count = op.get_attr(argument.number_attr) if argument.number_attr else 1
        count = len(op.get_attr(argument.type_list_attr)) if argument.type_list_attr else count
        if index < count:
            return f"{op.name}:{argument.name}:{index}"
        index -= count
    raise ValueError(f"{tensor.name} is no output of its op")


def _is_float(tensor: Any) -> bool:
    return bool(tensor.dtype.is_floating or tensor.dtype.is_complex)


def _first_worse(tensors: list[Any], compiled: _Form, plain: list[Any]) -> int | None:
    values = zip(compiled.values(tensors), plain, strict=True)
    if (
        first := next((i for i, (a, b) in enumerate(values) if badness(a) > badness(b)), None)
    ) is not None:
        return first
    # Returning every tensor kept XLA from the rewrite that goes wrong. So return one at a time, and
    # walk back from the last one that is worse.
    index_of = {tensor.name: index for index, tensor in enumerate(tensors)}

    def is_worse(index: int) -> bool:
        return badness(compiled.values([tensors[index]])[0]) > badness(plain[index])

    ends = (i for i, each in enumerate(tensors) if not any(map(_is_float, _made_from(each))))
    while (worse := next(filter(is_worse, ends), None)) is not None:
        first = worse
        ends = (index_of[each.name] for each in tensors[worse].op.inputs if each.name in index_of)
    return first


def _made_from(tensor: Any) -> list[Any]:
    return [output for op in tensor.consumers() for output in op.outputs]


def badness_of(tensors: Sequence[Any]) -> list[int]:
    return [badness(each.numpy()) if _is_float(each) else 0 for each in tensors]


def search(
    step: Step, call: Callable[..., Any], variables: list[Any], when_plain: list[int]
) -> Iterator[RerunResult]:
    """Yields nothing unless compiling makes the step worse, and then ever more exact results.

    `call` and `variables` are those of the step's script. `when_plain` has the badness of its
    results and variables.
    """
    compiled = _Form(step.function, step.compiled_library(), f"{_PREFIX}compiled_", call)
    when_compiled = badness_of([*compiled.results(), *variables])
    if not any(a > b for a, b in zip(when_compiled, when_plain, strict=True)):
        return
    yield {"outcome": "only compiled"}
    plain = _Form(step.function, step.plain_library(), f"{_PREFIX}plain_", call)
    [definition] = (f for f in step.safe_library().function if f.signature.name == step.function)
    graph = function_def_to_graph.function_def_to_graph(definition)
    # A graph lists each op after its inputs.
    tensors = [each for op in graph.get_operations() for each in op.outputs if _is_float(each)]
    expected = plain.values(tensors)
    if (first := _first_worse(tensors, compiled, expected)) is None:
        return
    op = tensors[first].op
    given = {tensor.name: value for tensor, value in zip(tensors, expected, strict=True)}
    names = [each.name for each in op.op_def.input_arg]
    value = compiled.values([tensors[first]])[0]
    yield {
        "graph": step.function,
        "node": op.name,
        "op": op.type,
        "inputs": [
            described(names[min(slot, len(names) - 1)], given[each.name])
            for slot, each in enumerate(op.inputs)
            if each.name in given
        ],
        "outputs": [described("compiled", value), described("plain", expected[first])],
    }
