"""The sender's thread for one server. The job never waits for it."""

import itertools
import json
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc

from tfnative_dbg.errors import notice
from tfnative_dbg.recording import metadata
from tfnative_dbg.stream import addresses, wire
from tfnative_dbg.stream.control import Control, Spooled
from tfnative_dbg.stream.mirror import Mirror, whole_file
from tfnative_dbg.stream.stop_conditions import StopCondition
from tfnative_dbg.stream.wire import Piece

SECONDS_TO_ANSWER = 5
_RETRY_SECONDS = 1
_ROUND_SECONDS, _NAP_SECONDS = 0.1, 0.005


def _batches(pieces: Iterator[Piece]) -> Iterator[tuple[list[Piece], bool]]:
    """With whether it is the last."""
    batch, size = [], 0
    for piece in pieces:
        batch.append(piece)
        if (size := size + len(piece.data) + 100) >= wire.PIECE_BYTES:
            yield batch, False
            batch, size = [], 0
    yield batch, True


class Link(threading.Thread):
    def __init__(self, address: str, part: Path, control: Control, links: int) -> None:
        super().__init__(daemon=True)
        self.address, self._part, self._control, self._links = address, part, control, links
        self._id = uuid.uuid4().hex
        self.tried, self.closing = threading.Event(), threading.Event()
        self.status: dict[str, Any] = {"error": None, "dropped_values": 0, "dropped_records": 0}
        self._serial = self._obeyed = 0
        self._stock: Any = None

    def _obey(self, reply: dict[str, Any]) -> None:
        if reply["number"] != self._obeyed:
            self._obeyed = reply["number"]
            # A server with no wish must not undo another's order.
            if reply["order"]["stops"] or self._holds_the_job():
                self._serial = self._control.put(StopCondition(**reply["order"]))
        if self._holds_the_job():
            self._control.want(reply["wanted"])

    def _holds_the_job(self) -> bool:
        return bool(0 < self._serial == self._control.shared.serial)

    def _values(self) -> Iterator[Piece]:
        for file in self._control.spooled(self.address):
            yield from whole_file(file.path, wire.VALUE, file.key)
            self._take(file)

    def _take(self, file: Spooled) -> None:
        self._control.take(file, self.address, self._links)

    def _nap(self) -> None:
        """A stop goes out at once. From then on it is the server that waits."""
        end = time.monotonic() + _ROUND_SECONDS
        while time.monotonic() < end and self._holds_the_job() and not self._control.stop():
            time.sleep(_NAP_SECONDS)
        if not self._holds_the_job():
            self.closing.wait(end - time.monotonic())

    def _mirror(self, channel: Any, credentials: Any) -> None:
        call = channel.unary_unary(f"/{wire.SERVICE}/{wire.METHOD}")
        session, self._obeyed = None, 0

        def exchange(pieces: list[Piece], **state: Any) -> None:
            nonlocal session
            message = wire.pack(
                {"id": self._id, "session": session, "obeyed": self._obeyed} | state, pieces
            )
            reply = json.loads(call(message, timeout=SECONDS_TO_ANSWER, metadata=credentials))
            session = reply["session"]
            self._obey(reply)

        # A server that comes late must not pause a job that is well under way.
        script = json.loads((self._part / metadata.PROCESS).read_bytes())["script"]
        exchange([], script=script, is_starting=not self.tried.is_set())
        self.status["error"] = None
        self.tried.set()
        mirror = Mirror(self._part)
        while True:
            closing, obeyed = self.closing.is_set(), self._obeyed
            stop = self._control.stop() if self._holds_the_job() else None
            described = metadata.read(self._part.parent)
            for batch, is_last in _batches(itertools.chain(mirror.changes(), self._values())):
                if not (is_last and mirror.caught_up):
                    exchange(batch)
                    continue
                exchange(
                    batch,
                    stop=stop and stop.hex(),
                    stopped_for=obeyed,
                    closing=closing,
                    recording=described,
                )
                if closing:
                    return
                if not stop:
                    self._nap()

    def _events(self, channel: Any, credentials: Any) -> None:
        """For a server that knows only TensorFlow's own service."""
        self.tried.set()
        from tfnative_dbg.stream.events import EventSender

        self._stock = self._stock or EventSender(self._part, self.status)
        closing = False
        while not closing:
            closing = self.closing.wait(_ROUND_SECONDS)
            self._stock.send(channel, credentials, self._control.spooled(self.address), self._take)
            self.status["error"] = None

    def _connect(self) -> None:
        channel, credentials = addresses.connect(self.address)
        with channel:
            try:
                self._mirror(channel, credentials)
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.UNIMPLEMENTED:
                    raise
                self._events(channel, credentials)

    def run(self) -> None:
        told = closing = False
        while not closing:
            closing = self.closing.is_set()
            try:
                return self._connect()
            except grpc.RpcError as error:
                self.status["error"] = f"{error.code().name}: {error.details()}"[:300]
            if self._holds_the_job():
                self._control.put(StopCondition())
                self._serial = 0
            if not told:
                notice(
                    f"cannot stream to {self.address}, and the job runs on: {self.status['error']}"
                )
            told = True
            self.tried.set()
            for file in self._control.spooled(self.address):
                self.status["dropped_values"] += 1
                self._take(file)
            self.closing.wait(_RETRY_SECONDS)
        return None
