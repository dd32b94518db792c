"""What each route answers. replies.py has the shapes."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

from tfnative_dbg.errors import Error
from tfnative_dbg.findings import blind_spots
from tfnative_dbg.findings.advice import command_for, gdb_command
from tfnative_dbg.recording import damage, metadata
from tfnative_dbg.recording.in_flight import in_flight
from tfnative_dbg.recording.names import short_device
from tfnative_dbg.ui import (
    calls,
    findings,
    replies,
    series,
    slices,
    tables,
    tensors,
    timeline,
    values,
)
from tfnative_dbg.ui.controls import stop_condition_for
from tfnative_dbg.ui.job import Job
from tfnative_dbg.ui.library import Library
from tfnative_dbg.ui.nodes import Entry

_MOST_PILLS, _MOST_CURVES = 200, 8
# A stepping request waits this long for the stop, so that the page's next poll already sees it.
_SECONDS_FOR_A_STOP = 0.15


def _number(asked: Any, name: str) -> int | None:
    return int(asked[name]) if asked.get(name) not in (None, "") else None


def _numbers(text: str) -> list[int]:
    return [int(each) for each in text.split(",")[:_MOST_PILLS] if each]


def _jobs(library: Library, _: Any) -> replies.Jobs:
    workers = {name: library.worker(name) for name in library.names()}
    return {
        "jobs": {name: library.label(name) for name in workers},
        "live": [name for name, worker in workers.items() if worker and worker.state != "ended"],
        "address": library.server.address if library.server else None,
    }


def _state(job: Job, _: Any) -> replies.State:
    moment, state, stop = job.moment(), job.state, job.stop
    job.refresh()
    kernels = [call["node"] for call in in_flight(job.part) if not call.is_step]
    if state != "ended" or job.worker:
        job.history.catch_up()
    if state == "running":
        kernels = kernels or [job.history.last_kernel]
    bad = job.history.bad_kernels | {
        k for k, node in job.part.nodes.items() if node.nonfinite_calls
    }
    number = job.nodes.of_kernel.get
    return {
        "state": state,
        "moment": moment,
        "can_step": job.worker is not None,
        "aim": job.aim if job.worker and job.worker._condition.stops else "",
        "is_lost": bool(
            job.worker and job.worker._script and state == "ended" and not job.worker._closed
        ),
        "is_silent": bool(job.worker and job.worker._is_silent),
        "ending": job.ending() if state == "ended" else None,
        "version": job.nodes.version,
        "stop": {
            "node": number(int(stop._key["node"][0])),
            "op": stop.op,
            "step": stop.step,
            "iteration": stop.iteration,
        }
        if stop
        else None,
        "running": [each for each in map(number, kernels) if each is not None and not stop],
        "bad": sorted({each for each in map(number, bad) if each is not None}),
    }


def _nodes(job: Job, _: Any) -> replies.NodeList:
    job.refresh()
    return job.nodes.listed()


def _verdict(job: Job, _: Any) -> replies.ShownVerdict:
    return findings.judged(job)[1]


def _findings(job: Job, _: Any) -> list[replies.ShownFinding]:
    # Preload the tensor records, which the first click needs.
    threading.Thread(target=job.history.catch_up, daemon=False).start()
    return [findings.shown(job, place) for place in findings.located(job)]


def _blind_spots(job: Job, _: Any) -> list[str]:
    """Empty while the job runs."""
    return (
        job.cached("spots", lambda: blind_spots.find(job.folder())) if job.state == "ended" else []
    )


def _gdb_command(job: Job, op: str) -> str:
    script: metadata.Metadata = {"command": ["", *job.part.process.get("script", [])]}
    words = "gdb", "--break", op
    own = command_for(metadata.read(job.path.parent), *words) or command_for(script, *words)
    return own or gdb_command(job._folder, op)


def _kernel(job: Job, entry: Entry) -> replies.ShownKernel:
    node = job.part.nodes[entry.kernels[-1]]
    return {
        "ran_as": node.ran_as,
        "device": short_device(node.device),
        "class": node.kernel_class.replace("tensorflow::", ""),
        "file": node.file,
        "merged": ", ".join(node.merged_ops),
        "gdb": _gdb_command(job, job.part.graphs.source_op(node).op),
    }


def _node(job: Job, asked: Any) -> replies.Call:
    """With a finding that has tensors, those are shown, and no node is needed."""
    number, index = _number(asked, "node"), _number(asked, "finding")
    described: replies.CallTensors = {"inputs": [], "outputs": [], "step": None}
    entry, chosen = Entry("", ""), None
    if number is not None:
        at = calls.parse(asked.get("at"))
        entry = job.nodes.entries[number := tensors.kernel_entry(job, number, at)]
        described, chosen = tensors.of_node(job, number, _number(asked, "step"), at)
    sources = entry.inputs
    place = None if index is None else findings.located(job)[index]
    if place and (place.finding["inputs"] or place.finding["outputs"]):
        described = tensors.of_finding(job, place)
        if not place.has_tensors_of_call:
            sources, chosen = [], None
    return {
        **described,
        "kernel": _kernel(job, entry) if entry.kernels else None,
        "sources": sources,
        "node": number,
        "chosen": chosen,
        "level": metadata.read(job.path.parent).get("level", ""),
    }


def _health(job: Job, asked: Any) -> dict[int, replies.ShownTensor]:
    when = _number(asked, "step"), _number(asked, "iteration"), calls.parse(asked.get("at"))
    return tensors.first_outputs(job, _numbers(asked["nodes"]), *when)


def _history(job: Job, asked: Any) -> replies.Series:
    return series.over_steps(job, int(asked["node"]), int(asked["slot"]))


def _histories(job: Job, asked: Any) -> dict[int, replies.Series]:
    return {
        number: series.over_steps(job, number, 0)
        for number in _numbers(asked["nodes"])[:_MOST_CURVES]
    }


def _source(job: Job, asked: Any) -> replies.Source:
    if (text := job.source(asked["file"])) is None:
        raise Error(f"{asked['file']} was not recorded with this run")
    return {"lines": text.removesuffix("\n").split("\n")}


def _timeline(job: Job, _: Any) -> list[replies.Lane]:
    lanes = job.cached("timeline", lambda: timeline.lanes(job.folder()))
    for lane in lanes:
        for call in lane["calls"] if lane["worker"] == job.path.name else ():
            call["node"] = job.nodes.of_kernel.get(call["kernel"])
    return lanes


def _table(job: Job, asked: Any) -> replies.TablePage:
    name = asked["name"]
    heads, rows = job.cached(f"table {name}", lambda: tables.rows_of(job.folder(), name))
    return tables.filtered(heads, rows, asked["words"], int(asked["start"]))


def _value(library: Library, asked: Any) -> replies.Slice:
    """Without the job's lock, since a large tensor takes a while to fetch."""
    array = values.value(library.job(asked["job"]), asked["value"])
    around = _numbers(asked.get("around", ""))
    return slices.view(array, asked["slice"], _number(asked, "bad_from"), around)


