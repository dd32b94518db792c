"""Recognises a graph loop that can never end."""

from tfnative_dbg.findings.finding import at_node
from tfnative_dbg.findings.model import Evidence
from tfnative_dbg.recording.graphs import producer
from tfnative_dbg.recording.in_flight import InFlightCall
from tfnative_dbg.recording.layout import Type
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.process import ProcessRecording


def _dependencies(condition: Node, nodes: dict[str, Node]) -> list[Node]:
    """The nodes of the loop on whose values its condition depends."""
    found, pending = {condition.name: condition}, [condition]
    while pending:
        node = pending.pop()
        inputs = () if node.op == "Enter" else node.inputs
        for name in (producer(name) for name in inputs if not name.startswith("^")):
            if name in nodes and name not in found:
                found[name] = nodes[name]
                pending.append(nodes[name])
    return list(found.values())


def spinning(part: ProcessRecording, request: InFlightCall) -> Evidence | None:
    """A loop of this step whose condition depends only on values that keep repeating."""
    samples = part.kept(Type.LOOP)
    samples = samples[request.same_step(samples) & (samples["time_ns"] > request["time_ns"])]
    sampled = [(part.nodes[int(sample["node"])], sample) for sample in samples if sample["repeats"]]
    for graph in {node.graph for node, _ in sampled}:
        nodes = {node.name: node for node in part.nodes.values() if node.graph == graph}
        repeating = {node.name: sample for node, sample in sampled if node.graph == graph}
        # A variable that the loop only reads stays as it is.
        changes_state = any(n.in_loop and n.stateful and not n.passes for n in nodes.values())
        for condition in (node for node in nodes.values() if node.op == "LoopCond"):
            dependencies = _dependencies(condition, nodes)
            carried = [node.name for node in dependencies if node.op == "NextIteration"]
            reads_state = any(node.stateful for node in dependencies)
            if all(name in repeating for name in carried) and not (reads_state and changes_state):
                loop = part.graphs.named(graph, condition.name.rpartition("/LoopCond")[0])
                latest = repeating[carried[0]] if carried else next(iter(repeating.values()))
                return at_node(part, condition, loop) | {
                    "function": part.functions.get(request["function"]),
                    "step": request["step"] or None,
                    "iteration": int(latest["iteration"]),
                }
    return None
