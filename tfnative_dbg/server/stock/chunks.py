"""Reassembles the graphs and tensors that a stock client sends in chunks, within limits."""

import json
import math
import re
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from tensorflow.core.framework.graph_pb2 import GraphDef

from tfnative_dbg.recording.names import ELEMENTS, dtype_name

_LARGEST_GRAPH = 128 << 20
_MOST_UNFINISHED = 64
_HIGHEST_RANK = 32
_GRAPH_HEAD = re.compile(rb"([^|]{1,1000})\|(\d{1,9})\|(\d{1,9})\|")
_WATCH_KEY = re.compile(r"(.{1,1000}):(\d{1,6}):(\w{1,100})", re.DOTALL | re.ASCII)


@dataclass
class Arrival:
    """A received tensor. A DebugIdentity's has a file, if it is numeric and initialized."""

    node: str
    slot: int
    debug_op: str
    device: str
    dtype: int
    shape: tuple[int, ...]
    chunks: int
    file: Path | None = None
    next_chunk: int = 0
    missing_bytes: int = 0
    # The bytes of a debug op's summary, which is small and gets no file.
    content: bytes = field(default=b"", repr=False)

    @property
    def numpy_dtype(self) -> np.dtype[Any] | None:
        name = dtype_name(self.dtype)
        return np.dtype("V2" if name == "bfloat16" else name) if name in ELEMENTS else None


class Chunks:
    """Its methods raise ValueError, or OverflowError for what is too large."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._graphs: dict[bytes, list[bytes]] = {}
        # Bytes of graph received. The caller resets this once it has processed the graphs.
        self.graph_bytes = 0
        self._tensors: dict[tuple[str, str, float], Arrival] = {}
        self._files: set[Path] = set()

    def graph(self, chunk: bytes) -> Any:
        """Returns the GraphDef if this is its last chunk, and otherwise None."""
        if not (head := _GRAPH_HEAD.match(chunk)):
            raise ValueError("a graph's chunk does not start with hash,device,time|index|count|")
        pieces, index, count = self._graphs.setdefault(head[1], []), int(head[2]), int(head[3])
        if not len(pieces) == index < count:
            raise ValueError(f"chunk {index} of {count} of a graph is out of order")
        pieces.append(chunk[head.end() :])
        self.graph_bytes += len(chunk) + 1024
        if self.graph_bytes > _LARGEST_GRAPH:
            raise OverflowError(f"a graph is over {_LARGEST_GRAPH >> 20} MB")
        try:
            return (
                GraphDef.FromString(b"".join(self._graphs.pop(head[1])))
                if index + 1 == count
                else None
            )
        except DecodeError as error:
            raise ValueError(f"a graph is malformed: {error}") from error

    def _start(self, value: Any, device: str, chunks: int) -> Arrival:
        if not (key := _WATCH_KEY.fullmatch(value.node_name)):
            raise ValueError(f"{value.node_name[:100]!r} is not node:slot:DebugOp")
        shape = tuple(dim.size for dim in value.tensor.tensor_shape.dim)
        if (
            len(shape) > _HIGHEST_RANK
            or min(shape, default=0) < 0
            or not 0 <= value.tensor.dtype < 256
        ):
            raise ValueError(f"{key[1]} has an impossible shape or dtype")
        arrival = Arrival(key[1], int(key[2]), key[3], device, value.tensor.dtype, shape, chunks)
        dtype = arrival.numpy_dtype
        if dtype is None or (math.prod(shape) and not value.tensor.tensor_content):
            return arrival
        arrival.missing_bytes = math.prod(shape) * dtype.itemsize
        if (
            arrival.missing_bytes + sum(each.missing_bytes for each in self._tensors.values())
            > self._max_bytes
        ):
            raise OverflowError(
                f"{key[1]} has {arrival.missing_bytes} bytes, which is past --max-mb"
            )
        if arrival.debug_op == "DebugIdentity":
            arrival.file = self._folder / f"{uuid.uuid4().hex}.arriving"
            self._files = {*filter(Path.exists, self._files), arrival.file}
            with arrival.file.open("wb") as file:
                header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
        elif chunks > 1:
            raise OverflowError(f"the {key[3]} of {key[1]} has more than one chunk")
        return arrival

    def tensor(self, event: Any) -> Arrival | None:
        """Returns the tensor if this is its last chunk."""
        value = event.summary.value[0]
        try:
            place = json.loads(value.metadata.plugin_data.content)
            device, index, chunks = (
                str(place["device"])[:1000],
                int(place["chunkIndex"]),
                int(place["numChunks"]),
            )
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
            raise ValueError("a tensor lacks the JSON of its device and its chunks") from error
        key = device, value.node_name, event.wall_time
        arrival = self._tensors.pop(key, None) or self._start(value, device, max(chunks, 1))
        if index != arrival.next_chunk:
            raise ValueError(
                f"chunk {index} of {arrival.node} came in the place of {arrival.next_chunk}"
            )
        arrival.next_chunk += 1
        content = value.tensor.tensor_content if arrival.missing_bytes or arrival.file else b""
        arrival.missing_bytes -= len(content)
        is_last = arrival.next_chunk == arrival.chunks
        if arrival.missing_bytes < 0 or (is_last and arrival.missing_bytes):
            raise ValueError(f"the bytes of {arrival.node} do not fit its shape")
        if arrival.file:
            with arrival.file.open("ab") as file:
                file.write(content)
        else:
            arrival.content = content
        if is_last:
            return arrival
        if len(self._tensors) >= _MOST_UNFINISHED:
            raise OverflowError(f"more than {_MOST_UNFINISHED} tensors are unfinished")
        self._tensors[key] = arrival
        return None

    def close(self) -> list[str]:
        """Deletes leftover files, and returns the names of the unfinished tensors."""
        for file in self._files:
            file.unlink(missing_ok=True)
        return [f"{each.node}:{each.slot}" for each in self._tensors.values()]
