"""The layers that ran in a process, with what became of their tensors."""

from dataclasses import dataclass, field

from tfnative_dbg.findings.model_health.series import FEWEST_STEPS, Series, read_series
from tfnative_dbg.recording.dataflow import Kernel, Output, graphs_as_run
from tfnative_dbg.recording.layers import LayerCall, layer_calls, variable_label
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.process import ProcessRecording


@dataclass
class Model:
    """The layers of one graph."""

    calls: list[LayerCall]
    # For each weight that was updated from a gradient often enough to judge, the kernel that did.
    trained: dict[Output, Kernel]
    series: dict[Output, Series] = field(default_factory=dict)

    def names(self) -> dict[Output, str]:
        """A tensor that leaves several nested layers is named after the innermost."""
        names: dict[Output, str] = {}
        for call in self.calls:
            for tensor, name in call.tensors().items():
                names.setdefault(tensor, name)
        return names

    def name_of(self, tensor: Output) -> str:
        kernel = tensor.kernel
        other = variable_label(kernel.node) if kernel.reads_variable else kernel.node.name
        return self.names().get(tensor, other)

    def is_loss(self, call: LayerCall) -> bool:
        """A layer has weights, or gives several values for each example."""
        output = self.series.get(call.output) if call.output else None
        return not call.weights and output is not None and bool(output.last["rank"][0] < 2)

    def underflows(self, tensor: Output) -> bool:
        if (series := self.series.get(tensor)) is None:
            return False
        # Zeros alone do not show it, unless they were not zeros before a cast.
        before = (self.series.get(each) for each in _cast_from(tensor))
        is_flushed = not series.peak and any(each and not each.zero_count for each in before)
        is_sure = series.is_float16 and series.steps >= FEWEST_STEPS
        return series.underflows or (is_sure and is_flushed)

    def is_stuck(self, weight: Output) -> bool:
        series = self.series.get(weight)
        return weight in self.trained and series is not None and series.never_changes

    def symptom(self, tensor: Output) -> str:
        """Empty if the tensor has none."""
        series = self.series[tensor]
        if series.grows:
            return f"grew from {series.start:.3g}"
        if self.underflows(tensor):
            return "underflows"
        if tensor.kernel.reads_variable:
            return "never changes" if self.is_stuck(tensor) else ""
        return "all zeros" if series.zero_steps >= (series.steps + 1) // 2 else ""


def _cast_from(tensor: Output) -> list[Output]:
    return tensor.kernel.inputs if has_trait(tensor.kernel.node.op, Trait.CONVERTS) else []


def _trained(kernels: list[Kernel], calls: list[LayerCall]) -> dict[Output, Kernel]:
    writes = [kernel for kernel in kernels if kernel.writes_variable]
    # Adam's gradient reaches a weight only by way of its other variables.
    optimizers = {
        str(each.traced.layer) for each in writes if each.is_backward and each.traced.layer
    }
    updates = {
        (each.node.variable, each.handle): each
        for each in writes
        if each.is_backward or str(each.traced.layer) in optimizers
        # A step may skip its update, to accumulate gradients or after they overflowed.
        if each.node.calls >= FEWEST_STEPS
    }
    return {
        weight: update
        for call in calls
        for weight in call.weights
        if (update := updates.get((weight.kernel.node.variable, weight.kernel.handle)))
    }


def _judged(model: Model) -> list[Output]:
    tensors = [t for c in model.calls for t in (*c.tensors(), *c.inputs, *c.gradients_out)]
    return [*tensors, *(source for tensor in tensors for source in _cast_from(tensor))]


def models(part: ProcessRecording) -> list[Model]:
    """A layer that is in several graphs is judged by the one that trained it most often."""

    def weight_of(kernels: list[Kernel]) -> tuple[int, int]:
        training = (kernel.node.calls for kernel in kernels if kernel.is_backward)
        return max(training, default=0), max(kernel.node.calls for kernel in kernels)

    found, seen = [], set[tuple[str, str]]()
    for kernels in sorted(graphs_as_run(part), key=weight_of, reverse=True):
        every = {(call.scope, str(call.layer)): call for call in layer_calls(kernels)}
        if calls := [call for key, call in every.items() if key not in seen]:
            found.append(Model(calls, _trained(kernels, calls)))
        seen.update(every)
    series = read_series(part, (tensor for model in found for tensor in _judged(model)))
    for model in found:
        model.series = series
    return found
