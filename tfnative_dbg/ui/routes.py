"""What each route answers. replies.py has the shapes."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

from tfnative_dbg.errors import Error
from tfnative_dbg.findings import blind_spots
from tfnative_dbg.findings.advice import command_for, gdb_command
from tfnative_dbg.findings.model import Finding
from tfnative_dbg.recording import damage, metadata
from tfnative_dbg.recording.in_flight import in_flight
from tfnative_dbg.recording.names import short_device
from tfnative_dbg.report import summary, verdict
from tfnative_dbg.report.findings import finding_text, headline
from tfnative_dbg.ui import replies, slices, tables, tensors, timeline
from tfnative_dbg.ui.controls import stop_condition_for
from tfnative_dbg.ui.job import Job
from tfnative_dbg.ui.library import Library

_MOST_FINDINGS, _MOST_PILLS = 50, 200
# A stepping request waits this long for the stop, so that the page's next poll already sees it.
_SECONDS_FOR_A_STOP = 0.15


def _number(asked: Any, name: str) -> int | None:
    return int(asked[name]) if asked.get(name) not in (None, "") else None


def _jobs(library: Library, _: Any) -> replies.Jobs:
    return {
        "jobs": {name: library.label(name) for name in library.names()},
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


def _judged(job: Job) -> tuple[list[Finding], replies.ShownVerdict]:
    def judge() -> tuple[list[Finding], replies.ShownVerdict]:
        found = summary.findings(folder := job.folder())
        decided = verdict.decide(folder, found)
        return found, {"outcome": decided.outcome, "text": str(decided), "damage": folder.damage}

    return job.cached("findings", judge)


def _verdict(job: Job, _: Any) -> replies.ShownVerdict:
    return _judged(job)[1]


def _found(job: Job) -> list[Finding]:
    found = _judged(job)[0]
    # In the middle of a call, it is too early to say that a bad value did no harm.
    is_over = job.state == "ended"
    sure = (f for f in found if is_over or f["kind"] != "nonfinite" or f["severity"] == "error")
    own_first = sorted(sure, key=lambda f: (f["severity"] != "error", f["worker"] != job.path.name))
    return own_first[:_MOST_FINDINGS]


def _findings(job: Job, _: Any) -> list[replies.ShownFinding]:
    def described(found: Finding) -> replies.ShownFinding:
        is_here = found["worker"] == job.path.name
        hops = found["path"] if is_here else []
        path = [(job.nodes.find(hop, found["function"]), hop["value"]) for hop in hops]
        return {
            "kind": found["kind"],
            "severity": found["severity"],
            "step": found["step"],
            "iteration": found["iteration"],
            "worker": found["worker"],
            "headline": headline(found),
            "text": finding_text(found).partition("\n")[2],
            "node": job.nodes.find(found, found["function"]) if is_here else None,
            "python": found["python"],
            "path": [{"node": node, "value": value} for node, value in path if node is not None],
        }

    found = _found(job)
    job.refresh()
    # Preload the tensor records, which the first click needs.
    threading.Thread(target=job.history.catch_up, daemon=True).start()
    return [*map(described, found)]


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


def _node(job: Job, asked: Any) -> replies.Call:
    number, index = int(asked["node"]), _number(asked, "finding")
    found = None if index is None else _found(job)[index]
    entry = job.nodes.entries[number]
    kernel: replies.ShownKernel | None = None
    if entry.kernels:
        node = job.part.nodes[entry.kernels[-1]]
        kernel = {
            "ran_as": node.ran_as,
            "device": short_device(node.device),
            "class": node.kernel_class.replace("tensorflow::", ""),
            "file": node.file,
            "merged": ", ".join(node.merged_ops),
            "gdb": _gdb_command(job, entry.op),
        }
    described = tensors.of_node(job, number, _number(asked, "step"), found)
    return {**described, "kernel": kernel, "sources": entry.inputs}


def _health(job: Job, asked: Any) -> dict[int, replies.ShownTensor]:
    numbers = [int(each) for each in asked["nodes"].split(",")[:_MOST_PILLS] if each]
    return tensors.latest(job, numbers, _number(asked, "step"), _number(asked, "iteration"))


def _history(job: Job, asked: Any) -> replies.Series:
    return tensors.over_steps(job, int(asked["node"]), int(asked["slot"]))


def _source(job: Job, asked: Any) -> replies.Source:
    if (text := job.part.sources.get(asked["file"])) is None:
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
    return slices.view(tensors.value(library.job(asked["job"]), asked["value"]), asked["slice"])


def control(library: Library, asked: Any) -> dict[str, object]:
    """Steps or resumes a live job."""
    job = library.job(asked["job"])
    if not job.worker or job.state == "ended":
        raise Error("only a live job can be stepped")
    with job.lock:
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
        _source,
        _timeline,
        _table,
    )
}
