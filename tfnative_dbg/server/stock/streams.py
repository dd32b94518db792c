"""Assigns streams to workers: a stock client opens one per run, and never identifies itself."""

import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from tensorflow.core.debug.debug_service_pb2 import EventReply

from tfnative_dbg.environment.cache import digest
from tfnative_dbg.server.stock.chunks import Chunks
from tfnative_dbg.server.stock.worker import Gate, StockWorker

_MOST_IDLE = 128
# The client's host, and the path in its debug URL.
_Client = tuple[str, str]


def _run_of(message: str) -> tuple[str, int, str]:
    """The path in the client's URL, the run's number, and a digest of its signature."""
    try:
        run = json.loads(message)
        names = [run.get(key, []) for key in ("input_names", "output_names", "target_nodes")]
        signature = digest(json.dumps([sorted(each) for each in names]))
        return str(run.get("grpc_path", ""))[:1000], int(run["session_run_index"]), signature
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError("a run's metadata is not the JSON that TensorFlow sends") from error


class StockStreams:
    def __init__(
        self, folder: Path, max_bytes: int, new_worker: Callable[[str, set[Gate]], StockWorker]
    ) -> None:
        self._folder, self._max_bytes, self._new_worker = folder, max_bytes, new_worker
        self._lock = threading.Lock()
        # Between runs: each worker's client and last run, oldest first.
        self._idle: dict[StockWorker, tuple[_Client, int]] = {}
        # Per client, not per worker, so that no gate stays closed if we confuse two processes.
        self._gates: dict[_Client, set[Gate]] = defaultdict(set)

    def _take(self, client: _Client, run: float) -> StockWorker:
        """A process numbers its runs, so choose the idle worker with the closest earlier number."""
        with self._lock:
            earlier = {w: n for w, (each, n) in self._idle.items() if each == client and n < run}
            if not earlier:
                return self._new_worker(client[0], self._gates[client])
            del self._idle[worker := max(earlier, key=earlier.__getitem__)]
            return worker

    def _put_back(self, worker: StockWorker, client: _Client, run: int) -> None:
        with self._lock:
            self._idle[worker] = client, run
            if len(self._idle) > _MOST_IDLE:
                del self._idle[oldest := next(iter(self._idle))]
                oldest._close()

    def replies(
        self, events: Iterable[Any], host: str, is_active: Callable[[], bool]
    ) -> Iterator[Any]:
        """Yields each reply that the client waits for. Raises ValueError or OverflowError."""
        chunks, graphs = Chunks(self._folder, self._max_bytes), []
        worker, path, run, lost = None, "", -1, []
        try:
            for event in events:
                if event.graph_def:
                    if (graph := chunks.graph(event.graph_def)) is not None:
                        graphs.append(graph)
                        yield EventReply()
                    continue
                signature = None
                if message := event.log_message.message:
                    path, run, signature = _run_of(message)
                worker = worker or self._take((host, path), run if message else float("inf"))
                worker.add_graphs(graphs, signature)
                if graphs:
                    graphs, chunks.graph_bytes = [], 0
                if signature:
                    yield worker.start_run(signature)
                elif event.summary.value and (arrival := chunks.tensor(event)):
                    yield from worker.add(arrival, is_active)
        except (ValueError, OverflowError) as error:
            lost.append(f"what followed a refused message: {error}")
            raise
        finally:
            lost += (f"the tensor {name}, in which the stream ended" for name in chunks.close())
            if worker:
                worker.end_run(lost)
                self._put_back(worker, (host, path), run)
