"""Judges a tf.data pipeline whose reader has long waited for an element.

The stages are no kernels, so they are not seen to run. What is seen is their stacks, the kernels of
their functions, and the memory that the elements take.
"""

import re
from collections.abc import Sequence

from tfnative_dbg.findings.finding import at_key, at_node
from tfnative_dbg.findings.hang import kernels
from tfnative_dbg.findings.hang.sample import Progress, Sample, Stall
from tfnative_dbg.recording.in_flight import InFlightCall, in_flight
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.ops import DROPPING_STAGES, Trait, has_trait

_STAGE_CLASS = re.compile(r"(\w+Dataset)(?:V\d)?Op(?:Base)?::")
# So many elements must have gone in and left no trace in memory before they count as dropped. A
# stage that holds many may first fill megabytes that the process had freed earlier.
_ELEMENTS, _ELEMENTS_IF_BUFFERED = 10_000, 100_000
# Far less than the smallest tensor takes.
_BYTES_OF_AN_ELEMENT = 16
# For stages that keep a core busy and run no kernel by which to count.
_ELEMENTS_A_SECOND = 50_000
_LEAST_GROWTH = 64 << 10


def _is_in_pipeline(node: Node) -> bool:
    return "Dataset" in node.graph


def _first_made(stages: Sequence[str], made: list[Node], sample: Sample) -> Node | None:
    for stage in stages:
        if nodes := [node for node in made if stage in node.op]:
            # tf.data's optimiser recreates each stage without a Python line. Prefer the original.
            source_op = sample.part.graphs.source_op
            return max(nodes[::-1], key=lambda node: bool(source_op(node).python))
    return None


def _yields_nothing(stage: Node, sample: Sample, advice: str) -> Stall:
    where = at_node(sample.part, stage)
    nodes = sample.part.nodes.values()
    if failing := next((n for n in nodes if n.failed_calls and _is_in_pipeline(n)), None):
        advice += f"; {failing.op} has failed {failing.failed_calls} times before it"
    return Stall(where, f"the tf.data stage {where['op']} has yielded nothing", advice)


def _stuck_kernel(
    running: list[InFlightCall], sample: Sample, limit: float
) -> Stall | Progress | None:
    old = (call for call in running if call.seconds_at(sample.now_ns) > limit)
    verdicts = [kernels.judge(call, sample) for call in old]
    if stall := next((each for each in verdicts if isinstance(each, Stall)), None):
        return stall._replace(cause=f"{stall.where['op']}, in a tf.data pipeline, has not returned")
    return next(iter(verdicts), None)


def judge(reader: InFlightCall, sample: Sample, limit: float) -> Stall | Progress:
    part = sample.part
    running = [c for c in in_flight(part) if _is_in_pipeline(c.node) and not c.node.passes]
    if verdict := _stuck_kernel(running, sample, limit):
        return verdict

    functions = (frame["function"] for thread in sample.threads for frame in thread["frames"])
    on_stacks = [stage for function in functions for stage in _STAGE_CLASS.findall(function or "")]
    made = [n for n in part.nodes.values() if has_trait(n.op, Trait.DATASET) and n.calls]
    counts = (sample.new_calls(key) for key, node in part.nodes.items() if _is_in_pipeline(node))
    elements = max(counts, default=0)
    if (
        not elements
        and not running
        and {"works", "unread"} & {*sample.motions_for(reader["thread"])}
    ):
        elements = int(sample.seconds * _ELEMENTS_A_SECOND)
    growth = sample.heap_bytes - sample.earlier.heap_bytes
    where = at_key(part, reader.key)
    if not elements and not running and growth < _LEAST_GROWTH:
        if stage := _first_made(on_stacks, made, sample):
            return _yields_nothing(stage, sample, "see in the stacks what it waits for")
        return Stall(where, "a tf.data pipeline has yielded nothing", "see the stacks")

    # Elements flow. That goes on for ever only if an endless source feeds a stage that drops them.
    active = [s for s in DROPPING_STAGES if not on_stacks or any(s in each for each in on_stacks)]
    dropping = _first_made(active, made, sample)
    is_buffered = any(has_trait(node.op, Trait.BUFFERS_ELEMENTS) for node in made)
    if (
        dropping
        and any(has_trait(node.op, Trait.MAY_NOT_END) for node in made)
        and elements >= (_ELEMENTS_IF_BUFFERED if is_buffered else _ELEMENTS)
        and growth < elements * _BYTES_OF_AN_ELEMENT
    ):
        return _yields_nothing(dropping, sample, "check that some element gets through this stage")
    return Progress(where, "elements keep flowing in the tf.data pipeline that it waits for")
