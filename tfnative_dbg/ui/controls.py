"""Turns a click on one of the tab's stepping controls into a stop condition."""

import difflib
from typing import Any

from tfnative_dbg.errors import Error
from tfnative_dbg.recording.names import function_name
from tfnative_dbg.report.text import counted
from tfnative_dbg.server import breakpoints
from tfnative_dbg.stream import stop_conditions
from tfnative_dbg.stream.stop_conditions import StopCondition
from tfnative_dbg.ui.job import Job

_AGAIN = "ask again to go on, which may run the job to its end"


def _check_known(job: Job, pattern: str) -> None:
    """Few nodes are known early in a job, so any TensorFlow op name is accepted too."""
    import tensorflow as tf

    ops = dir(tf.raw_ops)
    if pattern not in ops and not any(breakpoints.known(job.part, breakpoints.named(pattern))):
        names = {*ops, *(entry.name for entry in job.nodes.entries)}
        hint = "".join(f"; did you mean {n}?" for n in difflib.get_close_matches(pattern, names, 1))
        raise Error(f"no op, node or line that is known so far matches {pattern}{hint}", _AGAIN)


def _at_nodes(job: Job, numbers: list[int]) -> tuple[StopCondition, str]:
    entries = [job.nodes.entries[number] for number in numbers]
    keys = {(entry.function, entry.name) for entry in entries if entry.function != "eager"}
    eager = {(entry.op, str(entry.python)) for entry in entries if entry.function == "eager"}

    def wanted(node: Any, source_op: Any) -> bool:
        if node.eager:
            return (source_op.op, str(source_op.python)) in eager
        names = (node.graph, node.name), (source_op.graph, source_op.name)
        return any((function_name(graph) or "graph", name) in keys for graph, name in names)

    aim = entries[0].name if len(entries) == 1 else "a watched node"
    return breakpoints.at_kernels(job.part, StopCondition(True), wanted), f"to {aim}"


def stop_condition_for(job: Job, asked: Any) -> tuple[StopCondition, str]:
    """Also returns the condition in words, for the page to show."""
    action, is_sure = asked["action"], asked.get("sure")
    job.refresh()
    if action in ("resume", "step"):
        return StopCondition(action == "step"), "to the next kernel"
    if action == "until":
        return stop_conditions.parse(str(asked["condition"])), f"until {asked['condition']}"
    if action == "steps":
        condition = stop_conditions.over_steps(
            int(text) if (text := str(asked["count"])).isdecimal() else text
        )
        if not (is_sure or job.part.functions or (job.stop and job.stop.step)):
            problem = "this job has counted no step so far; eager code needs run.step()"
            raise Error(problem, _AGAIN)
        return condition, f"over {counted(condition.steps, 'step')}"
    if "pattern" not in asked:
        return _at_nodes(job, asked["nodes"])
    pattern = asked["pattern"]
    if not is_sure:
        _check_known(job, pattern)
    return breakpoints.at_pattern(job.part, StopCondition(True), pattern), f"to {pattern}"
