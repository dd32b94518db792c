"""A job's findings, each with the node and the call that the tab opens it on."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tfnative_dbg.findings.model import Finding
from tfnative_dbg.recording.in_flight import in_flight
from tfnative_dbg.recording.layout import Type
from tfnative_dbg.recording.saved_steps import RERUN
from tfnative_dbg.report import summary, user_terms, verdict
from tfnative_dbg.report.findings import finding_text, headline, technical_facts, when
from tfnative_dbg.ui import calls, replies
from tfnative_dbg.ui.calls import CallRef
from tfnative_dbg.ui.job import Job

_MOST_FINDINGS, _MOST_RECORDS = 50, 10_000
# The inspector shows these in its own way.
_SHOWN_ELSEWHERE = ("node", "kernel")


class Located(NamedTuple):
    finding: Finding
    # The number of its entry.
    node: int | None
    call: CallRef | None

    @property
    def has_tensors_of_call(self) -> bool:
        """Those of a rerun, a comparison or a note on a layer are not."""
        return bool(self.call and not self.finding["rerun"] and self.finding["kind"] != "diff")


def judged(job: Job) -> tuple[list[Finding], replies.ShownVerdict]:
    def judge() -> tuple[list[Finding], replies.ShownVerdict]:
        found = summary.findings(folder := job.folder())
        decided = verdict.decide(folder, found)
        return found, {"outcome": decided.outcome, "text": str(decided), "damage": folder.damage}

    return job.cached("findings", judge)


def _keys(job: Job, kernels: list[int], step: int) -> Iterator[Any]:
    """Records of calls that a finding may be about, the likeliest first."""
    yield from (record for record, _ in job.part.crashes)
    yield from (call.key[0] for call in in_flight(job.part) if not call.is_step)
    for kind in (Type.TENSOR, Type.HOP):
        yield from (kept := job.part.kept(kind))[np.isin(kept["node"], kernels)]
    yield from (records := job.history.of(kernels))[records["step"] == step][:_MOST_RECORDS]


def _locate(job: Job, found: Finding) -> Located:
    """A finding has only its node's name, which each trace of a function may have."""
    is_here = found["worker"] == job.path.name
    numbers = job.nodes.matching(found, found["function"]) if is_here else []
    owners = {k: number for number in numbers[::-1] for k in job.nodes.entries[number].kernels}
    saved = found["saved"]["folder"].rpartition("call-")[2] if found["saved"] else None
    when_found = found["function"], found["step"] or 0, found["iteration"] or 0
    refs = (
        ref
        for ref in map(calls.ref_of, _keys(job, list(owners), found["step"] or 0) if owners else ())
        if ref.node in owners
        and (job.part.functions.get(ref.function), ref.step, ref.iteration) == when_found
    )
    first = next(refs, None)
    if first and saved and str(first.call) != saved:
        first = next((ref for ref in refs if str(ref.call) == saved), first)
    return Located(found, owners[first.node] if first else next(iter(numbers), None), first)


def located(job: Job) -> list[Located]:
    def locate() -> list[Located]:
        job.refresh()
        # In the middle of a call, it is too early to say that a bad value did no harm.
        is_over = job.state == "ended"
        found = judged(job)[0]
        sure = (f for f in found if is_over or f["kind"] != "nonfinite" or f["severity"] == "error")
        own = sorted(sure, key=lambda f: (f["severity"] != "error", f["worker"] != job.path.name))
        return [_locate(job, each) for each in own[:_MOST_FINDINGS]]

    return job.cached("located", locate)


def _path(job: Job, found: Finding, number: int | None) -> list[replies.PathNode]:
    graph = None if number is None else job.nodes.entries[number].graph
    path: list[replies.PathNode] = []
    for hop in found["path"] if found["worker"] == job.path.name else ():
        numbers = job.nodes.matching(hop, found["function"])
        for node in sorted(numbers, key=lambda n: job.nodes.entries[n].graph != graph)[:1]:
            path.append({"node": node, "value": hop["value"]})
    return path


def _elsewhere(job: Job, found: Finding) -> str | None:
    """The part that has the finding's node, as a path from the recording."""
    if found["rerun"] and found["saved"]:
        inside = (job.path.parent / found["saved"]["folder"] / RERUN).glob("process-*")
        return next((str(part.relative_to(job.path.parent)) for part in inside), None)
    return None if found["worker"] == job.path.name else found["worker"]


def shown(job: Job, place: Located) -> replies.ShownFinding:
    found, trend = place.finding, place.finding["trend"]
    layer = [("layer", f"{each['name']} ({each['class']})") for each in [found["layer"]] if each]
    said = [*layer, ("when", when(found)), *user_terms.user_facts(found), *technical_facts(found)]
    return {
        "kind": found["kind"],
        "severity": found["severity"],
        "step": found["step"],
        "iteration": found["iteration"],
        "worker": found["worker"],
        "headline": headline(found),
        "text": finding_text(found).partition("\n")[2],
        "node": place.node,
        "python": found["python"],
        "path": _path(job, found, place.node),
        "at": place.call and str(place.call),
        "line": next(iter(user_terms.source_lines(found)), None),
        "facts": [(label, text) for label, text in said if text and label not in _SHOWN_ELSEWHERE],
        "trend": trend,
        "elsewhere": _elsewhere(job, found),
        "op": found["op"],
    }
