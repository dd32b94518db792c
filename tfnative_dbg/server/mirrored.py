"""A worker whose recording files our own sender mirrors to this server."""

import dataclasses
import json
import math
import os
import time
import uuid
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfnative_dbg.recording import metadata, values
from tfnative_dbg.recording.layout import RECORDS, Records, Role, Type
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.server import breakpoints, forward_ops
from tfnative_dbg.server.worker import Stop, Worker
from tfnative_dbg.stream import wire
from tfnative_dbg.stream.stop_conditions import NO_NAME, StopCondition
from tfnative_dbg.stream.wire import Piece

_LONGEST_WAIT_SECONDS = 0.5
_VALUE_POLL_SECONDS = 0.005
_MOST_FILES = 10_000
_LARGEST_JSON = 16 << 20


class MirroredWorker(Worker):
    def __init__(self, folder: Path, pause: bool, max_bytes: int) -> None:
        super().__init__(folder, pause, max_bytes)
        self._session = uuid.uuid4().hex
        # Bit masks of the stop's tensors whose values we want.
        self._requested = self._requested_in_last_reply = 0
        self._sizes: dict[Path, int] = {}
        self._arriving: Path | None = None
        # The job's time at the pause in which it got its condition. Infinite if it was running.
        self._tested_since_ns = 0 if pause else math.inf

    def _request_value(self, stop: Stop, index: int) -> None:
        with self._changed:
            if self._stop is stop:
                self._requested |= 1 << index
            self._changed.notify_all()

    def _check_size(self, piece: Piece, path: Path) -> None:
        size = max(piece.offset + len(piece.data), piece.total)
        if piece.file != wire.VALUE and size > self._sizes.get(path, -1):
            self._sizes[path] = size
            size = sum(self._sizes.values())
        if size > self._max_bytes or len(self._sizes) > _MOST_FILES:
            self._sizes.pop(path, None)
            raise OverflowError(f"{path.name} would pass the server's --max-mb")
        if path.suffix == ".json" and piece.total > _LARGEST_JSON:
            raise OverflowError(f"{path.name} is over {_LARGEST_JSON >> 20} MB")

    def _write(self, piece: Piece) -> None:
        path = self._folder / wire.FILES[piece.file].format(*piece.numbers)
        self._check_size(piece, path)
        if piece.file in (wire.TABLE, wire.EVENTS):
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_CLOEXEC, 0o666)
            with open(descriptor, "wb", 0):
                os.pwrite(descriptor, piece.data, piece.offset)
            return
        # One file arrives at a time.
        partial = self._folder / "file.arriving"
        if piece.offset and (self._arriving != path or partial.stat().st_size != piece.offset):
            raise ValueError(f"a piece of {path.name} is out of order")
        if piece.offset + len(piece.data) > piece.total:
            raise ValueError(f"a piece of {path.name} lies past its end")
        with partial.open("ab" if piece.offset else "wb") as file:
            file.write(piece.data)
        self._arriving = path
        if piece.offset + len(piece.data) == piece.total:
            self._arriving = None
            if path.suffix == ".json" and not isinstance(json.loads(partial.read_bytes()), dict):
                raise ValueError(f"{path.name} is not a JSON object")
            path.parent.mkdir(exist_ok=True)
            partial.replace(path)
            if piece.file == wire.VALUE:
                self._keep_value(path)

    def _note_stop(self, packed: str | None) -> None:
        if not packed:
            self._stop, self._requested = None, 0
        elif self._stop is None:
            data, size = bytes.fromhex(packed), RECORDS[Type.CALL].itemsize
            key = np.frombuffer(data[:size], RECORDS[Type.CALL])
            tensors = np.frombuffer(data[size:], RECORDS[Type.TENSOR])
            self._requested = 0
            if following := self._condition_to_go_on(key, tensors):
                self._give(following)
                return
            stop = self._describe(key, tensors)
            if forward := self._forward_kernels(stop):
                self._give(dataclasses.replace(self._condition, patterns=[NO_NAME], nodes=forward))
            else:
                self._stop = stop

    def _condition_to_go_on(self, key: Records, tensors: Records) -> StopCondition | None:
        """None if this is the stop that was asked for. The job's own test is only a rough one."""
        condition = self._condition
        results = tensors[(tensors["role"] != Role.INPUT) & (tensors["unread"] == 0)]
        if condition.wanted and not (
            self._matches_filter(key)
            and (not condition.measure or any(map(condition.is_met_by, results)))
        ):
            with self._reading:
                return breakpoints.renewed(self._recording(), condition, int(key["node"][0]))
        return condition.review(key, tensors) if condition.review else None

    def _give(self, condition: StopCondition) -> None:
        with self._changed:
            if self._stop:
                self._tested_since_ns = int(self._stop._key["time_ns"][0])
            elif self._condition != StopCondition(stops=True):
                self._tested_since_ns = math.inf
            super()._give(condition)

    def _forward_kernels(self, stop: Stop) -> list[int]:
        """The kernels that a stop in a gradient gives way to."""
        measure = self._condition.measure
        if self._condition.patterns or not forward_ops.may_give_way(measure, stop.gradient_of):
            return []
        # A watch_fn may have left the forward op out of just this call.
        if metadata.read(self._folder.parent).get("selective"):
            return []
        return forward_ops.certain_to_stop(
            ProcessRecording(self._folder), stop._key, stop._tensors, measure, self._tested_since_ns
        )

    def exchange(self, header: wire.Header, pieces: Sequence[Piece]) -> bytes:
        """Stores the pieces, and returns the reply. Raises ValueError, or OverflowError."""
        if header["session"] not in (None, self._session):
            raise ValueError("this server has restarted, and needs everything again")
        self._last_heard, self._closed = time.monotonic(), False
        with self._changed:
            for piece in pieces:
                self._write(piece)
            if header["session"] is None:
                self._stop = None
            elif header.get("stopped_for") == self._number:
                self._note_stop(header["stop"])
            self._changed.notify_all()
            if stop := self._stop:
                # Delay the reply until there is news, unless the sender has more to send.
                seconds = 0.0
                if self._awaits_value(stop):
                    seconds = _VALUE_POLL_SECONDS
                elif "stop" in header:
                    seconds = _LONGEST_WAIT_SECONDS
                self._changed.wait_for(
                    lambda: (
                        self._stop is not stop or self._requested != self._requested_in_last_reply
                    ),
                    seconds,
                )
            self._requested_in_last_reply = self._requested if self._stop else 0
            reply: wire.Reply = {
                "session": self._session,
                "number": self._number,
                "wanted": self._requested_in_last_reply,
                "order": self._condition.to_json(),
                "new_from": self._condition.new_from,
            }
        if header.get("closing"):
            self._close()
        return json.dumps(reply).encode()

    def _awaits_value(self, stop: Stop) -> bool:
        keys = values.keys_of(stop._tensors)
        wanted = (key for index, key in enumerate(keys) if self._requested >> index & 1)
        return not all(values.path_of(self._folder, *key).exists() for key in wanted)
