"""Judges a kernel that has not returned, by what its threads do and not by its name."""

from tfnative_dbg.findings.finding import at_key
from tfnative_dbg.findings.hang.sample import Progress, Sample, Stall
from tfnative_dbg.recording.in_flight import InFlightCall
from tfnative_dbg.recording.layout import InFlightKind
from tfnative_dbg.recording.ops import Trait, has_trait

ATTACH = "tfndbg gdb --pid"


def judge(kernel: InFlightCall, sample: Sample) -> Stall | Progress:
    where = at_key(sample.part, kernel.key)
    op = where["op"]
    if has_trait(kernel.node.op, Trait.COLLECTIVE):
        where["collective"] = {
            "group_size": kernel["group_size"],
            "group_key": kernel["group_key"],
            "instance_key": kernel["instance_key"],
        }
        return Stall(where, f"{op} has been pending", "look at the worker that never came", kernel)
    if has_trait(kernel.node.op, Trait.RUNS_PYTHON):
        # The interpreter's registers say nothing of whether a Python loop gets anywhere.
        if sample.motions or sample.children_are_busy:
            return Progress(where, f"{op} runs Python that is busy")
        return Stall(where, f"{op} has not returned", "see what that line waits for", kernel)
    # An async kernel has left the thread that started it.
    motions = sample.motions_for(kernel["thread"] if kernel["kind"] == InFlightKind.KERNEL else 0)
    if "works" in motions:
        return Progress(where, f"{op} keeps computing new values")
    if "unread" in motions:
        return Progress(where, f"{op} is busy, and its registers could not be read")
    if has_trait(kernel.node.op, Trait.WAITS_ON_QUEUE):
        advice = "see who should fill, empty or close it"
        return Stall(where, f"{op} has waited on its queue", advice, kernel)
    state = "computing, with nothing new in its registers but counters," if motions else "pending"
    attach = f"{ATTACH} {sample.part.process.get('pid')}"
    return Stall(where, f"{op} has been {state}", attach, kernel)
