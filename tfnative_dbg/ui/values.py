"""The elements of a tensor, from wherever the tab's reference to them points."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from tfnative_dbg.errors import Error
from tfnative_dbg.recording import values
from tfnative_dbg.ui.job import Job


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
