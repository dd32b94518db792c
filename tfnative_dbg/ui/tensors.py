"""A node's tensors at one call: their health, their history, and where their values are."""

from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tfnative_dbg.errors import Error
from tfnative_dbg.findings.finding import tensor
from tfnative_dbg.findings.model import Finding, Tensor
from tfnative_dbg.recording import values
from tfnative_dbg.recording.columns import health_table
from tfnative_dbg.recording.layout import Records, Role
from tfnative_dbg.ui.job import Job
from tfnative_dbg.ui.nodes import Entry
from tfnative_dbg.ui.replies import CallTensors, Series, ShownTensor

_MOST_POINTS = 2000
_MOST_TENSORS = 64


def _at(records: Records, step: int | None) -> Records:
    """The records of the last call in `step`, or of the very last call if that is None."""
    records = records if step is None else records[records["step"] == step]
    return records[records["call"] == records["call"][-1]] if len(records) else records


def _described(job: Job, records: Records) -> list[ShownTensor]:
    found: list[ShownTensor] = []
    for row, key in zip(health_table(job.part, records), values.keys_of(records), strict=True):
        stored = values.path_of(job.path, *key).exists()
        reference = "stored:{}:{}:{}".format(*key) if stored else None
        found.append({**tensor(str(row.slot), row), "step": row.step, "value": reference})
    return found


def latest(
    job: Job, numbers: list[int], step: int | None, iteration: int | None
) -> dict[int, ShownTensor]:
    """The first output of each entry that has a record."""
    entries = {number: job.nodes.entries[number].kernels for number in numbers}
    records = job.history.of([kernel for kernels in entries.values() for kernel in kernels])
    if iteration is not None:
        records = records[records["iteration"] <= iteration]
    kernels = records["node"].copy()
    lasts = {n: _at(records[np.isin(kernels, each)], step)[:1] for n, each in entries.items()}
    if not (lasts := {number: last for number, last in lasts.items() if len(last)}):
        return {}
    return dict(zip(lasts, _described(job, np.concatenate([*lasts.values()])), strict=True))


def _from_records(job: Job, entry: Entry, step: int | None) -> CallTensors:
    call = _at(job.history.of(entry.kernels), step)[:_MOST_TENSORS]
    sources = [(job.nodes.entries[number].kernels, slot) for number, slot in entry.inputs]
    made = job.history.of([kernel for kernels, _ in sources[:_MOST_TENSORS] for kernel in kernels])
    if len(call):
        made = made[(made["time_ns"] <= call["time_ns"][0]) & (made["step"] == call["step"][0])]
    names = dict(enumerate(job.part.nodes[entry.kernels[-1]].arguments))
    inputs = []
    for index, (kernels, slot) in enumerate(sources[:_MOST_TENSORS] if len(call) else ()):
        last = made[np.isin(made["node"], kernels) & (made["slot"] == slot)][-1:]
        unknown: ShownTensor = {
            "name": "",
            "dtype": "",
            "shape": None,
            "health": None,
            "not_inspected": "not recorded",
        }
        inputs.append(
            (_described(job, last) or [unknown])[0] | {"name": names.get(index, str(index))}
        )
    at = int(call["step"][0]) if len(call) else None
    return {"inputs": inputs, "outputs": _described(job, call), "step": at}


def _from_stop(job: Job, stop: Any) -> CallTensors:
    call = int(stop._key["call"][0])

    def shown(tensors: list[Any], role: Role) -> list[ShownTensor]:
        return [
            each | {"value": None if each.not_inspected else f"paused:{call}:{role:d}:{index}"}
            for index, each in enumerate(tensors)
        ]

    outputs, inputs = shown(stop["outputs"], Role.OUTPUT), shown(stop["inputs"], Role.INPUT)
    return {"outputs": outputs, "inputs": inputs, "step": stop.step}


def _shown(tensor: Tensor) -> ShownTensor:
    """ShownTensor only adds optional keys, which mypy will not take as a widening."""
    return cast(ShownTensor, tensor)


def _from_finding(job: Job, found: Finding) -> CallTensors:
    call = found["saved"]["folder"].rpartition("-")[2] if found["saved"] else None

    def saved(slot: int, each: Tensor) -> ShownTensor:
        is_saved = each["health"] and (job.path / f"call-{call}/input-{slot}.pb").exists()
        return _shown(each) | {"value": f"saved:{call}:{Role.INPUT:d}:{slot}" if is_saved else None}

    inputs = [saved(*each) for each in enumerate(found["inputs"])]
    return {"inputs": inputs, "outputs": [*map(_shown, found["outputs"])], "step": found["step"]}


def of_node(job: Job, number: int, step: int | None, found: Finding | None) -> CallTensors:
    entry, stop = job.nodes.entries[number], job.stop
    if stop and int(stop._key["node"][0]) in entry.kernels and step in (None, stop.step):
        return _from_stop(job, stop)
    if found and (found["inputs"] or found["outputs"]):
        return _from_finding(job, found)
    if not entry.kernels:
        return {"inputs": [], "outputs": [], "step": None}
    return _from_records(job, entry, step)


def _saved_input(path: Path) -> NDArray[Any]:
    try:
        import tensorflow as tf
        from google.protobuf.message import DecodeError
        from tensorflow.core.framework.tensor_pb2 import TensorProto
    except ModuleNotFoundError as error:
        raise Error("a saved input is read with TensorFlow", "install it") from error
    try:
        array: NDArray[Any] = tf.make_ndarray(TensorProto.FromString(path.read_bytes()))
    except DecodeError as error:
        raise Error(f"{path} is damaged", "record again") from error
    return array.view("V2") if array.dtype.name == "bfloat16" else array


def value(job: Job, reference: str) -> NDArray[Any]:
    kind, *numbers = reference.split(":")
    call, role, slot = map(int, numbers)
    if kind == "paused":
        if not (stop := job.stop) or stop._key["call"][0] != call:
            raise Error("the job has gone on, and the value with it", "continue to the node again")
        return values.load(stop[("outputs", "inputs")[role]][slot]._fetch())
    if kind == "saved":
        return _saved_input(job.path / f"call-{call}/input-{slot}.pb")
    return values.load(values.path_of(job.path, call, role, slot))


def over_steps(job: Job, number: int, slot: int) -> Series:
    """Where there are too many calls to draw, a point stands for several."""
    records = job.history.of(job.nodes.entries[number].kernels)
    records = records[(records["slot"] == slot) & (records["unread"] == 0)]
    if not (count := len(records)):
        return {"calls": 0}
    starts = np.arange(0, count, -(-count // _MOST_POINTS))
    steps, finite = records["step"], records["negative"] + records["zero"] + records["positive"]
    by_step = bool((np.diff(steps) > 0).all())
    with np.errstate(all="ignore"):
        sums = np.add.reduceat(np.where(finite, records["mean"] * finite, 0), starts)
        mean = sums / np.add.reduceat(finite, starts)
    return {
        "calls": count,
        "axis": "step" if by_step else "call",
        "x": (steps if by_step else np.arange(1, count + 1))[starts].tolist(),
        "steps": steps[starts].tolist(),
        "mean": mean.tolist(),
        "min": np.minimum.reduceat(records["min"], starts).tolist(),
        "max": np.maximum.reduceat(records["max"], starts).tolist(),
        "nan": np.add.reduceat(records["nan"], starts).tolist(),
        "inf": np.add.reduceat(records["neg_inf"] + records["pos_inf"], starts).tolist(),
    }
