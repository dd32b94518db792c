"""Writes the flows of a stock client's runs to its journal, in the same form as the hook."""

from tfnative_dbg.recording.graphs import producer
from tfnative_dbg.recording.layout import FlowFlag, Records, Role, Source, Type
from tfnative_dbg.recording.writing import record
from tfnative_dbg.server.stock.propagation import Run, StockFlow
from tfnative_dbg.server.stock.recorder import StockRecorder

_MOST_STARTS_IN_A_RUN, _MOST_HOPS = 100, 32
_KEY = ("call", "time_ns", "step", "function", "node")


def _as_input(tensor: Records, of: Records, slot: int) -> Records:
    taken = tensor.copy()
    taken["role"], taken["slot"], taken["call"] = Role.INPUT, slot, of["call"]
    return taken


class FlowWriter:
    def __init__(self, recorder: StockRecorder) -> None:
        self._recorder = recorder
        # The first flow of each kind, and its offset in the journal. Later ones are only counted.
        self._stored: dict[tuple[object, ...], tuple[Records, int | None]] = {}
        # The variables that a computed bad value was written to. Reading one starts no new flow.
        self._written: set[str] = set()

    def _append_tensors(self, run: Run, name: str, output: Records, is_start: bool) -> None:
        self._recorder.journal.append(output)
        if is_start and run.source(name) == Source.INPUT:
            # As in the hook, a variable's value stands for its handle.
            self._recorder.journal.append(_as_input(output, output, 0))
            return
        for slot, source in enumerate(run.op_of(name).inputs):
            if (tensor := run.record(source, prefer_finite=is_start)) is not None:
                self._recorder.journal.append(_as_input(tensor, output, slot))

    def _append(self, run: Run, flow: StockFlow) -> tuple[Records, int | None]:
        number, journal = len(self._stored) + 1, self._recorder.journal
        hops = [run.bad[name] for name in flow.path]
        self._append_tensors(run, flow.path[0], hops[0], is_start=True)
        if len(hops) > 1 and FlowFlag.HAS_NAN in flow.flags:
            hops[-1] = run.nans[flow.path[-1]]
            self._append_tensors(run, flow.path[-1], hops[-1], is_start=False)
        if run.is_born_earlier(flow.path[0]):
            # Node 0 stands for a kernel that the recording does not list.
            hops.insert(0, hops[0].copy())
            hops[0]["node"] = 0
        length = len(hops) - 1
        del hops[_MOST_HOPS - 1 : -1]
        for hop in reversed(hops):
            journal.append(record(Type.HOP, flow=number, **{key: hop[key] for key in _KEY}))
        stored = record(Type.FLOW, id=number, flags=flow.flags, source=flow.source, length=length)
        stored["count"], stored["witness"] = 1, float("nan")
        return stored, journal.append(stored)

    def _store(self, run: Run, flow: StockFlow) -> None:
        first_nan = flow.path[-1] if FlowFlag.HAS_NAN in flow.flags else None
        if (key := (flow.path[0], first_nan, flow.flags)) not in self._stored:
            self._stored[key] = self._append(run, flow)
            return
        stored, offset = self._stored[key]
        stored["count"] += 1
        if offset:
            self._recorder.journal.update(offset, stored)

    def _follow(self, run: Run, start: str) -> tuple[set[str], bool]:
        """Returns the tensors that the value may have reached, and whether a kernel made it."""
        source, inputs = run.source(start), run.op_of(start).inputs
        is_known = source != Source.COMPUTED and (inputs or [start])[0] in self._written
        reached = set()
        # As in the hook, a flow is stored at its start, at its first NaN, and where it leaves.
        flows: dict[tuple[str | None, FlowFlag | None], StockFlow] = {}
        for place, flow in run.follow(start):
            first_nan = flow.path[-1] if FlowFlag.HAS_NAN in flow.flags else None
            if FlowFlag.LEFT in flow.flags:
                flows.setdefault((first_nan, flow.flags), flow)
                is_computed = source == Source.COMPUTED or (
                    first_nan and FlowFlag.USED in flow.flags
                )
                if is_computed:
                    self._written.update(run.variables_written_by(place))
            else:
                flows.setdefault((first_nan, None), flow)
                reached.add(place)
        if is_known or run.is_unwritten(start):
            return reached, is_known
        for flow in flows.values():
            self._store(run, flow)
        if run.has_unsent_input(start) and source == Source.COMPUTED:
            self._recorder.note(
                f"some inputs of {producer(start)}, whose bad values may have been born earlier"
            )
        if not run.is_exact or any(map(run.is_unsent, reached)):
            self._recorder.note(
                f"some tensors after {producer(start)}, which are assumed to carry its bad values"
            )
        return reached, source == Source.COMPUTED

    def write(self, run: Run) -> None:
        """Call it once, when the run has ended."""

        def priority(name: str) -> int:
            """Certain births, then data, then whatever those leave unexplained."""
            if run.source(name) != Source.COMPUTED:
                return 1
            return 0 if run.is_certain_start(name) else 2

        reached: set[str] = set()
        from_births: set[str] = set()
        starts = 0
        for name in sorted(run.bad, key=priority):
            # A mask does not explain a tensor that also has an input that we did not see.
            if name in from_births or (name in reached and not run.has_unsent_input(name)):
                continue
            if (starts := starts + 1) > _MOST_STARTS_IN_A_RUN:
                self._recorder.note(f"the bad values of a run past its first {starts - 1} sources")
                return
            tensors, is_birth = self._follow(run, name)
            reached |= tensors
            if is_birth:
                from_births |= tensors
