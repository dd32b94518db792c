"""Gives the watch of a rerun the job's lines, which a saved function does not have."""

import json
import sys
from pathlib import Path

from tfnative_dbg.recording.grappler import is_made_from
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.saved_steps import saved_steps
from tfnative_dbg.replay.step import Step


def lend_lines(folder: Path) -> None:
    """Does nothing in a process that is not watched."""
    if "tfnative_dbg.watch._hooks" not in sys.modules:
        return
    from tfnative_dbg.watch import observer

    part, step = ProcessRecording(folder.parent), Step.read(folder)
    descriptions = [json.loads(text) for text in part.graphs.texts]
    if all(each["name"] != step.function for each in descriptions):
        # An automatic cluster was never traced. Its nodes are those of the graph around it.
        around = [each.node.graph for each in saved_steps(part) if each.folder == folder]
        descriptions += [
            each | {"name": step.function}
            for each in descriptions
            if any(is_made_from(graph, each["name"]) for graph in around)
        ]
    for kind, details in (("graph", descriptions), ("source", part.details("source"))):
        for detail in details:
            for each in observer.observers:
                each.store(kind, detail)
