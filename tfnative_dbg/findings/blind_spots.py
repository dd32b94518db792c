"""What a recording did not inspect, and why."""

import contextlib
import json
import signal
from collections.abc import Iterable, Iterator
from pathlib import PurePath

from tfnative_dbg.findings import advice, compared, doubts, fuzz
from tfnative_dbg.findings.nonfinite import bad_values
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.layout import Type, Unread
from tfnative_dbg.recording.names import short_device
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.process import ProcessRecording

_UNREAD_OUTPUTS = {
    Unread.ACCELERATOR_MEMORY: "tensors in accelerator memory, from",
    Unread.UNKNOWN_DTYPE: "tensors of a dtype that cannot be scanned, from",
    Unread.UNINITIALIZED: "outputs that may be uninitialized, from",
}
_RANDOM = Trait.STATELESS_RANDOM, Trait.STATEFUL_RANDOM
_LEVELS = {"off": "every kernel: the watch was off", "record": "every tensor: the level was record"}


def some_of(names: Iterable[str], limit: int = 8) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - limit} more" if len(distinct) > limit else ""
    return ", ".join(distinct[:limit]) + more


def _unsent(part: ProcessRecording) -> Iterator[str]:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        stream = json.loads((part.folder / metadata.STREAM).read_bytes())
        if stream["dropped_values"]:
            yield f"{stream['dropped_values']} whole tensors, which found the stream's queue full"
        for address, link in stream["links"].items():
            for noun in ("records", "values"):
                if dropped := link[f"dropped_{noun}"]:
                    yield f"by {address}: {dropped} {noun}, which were dropped on the way"
            if link["error"]:
                yield f"by {address}: the end of the stream ({link['error']})"


def _in_part(part: ProcessRecording) -> Iterator[str]:
    yield from _unsent(part)
    nodes = [node for node in part.nodes.values() if node.calls]
    for node in nodes:
        if node.is_xla:
            yield f"inside XLA cluster {node.name}"
    inside = (short_device(node.device) for node in nodes if node.unread & Unread.INSIDE_STEP)
    if devices := some_of(inside):
        yield f"inside the steps that ran on {devices}: only what left them was checked"
    for reason, text in _UNREAD_OUTPUTS.items():
        if ops := some_of(node.op for node in nodes if node.unread & reason):
            yield f"{text} {ops}"
    for failure in part.details("failure"):
        yield f"some Python lines, after a fault of tfndbg's: {failure}"
    if filtered := sum(node.filtered_calls for node in part.nodes.values()):
        yield f"{filtered} kernel calls that the filters left out"
    for kind, noun in (
        (Type.CALL, "call"),
        (Type.TENSOR, "tensor"),
        (Type.PROBE, "probe"),
        (Type.LOG, "log"),
    ):
        if dropped := part.ring.dropped(kind):
            yield f"{dropped} older {noun} records, dropped to stay within the size cap"
    if refused := part.journal.count("refused"):
        yield f"{refused} names of kernels or details of findings, which passed the size cap"
    if part.journal.header is not None and (late := part.journal.header["unsettled_calls"]):
        yield f"the last {late} eager ops on a device, whose checks had not come back"
    yield from part.notes


def _of_fuzzer(folder: Folder) -> Iterator[str]:
    figures = folder.metadata["fuzz"]
    # The folder of a single finding never has figures, so that is no sign of a killed run.
    if "inputs" not in figures and not (folder.path / fuzz.FINDING).exists():
        yield "what the fuzzer had yet to try: it is still running, or was killed"
    if figures.get("guard"):
        yield "coverage, and what only ASAN and UBSAN see: the kernel ran as it is, under the guard"
    if figures.get("accepted") == 0:
        yield "what lies behind the kernel's checks: it accepted no input; --seed-from may help"
    if untimed := figures.get("untimed"):
        yield f"{untimed} slow calls, which were stopped before the timeout and not run again"


def _of_stream(part: ProcessRecording) -> Iterator[str]:
    if part.process.get("client") == "stock":
        yield f"the tensors that {part.name}, a stock client, did not choose to send"
    elif not part.process.get("closed") and not part.crashes:
        yield f"what {part.name} did after it was last heard: its stream has not reached its end"


def _without_guard(folder: Folder) -> Iterator[str]:
    crashes = (part.crashes[-1][0] for part in folder.parts if part.crashes)
    if any(each["signal"] == signal.SIGSEGV for each in crashes):
        yield "earlier overruns, which can make other code crash: --sanitize guard finds them"
    for part in folder.parts if "address" in folder.metadata.get("sanitize", []) else ():
        rebuilt = {each["op"] for each in part.process.get("swapped", [])}
        nodes = (node for node in part.nodes.values() if node.ran_as not in rebuilt)
        if names := some_of(PurePath(n.library).name for n in nodes if advice.library_flags(n)):
            yield f"the accesses of {names}, which ASAN cannot see: use --sanitize guard"


def _all_streams_ended(folder: Folder) -> bool:
    """A server learns no status from dbg.watch(). A stock client never says that it has ended."""
    ended = [part.process.get("closed") and "client" not in part.process for part in folder.parts]
    return bool(folder.metadata.get("served") and ended and all(ended))


def _of_watch(folder: Folder) -> list[str]:
    if "core" in folder.metadata:
        return ["everything before the core was written, since the job was not watched"]
    level = folder.metadata.get("level", "")
    spots = [_LEVELS[level]] if level in _LEVELS else []
    if not folder.parts and folder.metadata.get("served"):
        spots.append("everything: no job streamed to the server")
    elif not folder.parts:
        spots.append("everything: no process of the run imported TensorFlow")
    elif level != "off" and not any(part.nodes for part in folder.parts):
        spots.append("everything: no kernel ran while the watch was on")
    if not folder.metadata.get("guard"):
        spots += _without_guard(folder)
    elif allowed := some_of(folder.metadata.get("allow", ())):
        spots.append(f"unwritten outputs of the ops and nodes on the allow-list: {allowed}")
    spots += (gap for part in folder.parts for gap in part.process.get("unchecked_races", []))
    if "ended" not in folder.metadata and not _all_streams_ended(folder):
        spots.append("how the run ended: it is still running, or was killed")
    for part in folder.parts if level != "off" else ():
        spots += _in_part(part)
        spots += _of_stream(part) if folder.metadata.get("served") else ()
    ops = (node.op for part in folder.parts for node in part.nodes.values())
    random = (op for op in ops if any(has_trait(op, trait) for trait in _RANDOM))
    if not folder.metadata.get("xla", True) and (drawn := some_of(random)):
        spots.append(f"the job with XLA's random numbers: without XLA, {drawn} draws other ones")
    if places := some_of(bad_values.allowed(folder.parts, folder.metadata)):
        spots.append(f"the bad values of {places}, which the allow-list let pass")
    return spots


def find(folder: Folder) -> list[str]:
    spots: list[str] = []
    with folder.reading("what was not inspected"):
        spots += _of_fuzzer(folder) if "fuzz" in folder.metadata else _of_watch(folder)
        spots += compared.not_compared(folder)
        spots += filter(None, (doubt.not_inspected for doubt in doubts.find(folder)))
    spots += (f"what is damaged: {problem}" for problem in folder.damage)
    return list(dict.fromkeys(spots))
