"""Turns a click on one of the tab's stepping controls into a stop condition."""

import difflib
import re
from typing import Any

from tfnative_dbg.errors import Error
from tfnative_dbg.recording.graphs import SourceOp
from tfnative_dbg.recording.layout import Records
from tfnative_dbg.recording.names import dtype_name
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.placements import is_plumbing
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.report.text import counted
from tfnative_dbg.server import breakpoints
from tfnative_dbg.stream import stop_conditions
from tfnative_dbg.stream.stop_conditions import KernelFilter, StopCondition
from tfnative_dbg.ui.job import Job
from tfnative_dbg.ui.nodes import EAGER

# Source that has one of these is likely to begin a step. It only spares the user a question.
_BEGINS_STEPS = re.compile(r"\.(fit|evaluate|predict|step|\w+_on_batch)\(|tf\.function|Session\b")


class Unconfirmed(Error):
    """An order that may never stop the job."""

    def __init__(self, doubt: str) -> None:
        super().__init__(f"{doubt}\nIf nothing stops it, the job runs to its end.")


def _recording(job: Job) -> ProcessRecording:
    """The server's copy, with which it tests each stop. The tab's own may be behind."""
    assert job.worker
    with job.worker._reading:
        return job.worker._recording()


def _may_yet_run(job: Job, ops: list[SourceOp]) -> bool:
    """An op that a whole call of its graph has passed over was probably optimised away."""
    part, stop = _recording(job), job.stop
    now = part.nodes[int(stop._key["node"][0])].graph if stop and stop.step == 1 else None
    earlier = [node for node in part.nodes.values() if not node.eager and node.graph != now]
    return bool({op.graph for op in ops} - {part.graphs.source_op(node).graph for node in earlier})


def _check_will_come(job: Job, asked: Any, wanted: KernelFilter, what: str) -> None:
    """Without `careful`, which the first release lacked, only a misspelling is refused."""
    if asked.get("sure"):
        return
    kernels, unrun = breakpoints.known(_recording(job), wanted)
    if not (kernels or unrun):
        import tensorflow as tf

        is_op = what in (ops := dir(tf.raw_ops))
        if asked.get("careful") or (asked["action"] == "to" and "pattern" in asked and not is_op):
            names = {*ops, *(entry.name for entry in job.nodes.entries)}
            close = [] if is_op else difflib.get_close_matches(what, names, 1)
            hint = "".join(f"; did you mean {name}?" for name in close)
            raise Unconfirmed(f"no op, node or line that is known so far matches {what}{hint}")
    nodes = _recording(job).nodes
    if not asked.get("careful") or any(not nodes[each].eager for each in kernels):
        return
    if unrun and _may_yet_run(job, unrun):
        return
    if not kernels:
        raise Unconfirmed(f"{what} did not run when its function did, and may be optimised away")
    # Only run.step() shows that eager code is in a loop.
    step = job.stop.step if job.stop else None
    if not (step and step - 1 <= job.history.of(kernels)["step"].max(initial=0) > 0):
        raise Unconfirmed(f"{what} has run as eager code, and may not run again")


def _at_pattern(job: Job, asked: Any, condition: StopCondition) -> StopCondition:
    pattern, part = asked["pattern"], _recording(job)
    _check_will_come(job, asked, breakpoints.named(part, pattern), pattern)
    return breakpoints.at_pattern(part, condition, pattern)


def _at_nodes(job: Job, asked: Any) -> tuple[StopCondition, str]:
    """In any trace of their functions, since the one that is shown may never run again."""
    numbers, part = asked["nodes"], _recording(job)
    entries = [each for n in numbers for each in (job.nodes.entries[n], job.nodes.resolved(n))]
    keys = {(part.function_of(entry.graph), entry.name, str(entry.python)) for entry in entries}
    eager = {(entry.op, str(entry.python)) for entry in entries if entry.graph == EAGER}

    def is_entry(node: Node, source_op: SourceOp) -> bool:
        line = str(source_op.python)
        if node.eager:
            return (source_op.op, line) in eager
        names = (node.graph, node.name), (source_op.graph, source_op.name)
        return any((part.function_of(graph), name, line) in keys for graph, name in names)

    wanted = breakpoints.in_any_op(part, is_entry)
    aim = entries[0].name if len(numbers) == 1 else "a watched node"
    _check_will_come(job, asked, wanted, aim)
    return breakpoints.at_kernels(part, StopCondition(True), wanted), f"to {aim}"


def _has_values(job: Job, key: Records, tensors: Records) -> bool:
    """False for the kernels that only move arguments, or make handles and data sets."""
    node = _recording(job).nodes[int(key["node"][0])]
    dtypes = set(map(dtype_name, tensors["dtype"].tolist()))
    return bool(dtypes - {"resource", "variant"}) and not is_plumbing(node)


def _step(job: Job, steps: int = 0) -> StopCondition:
    """To the next kernel that has something to show, after that many steps of any function."""

    def review(key: Records, tensors: Records) -> StopCondition | None:
        return None if _has_values(job, key, tensors) else StopCondition(True, review=review)

    return StopCondition(True, steps=steps, review=review)


def _steps(job: Job, count: int) -> StopCondition:
    """Counts the steps of the function that the job is in. The job itself counts those of all."""
    if not (job.stop and job.stop.step):
        return _step(job, count)
    function, target = job.stop._key["function"][0], job.stop.step + count
    has_repeated = job.stop.step > 1

    def review(key: Records, tensors: Records) -> StopCondition | None:
        nonlocal has_repeated
        step = int(key["step"][0])
        if not step:
            # It is outside any step, as on a thread of tf.data.
            left = 0
        elif key["function"][0] == function:
            has_repeated, left = True, max(target - step, 0)
        elif has_repeated:
            left = 1
        else:
            # The function may be one that runs only once, such as an initialiser.
            return _step(job, count - 1)
        is_there = step and not left and _has_values(job, key, tensors)
        return None if is_there else StopCondition(True, steps=left, review=review)

    return StopCondition(True, steps=count if has_repeated else 1, review=review)


def stop_condition_for(job: Job, asked: Any) -> tuple[StopCondition, str]:
    """Also returns the condition in words. Hold the job's lock, and its worker's `_reading`."""
    action = asked["action"]
    job.refresh()
    if action in ("resume", "step"):
        return _step(job) if action == "step" else StopCondition(), "to the next kernel"
    if action == "until":
        condition, aim = stop_conditions.parse(str(asked["condition"])), asked["condition"]
        if pattern := asked.get("pattern"):
            condition, aim = _at_pattern(job, asked, condition), f"{aim} in {pattern}"
        return condition, f"until {aim}"
    if action == "steps":
        text = str(asked["count"])
        count = stop_conditions.over_steps(int(text) if text.isdecimal() else text).steps
        has_steps = job.part.functions or (job.stop and job.stop.step)
        if not (
            asked.get("sure")
            or has_steps
            or any(map(_BEGINS_STEPS.search, job.part.sources.values()))
        ):
            raise Unconfirmed("no step has begun: a call of a tf.function, or run.step(), would")
        return _steps(job, count), f"over {counted(count, 'step')}"
    if "pattern" not in asked:
        return _at_nodes(job, asked)
    return _at_pattern(job, asked, StopCondition(True)), f"to {asked['pattern']}"