def control(library: Library, asked: Any) -> dict[str, object]:
    """Steps or resumes a live job."""
    job = library.job(asked["job"])
    if not job.worker or job.state == "ended":
        raise Error("only a live job can be stepped")
    with job.lock, job.worker._reading:
        wanted, aim = stop_condition_for(job, asked)
        job.aim = aim
    job.worker._give(wanted)
    with contextlib.suppress(TimeoutError):
        job.worker.wait(_SECONDS_FOR_A_STOP if wanted.stops else 0)
    return {}


def prepare(library: Library) -> None:
    """Reads the recording that the tab will open on, while TensorBoard and the browser start."""
    # The page will get the same error, and show it.
    with contextlib.suppress(Error, LookupError, ValueError, OSError):
        asked = {"job": library.names()[0], "name": "placement", "words": "", "start": 0}
        for route in ("nodes", "findings", "blind_spots", "timeline", "table"):
            READING[route](library, asked)


def _for_job(route: Callable[[Job, Any], Any]) -> Callable[[Library, Any], Any]:
    def answer(library: Library, asked: Any) -> Any:
        job = library.job(asked["job"])
        with job.lock:
            try:
                return route(job, asked)
            except damage.MISREADINGS as error:
                if problems := _verdict(job, asked)["damage"]:
                    raise Error(
                        f"the recording is damaged: {problems[0]}", damage.REMEDY
                    ) from error
                raise

    return answer


READING: dict[str, Callable[[Library, Any], Any]] = {"jobs": _jobs, "value": _value} | {
    route.__name__[1:]: _for_job(route)
    for route in (
        _state,
        _nodes,
        _findings,
        _verdict,
        _blind_spots,
        _node,
        _health,
        _history,
        _histories,
        _source,
        _timeline,
        _table,
    )
}
