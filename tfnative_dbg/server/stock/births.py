"""Finds births among a stock client's tensors. They come in no order, so the graph decides."""

from collections.abc import Iterator

from tfnative_dbg.recording.graphs import producer
from tfnative_dbg.recording.layout import FlowFlag, Source, Type
from tfnative_dbg.recording.propagation import has_nan, is_bad
from tfnative_dbg.recording.writing import record
from tfnative_dbg.server.stock.recorder import StockRecorder

_MOST_FLOWS, _LONGEST_PATH = 100, 32
_KEY = ("call", "time_ns", "step", "function", "node")
_GIVEN = ("Placeholder", "_Arg", "_Recv", "Const", "Variable", "ReadVariable", "Iterator")


class Births:
    def __init__(self, part: StockRecorder) -> None:
        self._part = part
        self._stored: set[tuple[str, bool]] = set()

    def _bad_makers(self, tensor: str) -> Iterator[str]:
        """Among the nearest tensors before it that the client has watched."""
        part, pending, seen = self._part, [tensor], {tensor}
        while pending:
            for source in part.ops.get(producer(pending.pop()), ("", []))[1]:
                if source not in seen and source not in part.latest:
                    pending.append(source)
                elif source not in seen and is_bad(part.latest[source])[0]:
                    yield source
                seen.add(source)

    def _store(self, path: list[str], nan: bool) -> None:
        if (path[0], nan) in self._stored or len(self._stored) >= _MOST_FLOWS:
            return
        self._stored.add((path[0], nan))
        part, number = self._part, len(self._stored)
        for name in dict.fromkeys((path[0], path[-1])):
            for tensor in (
                part.latest[name],
                *(each for _, each in part.inputs_of(producer(name))),
            ):
                part.journal.append(tensor)
        for name in reversed(
            path if len(path) <= _LONGEST_PATH else [*path[: _LONGEST_PATH - 1], path[-1]]
        ):
            part.journal.append(
                record(Type.HOP, flow=number, **{key: part.latest[name][key] for key in _KEY})
            )
        is_given = part.ops.get(producer(path[0]), ("", []))[0].startswith(_GIVEN)
        flags = FlowFlag.LEFT | FlowFlag.USED | (FlowFlag.HAS_NAN if nan else 0)
        source = Source.FED if is_given else Source.COMPUTED
        flow = record(Type.FLOW, id=number, flags=flags, source=source, length=len(path) - 1)
        flow["count"], flow["witness"] = 1, float("nan")
        part.journal.append(flow)

    def settle(self) -> None:
        latest = self._part.latest
        makers = {name: [*self._bad_makers(name)] for name in latest if is_bad(latest[name])[0]}
        for name, bad in makers.items():
            nan = bool(has_nan(latest[name])[0])
            if not bad or (nan and not any(has_nan(latest[each])[0] for each in bad)):
                path = [name]
                while earlier := [each for each in makers[path[0]] if each not in path]:
                    path.insert(0, earlier[0])
                self._store(path, nan)
