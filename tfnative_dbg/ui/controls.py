"""Turns a click on one of the tab's stepping controls into a stop condition."""

import difflib
import re
from typing import Any

import numpy as np

from tfnative_dbg.errors import Error
from tfnative_dbg.recording.graphs import SourceOp
from tfnative_dbg.recording.layout import Records
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.placements import is_plumbing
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


def _may_yet_run(job: Job, ops: list[SourceOp]) -> bool:
    """An op that a whole call of its graph has passed over was probably optimised away."""
    part, stop = job.part, job.stop
    now = part.nodes[int(stop._key["node"][0])].graph if stop and stop.step == 1 else None
    earlier = [node for node in part.nodes.values() if not node.eager and node.graph != now]
    return bool({op.graph for op in ops} - {part.graphs.source_op(node).graph for node in earlier})


def _check_will_come(job: Job, asked: Any, wanted: KernelFilter, what: str) -> None:
    """Without `careful`, which the first release lacked, only a misspelling is refused."""
    if asked.get("sure"):
        return
    kernels, unrun = breakpoints.known(job.part, wanted)
    if not (kernels or unrun):
        import tensorflow as tf

        is_op = what in (ops := dir(tf.raw_ops))
        if asked.get("careful") or (asked["action"] == "to" and "pattern" in asked and not is_op):
            names = {*ops, *(entry.name for entry in job.nodes.entries)}
            close = [] if is_op else difflib.get_close_matches(what, names, 1)
            hint = "".join(f"; did you mean {name}?" for name in close)
            raise Unconfirmed(f"no op, node or line that is known so far matches {what}{hint}")
    if not asked.get("careful") or any(not job.part.nodes[each].eager for each in kernels):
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
    pattern = asked["pattern"]
    _check_will_come(job, asked, breakpoints.named(job.part, pattern), pattern)
    return breakpoints.at_pattern(job.part, condition, pattern)


def _at_nodes(job: Job, asked: Any) -> tuple[StopCondition, str]:
    numbers = asked["nodes"]
    entries = [each for n in numbers for each in (job.nodes.entries[n], job.nodes.resolved(n))]
    keys = {(entry.graph, entry.name) for entry in entries}
    eager = {(entry.op, str(entry.python)) for entry in entries if entry.graph == EAGER}

    def is_entry(node: Node, source_op: SourceOp) -> bool:
        if node.eager:
            return (source_op.op, str(source_op.python)) in eager
        return (node.graph, node.name) in keys or (source_op.graph, source_op.name) in keys

    wanted = breakpoints.in_any_op(job.part, is_entry)
    aim = entries[0].name if len(numbers) == 1 else "a watched node"
    _check_will_come(job, asked, wanted, aim)
    return breakpoints.at_kernels(job.part, StopCondition(True), wanted), f"to {aim}"


def _step(job: Job) -> StopCondition:
    """Passes over the kernels that have no numbers to show, such as those of handles."""

    def review(key: Records, tensors: Records) -> StopCondition | None:
        assert job.worker
        with job.worker._reading:
            node = job.worker._recording().nodes[int(key["node"][0])]
        return None if np.any(tensors["unread"] == 0) and not is_plumbing(node) else condition

    condition = StopCondition(True, review=review)
    return condition


def _steps(job: Job, count: int) -> StopCondition:
    """Counts the steps of the function that the job is in. The job itself counts those of all."""
    here, step = job.stop._key[0] if job.stop else None, _step(job)

    def review(key: Records, tensors: Records) -> StopCondition | None:
        if here is not None and here["step"]:
            is_same = key["function"][0] == here["function"]
            if (left := int(here["step"] + count - key["step"][0]) if is_same else 1) > 0:
                # Other threads, such as those of tf.data, have kernels outside any step.
                is_outside = not key["step"][0]
                return StopCondition(True, steps=0 if is_outside else left, review=review)
        assert step.review
        return step.review(key, tensors) and StopCondition(True, review=review)

    return StopCondition(True, steps=count, review=review)


def stop_condition_for(job: Job, asked: Any) -> tuple[StopCondition, str]:
    """Also returns the condition in words, for the page to show."""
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
