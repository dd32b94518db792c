"""The lines and the source files that stock clients send beside their streams."""

import threading
from collections import deque
from collections.abc import Collection, Mapping
from typing import Any

from tfnative_dbg.environment.user_code import Line, is_users

_MOST_TRACEBACKS, _MOST_FILES, _LARGEST_FILE = 16, 256, 256 << 10


class Tracebacks:
    """They arrive on separate connections, so they are matched to a graph by host and op names."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._graphs: deque[tuple[str, dict[str, Line]]] = deque(maxlen=_MOST_TRACEBACKS)
        self._sources: dict[tuple[str, str], str] = {}

    def add_traceback(self, host: str, traceback: Any) -> None:
        texts, lines = traceback.graph_traceback.id_to_string, {}
        for entry in traceback.graph_traceback.log_entries:
            traces = (
                trace
                for trace in reversed(entry.code_def.traces)
                if is_users(texts.get(trace.file_id, ""))
            )
            if trace := next(traces, None):
                file, function = (
                    texts.get(i, "")[:1000] for i in (trace.file_id, trace.function_id)
                )
                lines[entry.name] = Line(file, trace.lineno, function, "")
        with self._lock:
            self._graphs.appendleft((host, lines))

    def add_sources(self, host: str, sources: Any) -> None:
        with self._lock:
            for source in sources.source_files:
                if len(text := "\n".join(source.lines)) <= _LARGEST_FILE:
                    self._sources[host, source.file_path[:1000]] = text
                if len(self._sources) > _MOST_FILES:
                    del self._sources[next(iter(self._sources))]

    def lines(self, host: str, names: Collection[str]) -> Mapping[str, Line]:
        with self._lock:
            ours = [lines for sender, lines in self._graphs if sender == host]
        best = max(ours, key=lambda lines: sum(name in lines for name in names), default={})
        # A traceback gives "none" as each line's text, so take the text from the source file.
        files = {line.file for line in best.values()}
        texts = {
            file: dict(enumerate((self.source(host, file) or "").split("\n"), 1)) for file in files
        }
        return {
            name: line._replace(text=texts[line.file].get(line.line, "").strip()[:1000])
            for name, line in best.items()
        }

    def source(self, host: str, file: str) -> str | None:
        return self._sources.get((host, file))
