"""A job that streams with TensorFlow's own debug ops. Its breakpoints are what holds it."""

import contextlib
import fnmatch
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tensorflow.core.debug.debug_service_pb2 import EventReply

from tfnative_dbg.errors import Error
from tfnative_dbg.live.chunks import Arrival, Chunks
from tfnative_dbg.live.stock_births import Births
from tfnative_dbg.live.stock_part import StockPart
from tfnative_dbg.live.tracebacks import Tracebacks
from tfnative_dbg.live.worker import Stop, Worker
from tfnative_dbg.recording import values
from tfnative_dbg.recording.layout import Records
from tfnative_dbg.recording.trails import is_bad

_GATE = EventReply.DebugOpStateChange
# A client does not say that its run has ended.
_SECONDS_TO_SETTLE = 0.5


class StockWorker(Worker):
    def __init__(
        self, folder: Path, pause: bool, max_bytes: int, host: str, tracebacks: Tracebacks
    ) -> None:
        super().__init__(folder, pause, max_bytes)
        self._writer = StockPart(folder, max_bytes, host, tracebacks)
        self._chunks, self._births = Chunks(folder, max_bytes), Births(self._writer)
        self._writing = threading.Lock()
        self._settling: threading.Timer | None = None
        # The state of each node, slot and debug op, as the client has been told it.
        self._gates: dict[tuple[str, int, str], int] = {}
        # The order's number, and the step in which it was first seen.
        self._counted = 0, 0

    def _ask_for(self, stop: Stop, index: int) -> None:
        raise Error("the client has not sent that value", "have its watch_fn choose DebugIdentity")

    def _settle(self) -> None:
        with self._writing:
            if self._settling:
                self._settling.cancel()
                self._settling = None
                self._births.settle()

    def _add_graph(self, graph: Any) -> None:
        self._writer.add_graph(graph)
        for node in (node for node in graph.node if node.name.startswith("__dbg_")):
            name, _, slot = node.attr["tensor_name"].s.decode(errors="replace").rpartition(":")
            self._gates.setdefault((name, int(slot), node.op), _GATE.DISABLED)

    def _start_run(self) -> Any:
        """Gates change only here. In a run, the sides would differ on what gets a reply."""
        self._settle()
        self._count_steps()
        self._writer.next_step()
        state, reply = _GATE.READ_WRITE if self._order.stops else _GATE.READ_ONLY, EventReply()
        for (name, slot, debug_op), old in self._gates.items():
            if old != state:
                self._gates[name, slot, debug_op] = state
                reply.debug_op_state_changes.add(
                    state=state, node_name=name, output_slot=slot, debug_op=debug_op
                )
        return reply

    def _count_steps(self) -> int:
        if self._counted[0] != self._number:
            self._counted = self._number, self._writer.step
        return self._writer.step - self._counted[1]

    def _meets_order(self, arrival: Arrival, tensor: Records) -> bool:
        order, op = self._order, self._writer.ops.get(arrival.node, ("", []))[0]
        named = any(
            fnmatch.fnmatchcase(name, each)
            for name in (arrival.node, op)
            for each in order.patterns
        )
        wanted = not order.patterns or named or int(tensor["node"][0]) in order.nodes
        return (
            order.stops
            and wanted
            and self._count_steps() >= order.steps
            and order.is_met_by(tensor[0])
        )

    def _hold(self, arrival: Arrival, tensor: Records, is_active: Callable[[], bool]) -> None:
        inputs = self._writer.inputs_of(arrival.node)
        for pair in inputs:
            made, taken = (
                values.path_of(self._folder, *t[["call", "role", "slot"]].tolist()[0]) for t in pair
            )
            with contextlib.suppress(FileNotFoundError, FileExistsError):
                os.link(made, taken)
                self._keep_value(taken)
        stop = self._describe(tensor, np.concatenate([tensor, *(each for _, each in inputs)]))
        with self._changed:
            if self._meets_order(arrival, tensor):
                self._stop = stop
                self._changed.notify_all()
        self._wait_until(lambda: self._stop is not stop or not is_active(), None)

    def _add_tensor(self, arrival: Arrival) -> Records | None:
        with self._writing:
            tensor = self._writer.add_tensor(arrival)
            if tensor is not None and is_bad(tensor)[0] and not self._settling:
                self._settling = threading.Timer(_SECONDS_TO_SETTLE, self._settle)
                self._settling.start()
        if tensor is not None and arrival.file:
            self._keep_value(
                values.path_of(self._folder, *tensor[["call", "role", "slot"]].tolist()[0])
            )
        return tensor

    def replies(self, events: Iterable[Any], is_active: Callable[[], bool]) -> Iterator[Any]:
        """One for each that the client waits for. Raises ValueError or OverflowError."""
        try:
            for event in events:
                if event.log_message.message:
                    yield self._start_run()
                elif event.graph_def and (graph := self._chunks.graph(event.graph_def)) is not None:
                    with self._writing:
                        self._add_graph(graph)
                    yield EventReply()
                elif event.summary.value and (arrival := self._chunks.tensor(event)):
                    tensor = self._add_tensor(arrival)
                    if (
                        self._gates.get((arrival.node, arrival.slot, arrival.debug_op))
                        == _GATE.READ_WRITE
                    ):
                        if tensor is not None and self._meets_order(arrival, tensor):
                            self._hold(arrival, tensor, is_active)
                        yield EventReply()
        except (ValueError, OverflowError) as error:
            self._writer.note(f"what followed a refused message: {error}")
            raise
        finally:
            for name in self._chunks.unfinished():
                self._writer.note(f"the tensor {name}, in which the stream ended")
            self._settle()
            self._writer.close()
            self._close()
