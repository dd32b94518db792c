"""Looks at the live processes of a recording, and follows a wait to the worker that causes it."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tfnative_dbg.environment import processes, settings
from tfnative_dbg.findings.hang import python_waits, stalls
from tfnative_dbg.findings.hang.sample import Sample, Snapshot
from tfnative_dbg.findings.hang.stalls import Diagnosis
from tfnative_dbg.recording.in_flight import in_flight
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.process import ProcessRecording

# A pipeline is watched for this long, to see whether elements flow and where they go.
_PIPELINE_SECONDS = 2.0
# Of a core. Idle workers poll, and use a little.
_BUSY_SHARE = 0.05
# Each look takes a second or two, and a loader's workers are all alike.
_MOST_WORKERS = 2


def _snapshot(part: ProcessRecording) -> Snapshot:
    now_ns = time.monotonic_ns()
    return Snapshot(part.reopened(), now_ns, processes.heap_bytes(part.process["pid"]))


def _sample(start: Snapshot, earlier: Snapshot) -> Sample:
    pid = start.part.process["pid"]
    ticks = {child: processes.cpu_ticks(child) for child in processes.descendants(pid)}
    # The process is stopped while its frames are named. With gRPC's threads that takes seconds, in
    # which it would miss a heartbeat, and its peers would abort the job.
    has_peers = any(each["answered"] for each in start.part.details("peers"))
    wanted = "python" if has_peers else "all"
    began = time.monotonic()
    with subprocess.Popen(
        [sys.executable, "-m", "tfnative_dbg.hangs.tracer", str(pid), wanted],
        env=settings.helper_environment(),
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as tracer:
        assert tracer.stdout
        motions = dict(json.loads(tracer.stdout.readline() or "null") or [])
        now = _snapshot(start.part)
        used = sum(processes.cpu_ticks(c) - ticks.get(c, 0) for c in processes.descendants(pid))
        share = used / os.sysconf("SC_CLK_TCK") / (time.monotonic() - began)
        stacks = tracer.stdout.readline()
    if tracer.returncode == 0:
        threads, unread = json.loads(stacks)
    else:
        threads, unread = [], f"their reader ended with status {tracer.returncode}"
        motions = {
            t: "unread" for t in processes.threads(pid) if processes.is_runnable(t)
        } | motions
    return Sample(
        now.part, now.now_ns, now.heap_bytes, earlier, motions, share > _BUSY_SHARE, threads, unread
    )


def _requests(part: ProcessRecording) -> set[int]:
    return {call["call"] for call in in_flight(part) if call.is_request}


class Sampler:
    def __init__(self) -> None:
        # For each part that waits for data: the reader's call, and the first look at that wait.
        self._first_looks: dict[Path, tuple[int, Snapshot]] = {}

    def _look(self, part: ProcessRecording, limit: float) -> Sample:
        start = _snapshot(part)
        requests = stalls.suspects(start.part, start.now_ns, limit)
        readers = (stalls.waits_for_data(start.part, r, start.now_ns, limit) for r in requests)
        if not (reader := next(filter(None, readers), None)):
            return _sample(start, start)
        call, first = self._first_looks.get(part.folder, (None, start))
        if call != reader["call"]:
            self._first_looks[part.folder] = reader["call"], (first := start)
            time.sleep(_PIPELINE_SECONDS)
        return _sample(start, first)

    def _follow_wait(
        self, waiter: Diagnosis, sample: Sample, parts: Sequence[ProcessRecording], limit: float
    ) -> Diagnosis:
        """If the hang is Python that waits for its workers, the cause is where they are stuck."""
        if not waiter.kernel or not has_trait(waiter.kernel.node.op, Trait.RUNS_PYTHON):
            return waiter
        thread = waiter.kernel["thread"]
        has_line = python_waits.own_line(thread, sample)
        if has_line and not python_waits.waits_for_others(sample.frames(thread)):
            return waiter
        pids = processes.descendants(sample.part.process["pid"])
        workers = [part.reopened() for part in parts if part.process["pid"] in pids]
        workers.sort(key=lambda part: not _requests(part))
        threads = []
        for part in workers[:_MOST_WORKERS]:
            # The job has stood still for the whole limit, however late this worker began its call.
            worker = self._look(part, limit)
            if (cause := stalls.diagnose(worker, min(limit, worker.seconds))).call:
                return replace(cause, waiter=(waiter.folder, waiter.call))
            threads += worker.threads
        found = waiter.finding
        if line := python_waits.workers_line(threads + sample.threads, sample):
            found = found | {"python": line, "threads": threads + sample.threads}
            found["message"] = found["message"].replace(
                "has not returned", "has waited for a worker"
            )
        return replace(waiter, finding=found)

    def diagnose(
        self, parts: Sequence[ProcessRecording], live: Sequence[ProcessRecording], limit: float
    ) -> list[Diagnosis]:
        """For each of `parts`, or for the one of `live` that it waits for."""
        found: dict[Path, Diagnosis] = {}
        for part in parts:
            if part.folder not in found:
                sample = self._look(part, limit)
                diagnosis = self._follow_wait(stalls.diagnose(sample, limit), sample, live, limit)
                found[diagnosis.folder] = diagnosis
        return [*found.values()]
