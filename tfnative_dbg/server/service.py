"""The gRPC services: who may call them, and how a bad message is refused."""

import contextlib
import hmac
import re
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import grpc
from tensorflow.core.debug import debug_service_pb2_grpc
from tensorflow.core.debug.debug_service_pb2 import EventReply

from tfnative_dbg.environment.cache import digest
from tfnative_dbg.errors import Error, notice
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.runs import new_folder
from tfnative_dbg.report.text import printable
from tfnative_dbg.server.mirrored import MirroredWorker
from tfnative_dbg.server.stock.recorder import StockRecorder
from tfnative_dbg.server.stock.streams import StockStreams
from tfnative_dbg.server.stock.tracebacks import Tracebacks
from tfnative_dbg.server.stock.worker import Gate, StockWorker
from tfnative_dbg.server.worker import Worker
from tfnative_dbg.stream import wire

MOST_WORKERS = 64
# The keys of a client's recording.json that a report needs, and their types.
_SETTINGS = {
    "allow": list,
    "command": list,
    "ops": list,
    "nodes": list,
    "every": int,
    "selective": bool,
    "level": str,
}


def _host(context: Any) -> str:
    return unquote(context.peer()).partition(":")[2].rpartition(":")[0]


class Service:
    """With `runs`, each job gets its own recording in that folder. Otherwise all share `folder`."""

    def __init__(
        self, folder: Path, pause: bool, max_bytes: int, bearer: str | None, runs: Path | None
    ) -> None:
        self._runs = runs
        self._folder, self._pause, self._max_bytes, self._bearer = folder, pause, max_bytes, bearer
        self._tracebacks = Tracebacks()
        self._streams = StockStreams(folder, max_bytes, self._stock_worker)
        self.workers: dict[str, Worker] = {}
        self.changed = threading.Condition()

    def add_to(self, server: Any) -> None:
        debug_service_pb2_grpc.add_EventListenerServicer_to_server(self, server)
        methods = {wire.METHOD: grpc.unary_unary_rpc_method_handler(self._exchange)}
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(wire.SERVICE, methods)]
        )

    @contextlib.contextmanager
    def _guarded(self, context: Any) -> Iterator[None]:
        given = str(dict(context.invocation_metadata()).get("authorization", ""))
        if self._bearer and not hmac.compare_digest(given.encode(), self._bearer.encode()):
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "set TFNDBG_TOKEN as the server has it")
        try:
            yield
            return
        except (OverflowError, OSError, Error) as error:
            code, reason = grpc.StatusCode.RESOURCE_EXHAUSTED, str(error)
        except (ValueError, LookupError, TypeError) as error:
            code, reason = grpc.StatusCode.INVALID_ARGUMENT, str(error)
        notice(printable(f"refused a message from {_host(context)}: {reason}")[:500])
        context.abort(code, printable(reason)[:500])

    def _recording_for(self, script: list[str]) -> Path:
        """Processes that run the same script at the same time share a recording."""
        if not self._runs:
            return self._folder
        for each in self.workers.values():
            if each._script == script and each.state != "ended":
                return each._folder.parent
        metadata.create(folder := new_folder(self._runs), {"served": True})
        return folder

    def _worker(self, identity: str, script: list[str], make: Callable[[Path], Worker]) -> Any:
        """Finds or creates a worker. Its folder's name is a hash, and so survives a restart."""
        name = f"process-{digest(identity)[:8]}"
        with self.changed:
            if name not in self.workers:
                if sum(each.state != "ended" for each in self.workers.values()) >= MOST_WORKERS:
                    raise OverflowError(f"this server has {MOST_WORKERS} workers already")
                self.workers[name] = make(self._recording_for(script) / name)
                self.workers[name]._script = script
                self.changed.notify_all()
            return self.workers[name]

    def _merge_metadata(self, worker: Worker, theirs: Mapping[str, Any]) -> None:
        """Merges a client's recording.json. The first settings and the first failure are kept."""
        with self.changed:
            ours = metadata.read(folder := worker._folder.parent)
            new = {
                key: theirs[key] for key, kind in _SETTINGS.items() if type(theirs.get(key)) is kind
            }
            new = {
                k: [*map(str, v)] if isinstance(v, list) else v
                for k, v in new.items()
                if k not in ours
            }
            status = dict(theirs.get("ended", {})).get("status")
            if (
                type(status) is int
                and -65 < status < 256
                and not ours.get("ended", {}).get("status")
            ):
                new["ended"] = {"status": status}
            if ours | new != ours:
                metadata.write(folder / metadata.RECORDING, ours | new)

    def _exchange(self, message: bytes, context: Any) -> bytes | None:
        with self._guarded(context):
            header, pieces = wire.unpack(message)
            if not re.fullmatch(r"\w{32}", header["id"]):
                raise ValueError("the sender has no id")
            script = [str(word)[:1000] for word in header.get("script", [])[:100]]
            pause = self._pause and bool(header.get("is_starting"))
            worker = self._worker(
                header["id"], script, lambda path: MirroredWorker(path, pause, self._max_bytes)
            )
            if "recording" in header:
                self._merge_metadata(worker, dict(header["recording"]))
            reply: bytes = worker.exchange(header, pieces)
            return reply

    def _stock_worker(self, host: str, gates: set[Gate]) -> StockWorker:
        def make(path: Path) -> Worker:
            recorder = StockRecorder(path, self._max_bytes, host, self._tracebacks)
            return StockWorker(recorder, self._pause, self._max_bytes, gates)

        worker: StockWorker = self._worker(uuid.uuid4().hex, [], make)
        self._merge_metadata(worker, {"level": "full"})
        return worker

    def SendEvents(self, events: Iterator[Any], context: Any) -> Iterator[Any]:
        # A client may end its stream by exiting.
        with self._guarded(context), contextlib.suppress(grpc.RpcError):
            yield from self._streams.replies(events, _host(context), context.is_active)

    def SendTracebacks(self, traceback: Any, context: Any) -> Any:
        with self._guarded(context):
            self._tracebacks.add_traceback(_host(context), traceback)
        return EventReply()

    def SendSourceFiles(self, sources: Any, context: Any) -> Any:
        with self._guarded(context):
            self._tracebacks.add_sources(_host(context), sources)
        return EventReply()
