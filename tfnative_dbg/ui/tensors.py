"""A node's tensors at one call: their health, and where their values are."""

from typing import Any, cast

import numpy as np

from tfnative_dbg.findings.finding import tensor, tensors_of
from tfnative_dbg.findings.model import Evidence, Tensor
from tfnative_dbg.recording import values
from tfnative_dbg.recording.columns import health_table
from tfnative_dbg.recording.layout import Records, Role, Type
from tfnative_dbg.ui import calls, findings
from tfnative_dbg.ui.calls import CallRef
from tfnative_dbg.ui.findings import Located
from tfnative_dbg.ui.job import Job
from tfnative_dbg.ui.nodes import VARIABLES, Entry
from tfnative_dbg.ui.replies import CallTensors, ChosenCall, ShownTensor

_MOST_TENSORS = 64
_UNKNOWN: ShownTensor = {
    "name": "",
    "dtype": "",
    "shape": None,
    "health": None,
    "not_inspected": "not recorded",
}
_Sides = tuple[list[ShownTensor], list[ShownTensor]]


def _kernels(job: Job, entry: Entry) -> list[int]:
    """Those whose records show the entry."""
    return entry.kernels + ([] if entry.read is None else job.nodes.entries[entry.read].kernels)


def _described(job: Job, records: Records) -> list[ShownTensor]:
    found: list[ShownTensor] = []
    rows = zip(health_table(job.part, records), records, values.keys_of(records), strict=True)
    for row, record, key in rows:
        stored = values.path_of(job.path, *key).exists()
        reference = "stored:{}:{}:{}".format(*key) if stored else None
        described, ref = tensor(str(row.slot), row), calls.ref_of(record)
        at, call = str(ref), ", ".join(calls.name_of(job.part, ref))
        found.append({**described, "step": row.step, "value": reference, "at": at, "call": call})
    return found


def first_outputs(
    job: Job, numbers: list[int], step: int | None, iteration: int | None, at: CallRef | None
) -> dict[int, ShownTensor]:
    """For each entry that has a record: in the call that goes with `at`, or else in its last."""
    entries = {n: _kernels(job, job.nodes.entries[kernel_entry(job, n, at)]) for n in numbers}
    records = job.history.of([kernel for kernels in entries.values() for kernel in kernels])
    if step is not None:
        records = records[records["step"] == step]
    if iteration is not None:
        records = records[records["iteration"] <= iteration]
    kernels, firsts = records["node"].copy(), {}
    for number, wanted in entries.items():
        own = records[np.isin(kernels, wanted)]
        if len(call := calls.going_with(job.part, own, at) if at else calls.last_call(own)):
            firsts[number] = call[:1]
    if not firsts:
        return {}
    return dict(zip(firsts, _described(job, np.concatenate([*firsts.values()])), strict=True))


def _from_records(job: Job, entry: Entry, records: Records, ref: CallRef) -> _Sides:
    sources = [(job.nodes.entries[n].kernels, slot) for n, slot in entry.inputs[:_MOST_TENSORS]]
    made = job.history.of([kernel for kernels, _ in sources for kernel in kernels])
    # For an update, the record is that of the read before it.
    is_own = ref.node in entry.kernels
    made = made[made["time_ns"] <= ref.time_ns] if is_own else made
    names = dict(enumerate(job.part.nodes[entry.kernels[-1]].arguments))
    inputs = []
    for index, (kernels, slot) in enumerate(sources):
        own = made[np.isin(made["node"], kernels) & (made["slot"] == slot)]
        described = _described(job, calls.going_with(job.part, own, ref, are_inputs=True)) or [
            _UNKNOWN
        ]
        inputs.append(described[0] | {"name": names.get(index, str(index))})
    call = records[records["call"] == ref.call]
    if entry.read is not None:
        call = calls.going_with(job.part, records, ref)
    outputs = _described(job, call[:_MOST_TENSORS])
    if outputs and call["node"][0] not in entry.kernels:
        outputs[0]["name"] = "variable, before the update"
    is_known = outputs or any(each["health"] for each in inputs)
    return (inputs, outputs) if is_known else ([], [])


def _from_stop(stop: Any) -> _Sides:
    call = int(stop._key["call"][0])

    def shown(tensors: list[Any], role: Role) -> list[ShownTensor]:
        return [
            each | {"value": None if each.not_inspected else f"paused:{call}:{role:d}:{index}"}
            for index, each in enumerate(tensors)
        ]

    return shown(stop["inputs"], Role.INPUT), shown(stop["outputs"], Role.OUTPUT)


def _shown(tensor: Tensor) -> ShownTensor:
    """ShownTensor only adds optional keys, which mypy will not take as a widening."""
    return cast(ShownTensor, tensor)


