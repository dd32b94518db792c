"""Names the layer at which a model stops learning, and none of the effects of that."""

import glob
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfnative_dbg.findings import advice
from tfnative_dbg.findings.blind_spots import some_of
from tfnative_dbg.findings.finding import finding, tensor
from tfnative_dbg.findings.model import Finding, Tensor
from tfnative_dbg.findings.model_health.model import Model, models
from tfnative_dbg.findings.model_health.series import GROWTH, Series
from tfnative_dbg.recording.columns import health_table
from tfnative_dbg.recording.dataflow import Output
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.graphs import Layer
from tfnative_dbg.recording.layers import LayerCall
from tfnative_dbg.recording.process import ProcessRecording

_SHOWN_INPUTS = 6


class Cause(NamedTuple):
    # The value of a finding's `cause`.
    name: str
    message: str
    call: LayerCall
    tensor: Output
    # Set if an optimiser is to blame, and not the layer.
    optimizer: Layer | None = None


def _outputs(model: Model) -> Iterator[tuple[LayerCall, Output, Series]]:
    """Of the layers, and not the losses."""
    for call in model.calls:
        if call.output and call.output in model.series and not model.is_loss(call):
            yield call, call.output, model.series[call.output]


def _growing(model: Model) -> Iterator[Cause]:
    """An output may grow to meet large targets, but then the loss and its gradient fall."""
    errors = [call.output for call in model.calls if model.is_loss(call) and call.gradients_out]
    # A loss that is written by hand has no scope, but it gives the last layer its gradient.
    if not errors:
        errors += [call.gradient for call in model.calls if call.gradient][-1:]
    signs = (model.series[each] for each in errors if each and each in model.series)
    if not any(sign.end >= GROWTH * sign.start > 0 for sign in signs):
        return
    # An outlier in the last batch makes everything large too.
    given = (model.series.get(each) for each in model.calls[0].inputs if each.kernel.has_data)
    scale = max([1, *(each.end / each.start for each in given if each and each.start)])
    for call, output, series in _outputs(model):
        if series.grows and series.end >= GROWTH * scale * series.start:
            message = f"training diverges: the output of the layer {call.name} grew from "
            message += f"{series.start:.3g} to {series.end:.3g} in {series.steps} steps"
            yield Cause("growing", f"{message}, and the loss grew too", call, output)
            return


def _dead(model: Model) -> Iterator[Cause]:
    blamed: list[str] = []
    for call, output, series in _outputs(model):
        # A layer that was only initialised with zeros still has gradients, and will learn.
        gradients = [model.series.get(each) for each in call.gradients_out]
        if not (series.stays_zero and gradients and all(g and g.stays_zero for g in gradients)):
            continue
        given = (model.series.get(each) for each in call.inputs if each.kernel.has_data)
        is_effect = any(each is None or each.is_zero for each in given)
        if is_effect or any(scope.startswith(f"{call.scope}/") for scope in blamed):
            continue
        blamed.append(call.scope)
        which = "all" if series.zero_steps == series.steps else f"the last {series.zero_steps} of"
        message = f"the layer {call.name} gave only zeros in {which} {series.steps} steps, "
        yield Cause("zeros", f"{message}so no gradient passes through it", call, output)


def _underflowing(model: Model) -> Iterator[Cause]:
    """The first in the order of the computation, which gradients take backwards."""
    calls = [call for call in model.calls if not model.is_loss(call)]
    outputs = [(call, call.output, "output of", "") for call in calls]
    gradients = [(c, c.gradient, "gradient that reaches", ": scale the loss") for c in calls]
    gradients.sort(key=lambda each: each[1].kernel.numbers[0] if each[1] else 0)
    for call, found, role, remedy in (*outputs, *gradients):
        if found and model.underflows(found):
            message = f"the {role} the layer {call.name} underflowed in float16 in all "
            yield Cause(
                "underflow", f"{message}{model.series[found].steps} steps{remedy}", call, found
            )
            return


def _stuck_weights(model: Model, call: LayerCall) -> list[Output]:
    """A bias alone may have no effect, as before a normalisation, and so no gradient."""
    trained = [weight for weight in call.weights if weight in model.trained]
    stuck = [weight for weight in trained if model.is_stuck(weight)]
    return stuck if stuck == trained else [w for w in stuck if model.series[w].last["rank"][0] > 1]


def _stuck(model: Model) -> Iterator[Cause]:
    """Gradients flow backwards, so they stop at the last layer that does not learn."""
    if not (stuck := [(c, weights) for c in model.calls if (weights := _stuck_weights(model, c))]):
        return
    call, weights = stuck[-1]
    weight = weights[-1]
    steps = model.series[weight].steps
    gradients = (model.series.get(each) for each in call.gradients_out)
    if all(map(model.is_stuck, model.trained)) and any(g and g.peak for g in gradients):
        message = f"no weight changed in {steps} steps, although there were gradients: "
        optimizer = model.trained[weight].traced.layer
        yield Cause("unchanged", f"{message}check the learning rate", call, weight, optimizer)
        return
    message = f"training did not change {some_of(map(model.name_of, weights))} in {steps} steps"
    if earlier := [each.name for each, _ in stuck[:-1]]:
        message += f", nor weights of {some_of(earlier)}"
    yield Cause("unchanged", message, call, weight)


def causes(model: Model) -> list[Cause]:
    """Each kind of trouble can bring about those after it, so only the first one is told."""
    kinds = (list(find(model)) for find in (_growing, _dead, _underflowing, _stuck))
    return next(filter(None, kinds), [])


def _note(folder: Folder, part: ProcessRecording, model: Model, cause: Cause) -> Finding:
    def described(tensors: Sequence[Output | None]) -> list[Tensor]:
        known = [each for each in dict.fromkeys(tensors) if each and each in model.series]
        return [
            tensor(model.name_of(t), health_table(part, model.series[t].last)[0]) for t in known
        ]

    call, name = cause.call, glob.escape(cause.call.name)
    if advice.is_launched(folder.metadata):
        next_step = shlex.join(["tfndbg", "report", str(folder.path), "--history", name])
    else:
        next_step = f"see how the layer developed, with run.history({name!r})"
    layer, kernel = cause.optimizer or call.layer, cause.tensor.kernel
    return finding("model", "note", cause.message, next_step) | {
        "cause": cause.name,
        "op": kernel.traced.op,
        "ran_as": kernel.node.ran_as,
        "node": kernel.node.name,
        "worker": part.name,
        "python": layer["python"] or kernel.traced.python,
        "layer": layer,
        "inputs": described([*call.inputs, *call.weights, call.gradient])[-_SHOWN_INPUTS:],
        "outputs": described([call.output]),
    }


def find(folder: Folder) -> list[Finding]:
    """Workers that train the same model get one note between them."""
    found: dict[tuple[str, str, str], Finding] = {}
    for part in folder.parts if folder.metadata.get("level") == "full" else ():
        for model in models(part):
            for cause in causes(model):
                key = cause.name, cause.call.scope, str(cause.call.layer)
                found.setdefault(key, _note(folder, part, model, cause))
    return list(found.values())
