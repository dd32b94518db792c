"""The sender's thread for one server. The job never waits for it."""

import itertools
import json
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import grpc

from tfnative_dbg.errors import notice
from tfnative_dbg.recording import metadata
from tfnative_dbg.stream import addresses, wire
from tfnative_dbg.stream.control import Control, Spooled
from tfnative_dbg.stream.mirror import Mirror, whole_file
from tfnative_dbg.stream.status import LinkStatus
from tfnative_dbg.stream.stop_conditions import StopCondition
from tfnative_dbg.stream.wire import Piece

if TYPE_CHECKING:
    from tfnative_dbg.stream.events import EventSender

SECONDS_TO_ANSWER = 5
_RETRY_SECONDS = 1
_ROUND_SECONDS, _POLL_SECONDS = 0.1, 0.005


def _batches(pieces: Iterator[Piece]) -> Iterator[tuple[list[Piece], bool]]:
    """Groups pieces into messages. Yields each group, and whether it is the last."""
    batch, size = [], 0
    for piece in pieces:
        batch.append(piece)
        if (size := size + len(piece.data) + 100) >= wire.PIECE_BYTES:
            yield batch, False
            batch, size = [], 0
    yield batch, True


class Link(threading.Thread):
    def __init__(self, address: str, folder: Path, control: Control, links: int) -> None:
        super().__init__(daemon=True)
        self.address, self._folder, self._control, self._links = address, folder, control, links
        self._id = uuid.uuid4().hex
        self.tried, self.closing = threading.Event(), threading.Event()
        self.status: LinkStatus = {"error": None, "dropped_values": 0, "dropped_records": 0}
        # Our condition's serial in the control file, and the server's number for it.
        self._serial = self._condition_number = 0
        self._event_sender: EventSender | None = None

    def _apply_reply(self, reply: wire.Reply) -> None:
        if reply["number"] != self._condition_number:
            self._condition_number = reply["number"]
            # A server that asks for no stop must not cancel another server's condition.
            if reply["order"]["stops"] or self._owns_condition():
                condition = StopCondition(**reply["order"], new_from=reply.get("new_from", (0, 0)))
                self._serial = self._control.put(condition)
        if self._owns_condition():
            self._control.request_values(reply["wanted"])

    def _owns_condition(self) -> bool:
        return bool(0 < self._serial == self._control.shared.serial)

    def _values(self) -> Iterator[Piece]:
        for file in self._control.spooled(self.address):
            yield from whole_file(file.path, wire.VALUE, file.key)
            self._take(file)

    def _take(self, file: Spooled) -> None:
        self._control.take(file, self.address, self._links)

    def _wait_for_next_round(self) -> None:
        """Waits for the next round, or until the job stops. During a stop the server paces us."""
        end = time.monotonic() + _ROUND_SECONDS
        while time.monotonic() < end and self._owns_condition() and not self._control.stop():
            time.sleep(_POLL_SECONDS)
        if not self._owns_condition():
            self.closing.wait(end - time.monotonic())

    def _mirror(self, channel: Any, credentials: Any) -> None:
        call = channel.unary_unary(f"/{wire.SERVICE}/{wire.METHOD}")
        session, self._condition_number = None, 0

        def exchange(pieces: list[Piece], state: wire.Header) -> None:
            nonlocal session
            header: wire.Header = {
                "id": self._id,
                "session": session,
                "obeyed": self._condition_number,
            }
            message = wire.pack(header | state, pieces)
            reply = json.loads(call(message, timeout=SECONDS_TO_ANSWER, metadata=credentials))
            session = reply["session"]
            self._apply_reply(reply)

        # A server that comes late must not pause a job that is well under way.
        script = json.loads((self._folder / metadata.PROCESS).read_bytes())["script"]
        exchange([], {"script": script, "is_starting": not self.tried.is_set()})
        self.status["error"] = None
        self.tried.set()
        mirror = Mirror(self._folder)
        while True:
            closing, number = self.closing.is_set(), self._condition_number
            stop = self._control.stop() if self._owns_condition() else None
            recording = metadata.read(self._folder.parent)
            for batch, is_last in _batches(itertools.chain(mirror.changes(), self._values())):
                if not (is_last and mirror.caught_up):
                    exchange(batch, {})
                    continue
                exchange(
                    batch,
                    {
                        "stop": stop.hex() if stop else None,
                        "stopped_for": number,
                        "closing": closing,
                        "recording": dict(recording),
                    },
                )
                if closing:
                    return
                if not stop:
                    self._wait_for_next_round()

    def _events(self, channel: Any, credentials: Any) -> None:
        """For a server that knows only TensorFlow's own service."""
        self.tried.set()
        from tfnative_dbg.stream.events import EventSender

        self._event_sender = self._event_sender or EventSender(self._folder, self.status)
        closing = False
        while not closing:
            closing = self.closing.wait(_ROUND_SECONDS)
            self._event_sender.send(
                channel, credentials, self._control.spooled(self.address), self._take
            )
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
        warned = closing = False
        while not closing:
            closing = self.closing.is_set()
            try:
                return self._connect()
            except grpc.RpcError as error:
                self.status["error"] = f"{error.code().name}: {error.details()}"[:300]
            if self._owns_condition():
                self._control.put(StopCondition())
                self._serial = 0
            if not warned:
                notice(
                    f"cannot stream to {self.address}, and the job runs on: {self.status['error']}"
                )
            warned = True
            self.tried.set()
            for file in self._control.spooled(self.address):
                self.status["dropped_values"] += 1
                self._take(file)
            self.closing.wait(_RETRY_SECONDS)
        return None