def _from_evidence(job: Job, evidence: Evidence, call: int | None) -> _Sides:
    def saved(slot: int, each: Tensor) -> ShownTensor:
        is_saved = each["health"] and (job.path / f"call-{call}/input-{slot}.pb").exists()
        return _shown(each) | {"value": f"saved:{call}:{Role.INPUT:d}:{slot}" if is_saved else None}

    inputs = [saved(*each) for each in enumerate(evidence["inputs"])]
    return inputs, [*map(_shown, evidence["outputs"])]


def of_finding(job: Job, place: Located) -> CallTensors:
    inputs, outputs = _from_evidence(job, place.finding, place.call and place.call.call)
    return {"inputs": inputs, "outputs": outputs, "step": place.finding["step"]}


def _sides(job: Job, entry: Entry, records: Records, ref: CallRef) -> _Sides:
    """From the source that knows most of this call."""
    if (stop := job.stop) and stop._key["call"][0] == ref.call:
        return _from_stop(stop)
    for place in findings.located(job):
        is_this = place.call and place.call.call == ref.call and place.has_tensors_of_call
        if is_this and place.finding["inputs"]:
            return _from_evidence(job, place.finding, ref.call)
    if len(pinned := (kept := job.part.kept(Type.TENSOR))[kept["call"] == ref.call]):
        return _from_evidence(job, tensors_of(job.part, pinned, job.part.nodes[ref.node]), ref.call)
    return _from_records(job, entry, records, ref)


def _choose(job: Job, entry: Entry, records: Records, at: CallRef | None) -> CallRef | None:
    """The call that goes with `at`, or the last. One that never ended has no records."""
    places = [place.call for place in findings.located(job)]
    others = [ref for ref in places if ref and ref.node in entry.kernels]
    if (stop := job.stop) and (paused := calls.ref_of(stop._key[0])).node in entry.kernels:
        if not at:
            return paused
        others.append(paused)
    if not at:
        known = [*map(calls.ref_of, records[-1:]), *others]
        return max(known, key=lambda ref: ref.time_ns, default=None)
    if at.node in entry.kernels:
        own = records[records["call"] == at.call]
        return calls.ref_of(own[0]) if len(own) else at
    same_step = (ref for ref in others if (ref.function, ref.step) == (at.function, at.step))
    return next(map(calls.ref_of, calls.going_with(job.part, records, at)), next(same_step, None))


def _about(job: Job, records: Records, ref: CallRef, is_asked: bool) -> ChosenCall:
    firsts = records[np.sort(np.unique(records["call"], return_index=True)[1])]
    others = firsts[firsts["call"] != ref.call]
    earlier, later = (
        others[test(others["time_ns"], ref.time_ns)] for test in (np.less, np.greater)
    )
    words = calls.name_of(job.part, ref)
    in_step = (others["function"] == ref.function) & (others["step"] == ref.step)
    if not job.part.nodes[ref.node].in_loop and in_step.any():
        # The ring may have dropped some, and `check` keeps only the bad ones.
        words.append(f"call {len(earlier) + 1} of {len(others) + 1} kept")
    return {
        "at": str(ref),
        "name": ", ".join(words),
        "is_asked": is_asked,
        "earlier": str(calls.ref_of(earlier[-1])) if len(earlier) else None,
        "later": str(calls.ref_of(later[0])) if len(later) else None,
    }


def kernel_entry(job: Job, number: int, at: CallRef | None) -> int:
    """The entry that has its kernel. For a variable, that depends on which trace the call is in."""
    entry = job.nodes.entries[number]
    if entry.graph == VARIABLES and len(
        reads := job.history.of(job.nodes.resolved(number).all_reads)
    ):
        then = calls.going_with(job.part, reads, at) if at else reads
        return job.nodes.of_kernel[int((then if len(then) else reads)["node"][-1])]
    return number if entry.runs_as is None else entry.runs_as


def of_node(
    job: Job, number: int, step: int | None, at: CallRef | None
) -> tuple[CallTensors, ChosenCall | None]:
    """With no call that goes with `at`, it is the last."""
    entry = job.nodes.entries[number]
    records = job.history.of(_kernels(job, entry))
    if step is not None and not (job.stop and job.stop.step == step):
        in_step = records[records["step"] == step]
        ref = asked = next(map(calls.ref_of, in_step[-1:]), None)
    else:
        asked = at and _choose(job, entry, records, at)
        ref = asked or _choose(job, entry, records, None)
    if not ref:
        return {"inputs": [], "outputs": [], "step": None}, None
    inputs, outputs = _sides(job, entry, records, ref)
    chosen = _about(job, records, ref, bool(asked))
    return {"inputs": inputs, "outputs": outputs, "step": ref.step}, chosen
