"""Records what only Python knows, such as graphs and sources, and implements stop_on_nan.

"News" is a flag that the hook sets when it has recorded something that Python must act on: a flow
of bad values, or a log message to forward. After an op on a Python thread, it calls `on_news`.
"""

import contextlib
import json
import linecache
import math
import threading
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tensorflow.python.eager import context

from tfnative_dbg.environment import user_code
from tfnative_dbg.errors import Error, NonFiniteError, notice
from tfnative_dbg.findings.nonfinite import rerun_findings
from tfnative_dbg.findings.nonfinite.births import Judge, Rerun
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.contexts import Context
from tfnative_dbg.recording.names import function_name
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.propagation import Flow, read_flows
from tfnative_dbg.recording.table import Row
from tfnative_dbg.watch import _hooks, reruns, step_reruns
from tfnative_dbg.watch.context.store import Contexts
from tfnative_dbg.watch.logs import Forwarder
from tfnative_dbg.watch.options import Options
from tfnative_dbg.watch.python_hooks import graphs

_MOST_NOTES = 100
_LARGEST_SOURCE, _SHARE_FOR_SOURCES = 256 << 10, 1 / 64
observers: list["Observer"] = []


class Observer:
    def __init__(self, folder: Path, handle: int, options: Options) -> None:
        self._handle, self._options, self._metadata = handle, options, options.as_metadata()
        self.folder, self._part = folder, ProcessRecording(folder)
        self._contexts = Contexts(self._part, handle)
        self._forwarder = Forwarder(folder) if options.forward_logs else None
        # Re-entrant, since a finalizer can call a function at any time.
        self._lock = threading.RLock()
        self._running = True
        self._versions: dict[str, int] = {}
        self._pieces: dict[str, int] = {}
        # For as long as a graph lives, the hook holds the descriptions that found no room.
        self._deferred: weakref.WeakKeyDictionary[Any, object] = weakref.WeakKeyDictionary()
        self._graphs_that_ran = {""}
        self._devices: set[str] = set()
        self._notes = self._nodes = self._flows = self._steps = 0
        self._raised: set[Any] = set()
        self._room_for_sources = options.max_mb * 1e6 * _SHARE_FOR_SOURCES
        observers.append(self)
        for file in list(user_code.files_seen):
            self.keep_source(file)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """Takes the lock. A bug in our code loses a detail, but never stops the user's job."""
        with self._lock:
            try:
                yield
            except (AttributeError, LookupError, OSError, TypeError, ValueError) as error:
                if self._notes < _MOST_NOTES:
                    notice(f"could not look into the program ({error!r}); it runs on")
                    self._store("failure", json.dumps(repr(error)))
                    self._notes = _MOST_NOTES

    def _store(self, kind: str, text: str) -> bool:
        """Returns False if the journal had no room."""
        return not self._running or _hooks.record_detail(self._handle, kind, text)

    def note(self, kind: str, content: Any) -> None:
        with self._guarded():
            if self._notes < _MOST_NOTES:
                self._notes += 1
                self._store(kind, json.dumps(content))

    def store(self, kind: str, content: Any) -> None:
        with self._guarded():
            self._store(kind, json.dumps(content))

    def keep_source(self, file: str) -> None:
        text = "".join(linecache.getlines(file))
        source = json.dumps({"file": file, "text": text})
        # Without the lock: this runs inside an op, for which the lock's holder may be waiting.
        if text and len(source) <= min(_LARGEST_SOURCE, self._room_for_sources):
            self._room_for_sources -= len(source)
            self._store("source", source)

    def describe(self, name: str, session: Any = None, step_name: str | None = None) -> None:
        version = session.graph.version if session else 0
        if self._versions.get(name) == version:
            return
        with self._guarded():
            self._versions[name] = version
            if step_name and step_name != function_name(name):
                self._store("step_name", json.dumps([name, step_name]))
            self._store_graphs(dict(graphs.reachable(name)))
            # Asking a remote session would be a call that the program did not make.
            if session and not session._target:
                self._note_devices({device.name for device in session.list_devices()})

    def _store_graphs(self, reachable: dict[str, Any]) -> None:
        """The first graph calls the others."""
        refused: list[str] = []
        for name, graph in reachable.items():
            pieces, stored = graphs.describe(name, graph), self._pieces.get(name, 0)
            while stored < len(pieces) and self._store("graph", pieces[stored]):
                stored += 1
            self._pieces[name] = stored
            refused += pieces[stored:]
        if refused:
            caller = next(iter(reachable.values()))
            self._deferred[caller] = _hooks.defer_graphs(self._handle, list(reachable), refused)

    def _note_devices(self, devices: set[str]) -> None:
        if new := devices - self._devices:
            self._devices |= new
            self._store("devices", json.dumps(sorted(new)))

    def _rerun(self, flow: Flow, judge: Judge) -> None:
        found: Rerun | None = None
        if (chain := flow.first.node.merged_ops) and math.isfinite(flow.witness):
            dtype = flow.first.node.input_dtypes[0]
            found = {"index": reruns.birth_in_chain(chain, dtype, flow.witness)}
        elif (folded := judge.folded_node(flow)) and (graph := graphs.find(folded.graph)):
            found = reruns.birth_in_folded(graph.get_operation_by_name(folded.name))
        if found:
            self._store("rerun", json.dumps({"start": flow.start, **found}))

    def _store_context(self, find: Callable[[], Context | None]) -> None:
        # This reads the user's own objects, and Keras's, which may raise anything.
        try:
            found = find()
        except Exception as error:
            self.note("failure", repr(error))
            return
        if found:
            self.store("context", found)

    def catch_up(self) -> bool:
        """Returns whether there are new flows or saved steps."""
        if self._forwarder:
            self._forwarder.forward()
        with self._guarded():
            self._note_devices(set(getattr(context.context_safe(), "_context_devices", None) or ()))
            self._part.read_journal()
            latest = self._part.graphs_of_nodes[self._nodes :]
            self._nodes += len(latest)
            for running in set(latest) - self._graphs_that_ran:
                self._graphs_that_ran.add(running)
                for name in graphs.traced_names(running):
                    if name not in self._pieces:
                        self.describe(name)
            self._part.read_journal()
            flows = read_flows(self._part, self._flows)
            self._flows += len(flows)
            judge = Judge(self._part, self._metadata)
            for flow in {flow.start: flow for flow in flows}.values():
                if flow.start not in judge.reruns:
                    self._rerun(flow, judge)
            steps_before, self._steps = self._steps, len(self._part.details("step"))
            if not flows and self._steps == steps_before:
                return False
            births = list(filter(None, map(judge.birth, flows)))
            self._store_context(lambda: self._contexts.of_births(births))
            return True
        return False

    def stop_on_nan(self) -> None:
        if not self._options.stop_on_nan:
            return
        from tfnative_dbg.report.findings import finding_text

        with self._lock:
            self._part.read_journal()
            # Under `tfndbg run`, this has the command line that advice repeats.
            with contextlib.suppress(Error):
                self._metadata = metadata.read(self._part.folder.parent) | self._metadata
            step_reruns.rerun_pending([self._part], self._metadata, ended=False)
            found = rerun_findings.find([self._part], self._metadata)
            errors = {rerun_findings.identity(f): f for f in found if f["severity"] == "error"}
            new = [finding for key, finding in errors.items() if key not in self._raised]
            self._raised.update(errors)
        if new:
            raise NonFiniteError(finding_text(new[0]), Row(new[0]))

    def abandon(self) -> None:
        observers.remove(self)

    def stop(self, uncaught: BaseException | None) -> None:
        """Call it before the hook's watch is stopped. `uncaught` is an error of TensorFlow's."""
        self.abandon()
        _hooks.settle_devices()
        with muted():
            self.catch_up()
            if uncaught:
                self._store_context(lambda: self._contexts.of_uncaught(uncaught))
        if self._forwarder:
            self._forwarder.stop()
        with self._lock:
            self._running = False


@contextlib.contextmanager
def muted() -> Iterator[None]:
    was_muted = _hooks.mute(True)
    try:
        yield
    finally:
        _hooks.mute(was_muted)


def describe(name: str, session: Any = None, step_name: str | None = None) -> None:
    for observer in observers:
        observer.describe(name, session, step_name)


def note(kind: str, content: Any) -> None:
    for observer in observers:
        observer.note(kind, content)


def _keep_source(file: str) -> None:
    for observer in observers:
        observer.keep_source(file)


user_code.file_listeners.append(_keep_source)


def on_news() -> None:
    for observer in [each for each in list(observers) if each.catch_up()]:
        observer.stop_on_nan()
