"""Names one call of a kernel, and finds the calls of other kernels that go with it."""

from typing import Any, NamedTuple

import numpy as np

from tfnative_dbg.recording.layout import Records
from tfnative_dbg.recording.process import ProcessRecording


class CallRef(NamedTuple):
    """The page passes it back as text. It holds all that is needed, since records get evicted."""

    call: int
    node: int
    function: int
    step: int
    iteration: int
    time_ns: int

    def __str__(self) -> str:
        return ".".join(map(str, self))


def ref_of(record: Any) -> CallRef:
    return CallRef(*(int(record[field]) for field in CallRef._fields))


def parse(text: str | None) -> CallRef | None:
    return CallRef(*map(int, text.split("."))) if text else None


def last_call(records: Records) -> Records:
    return records[records["call"] == records["call"][-1]] if len(records) else records


def going_with(
    part: ProcessRecording, records: Records, ref: CallRef, are_inputs: bool = False
) -> Records:
    """Of one node's records, those of the call that is in the same step and iteration as `ref`.

    Where that leaves several calls, as in eager code, it is the nearest in time.
    """
    same: Records = records[records["call"] == ref.call]
    if len(same):
        return same
    records = records[(records["function"] == ref.function) & (records["step"] == ref.step)]
    if (
        len(records)
        and part.nodes[ref.node].in_loop
        and part.nodes[int(records["node"][0])].in_loop
    ):
        # An input that a loop carries over was made in the iteration before.
        gap = ref.iteration - records["iteration"].astype(np.int64)
        records = records[gap == int(are_inputs and not (gap == 0).any())]
    if len(records):
        nearest = np.abs(records["time_ns"] - ref.time_ns).argmin()
        same = records[records["call"] == records["call"][nearest]]
    return same


def name_of(part: ProcessRecording, ref: CallRef) -> list[str]:
    words = [f"step {ref.step}"] if ref.step else []
    return words + ([f"iteration {ref.iteration}"] if part.nodes[ref.node].in_loop else [])
