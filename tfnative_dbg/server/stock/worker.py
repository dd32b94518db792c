"""A worker that streams with TensorFlow's own debug ops.

A gated debug op in the state READ_WRITE waits for the server's reply. We call such a gate closed,
and pause the job by withholding the reply.
"""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from tensorflow.core.debug.debug_service_pb2 import EventReply

from tfnative_dbg.errors import Error
from tfnative_dbg.recording import values
from tfnative_dbg.recording.layout import Records
from tfnative_dbg.server.stock.chunks import Arrival
from tfnative_dbg.server.stock.flows import FlowWriter
from tfnative_dbg.server.stock.graph import Op, ops_in
from tfnative_dbg.server.stock.propagation import Run
from tfnative_dbg.server.stock.recorder import StockRecorder
from tfnative_dbg.server.worker import Stop, Worker

_MOST_GRAPHS = 32
_SECONDS_BETWEEN_RUNS = 1
_GATE = EventReply.DebugOpStateChange
# A node, a slot and a debug op.
Gate = tuple[str, int, str]


class StockWorker(Worker):
    def __init__(
        self, recorder: StockRecorder, pause: bool, max_bytes: int, gates: set[Gate]
    ) -> None:
        super().__init__(recorder.folder, pause, max_bytes)
        self._recorder, self._flows, self._gates = recorder, FlowWriter(recorder), gates
        self._in_run = False
        self._run: Run | None = None
        # A client sends its graph only with the first run of each signature: its feeds, fetches
        # and targets. None if two sessions have sent different graphs for one signature.
        self._graphs: dict[str, dict[str, Op] | None] = {}
        # The gates at which the client waits for a reply, in this run.
        self._closed_gates: set[Gate] = set()
        # The stop condition's number, and the step in which it took effect.
        self._counting_from = 0, 0

    @property
    def _is_silent(self) -> bool:
        is_between_runs = not (self._in_run or self._closed)
        return is_between_runs and time.monotonic() - self._last_heard > _SECONDS_BETWEEN_RUNS

    def _has_ended(self) -> bool:
        return self._closed or (not self._in_run and super()._has_ended())

    def _request_value(self, stop: Stop, index: int) -> None:
        raise Error("the client has not sent that value", "have its watch_fn choose DebugIdentity")

    def add_graphs(self, graphs: Sequence[Any], signature: str | None) -> None:
        self._in_run = True
        if ops := ops_in(graphs):
            self._recorder.add_ops(ops)
            if signature and self._graphs.setdefault(signature, ops) != ops:
                self._graphs[signature] = None
            if len(self._graphs) > _MOST_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
            if self._run:
                self._run.is_exact = False
        for graph in graphs:
            for node in graph.node:
                if node.name.startswith("__dbg_") and node.attr["gated_grpc"].b:
                    watched = node.attr["tensor_name"].s.decode(errors="replace")
                    name, _, slot = watched.rpartition(":")
                    self._gates.add((name, int(slot), node.op))

    def start_run(self, signature: str) -> Any:
        """Gates change only here: mid-run, the two sides would disagree on which need a reply."""
        graph = self._graphs.get(signature)
        if self._run:
            # Runs in several threads share one stream, and their tensors cannot be told apart.
            self._run.is_exact, graph = False, None
            self._flows.write(self._run)
        self._run = Run(graph or self._recorder.ops, is_exact=bool(graph))
        self._count_steps()
        self._recorder.next_step()
        gates, stops, reply = set(self._gates), self._condition.stops, EventReply()
        self._closed_gates = gates if stops else set()
        state = _GATE.READ_WRITE if stops else _GATE.READ_ONLY
        for name, slot, debug_op in gates:
            reply.debug_op_state_changes.add(
                state=state, node_name=name, output_slot=slot, debug_op=debug_op
            )
        return reply

    def _count_steps(self) -> int:
        if self._counting_from[0] != self._number:
            self._counting_from = self._number, self._recorder.step
        return self._recorder.step - self._counting_from[1]

    def _meets_condition(self, tensor: Records) -> bool:
        condition = self._condition
        return (
            condition.stops
            and self._count_steps() >= condition.steps
            and condition.is_met_by(tensor[0])
            and self._matches_filter(tensor)
        )

    def _hold(self, arrival: Arrival, tensor: Records, is_active: Callable[[], bool]) -> None:
        inputs = self._recorder.inputs_of(arrival.node)
        for pair in inputs:
            made, taken = (values.path_of(self._folder, *values.keys_of(t)[0]) for t in pair)
            with contextlib.suppress(FileNotFoundError, FileExistsError):
                os.link(made, taken)
                self._keep_value(taken)
        stop = self._describe(tensor, np.concatenate([tensor, *(each for _, each in inputs)]))
        with self._changed:
            if self._meets_condition(tensor):
                self._stop = stop
                self._changed.notify_all()
        self._wait_until(lambda: self._stop is not stop or not is_active(), None)

    def add(self, arrival: Arrival, is_active: Callable[[], bool]) -> Iterator[Any]:
        """Records a tensor. Yields a reply, if the client waits for one."""
        tensor = self._recorder.add_tensor(arrival)
        self._run = self._run or Run(self._recorder.ops, is_exact=False)
        if tensor is not None:
            self._run.add(f"{arrival.node}:{arrival.slot}", tensor)
        if tensor is not None and arrival.file:
            self._keep_value(values.path_of(self._folder, *values.keys_of(tensor)[0]))
        if (arrival.node, arrival.slot, arrival.debug_op) in self._closed_gates:
            if tensor is not None and self._meets_condition(tensor):
                self._hold(arrival, tensor, is_active)
            yield EventReply()

    def end_run(self, lost: Iterable[str]) -> None:
        for text in lost:
            self._recorder.note(text)
        if self._run:
            self._flows.write(self._run)
            self._run = None
        self._last_heard, self._in_run, self._stop = time.monotonic(), False, None

    def _close(self) -> None:
        if not self._closed:
            self._recorder.close()
        super()._close()
