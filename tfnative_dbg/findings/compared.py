"""What `--compare` found, how much it compared, and what it left out."""

import shlex
from collections import Counter
from collections.abc import Iterator
from typing import TypedDict

from tfnative_dbg.findings.finding import finding
from tfnative_dbg.findings.model import Evidence, Finding
from tfnative_dbg.findings.nonfinite.rerun_findings import kernel_words
from tfnative_dbg.recording import comparisons
from tfnative_dbg.recording.comparisons import ComparedCall, Culprit
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.graphs import read_layer
from tfnative_dbg.recording.names import OPTIMIZERS, function_name
from tfnative_dbg.recording.node import python_line
from tfnative_dbg.recording.ops import Trait, asked_op, has_trait
from tfnative_dbg.recording.process import ProcessRecording

_SHOWN_OPS = 6


class Compared(TypedDict):
    optimizer: str
    # Traces of functions. An eager op counts as a call and as an op.
    functions: int
    calls: int
    calls_seen: int
    ops: int


def _calls(folder: Folder) -> list[ComparedCall]:
    return comparisons.saved_calls([part.folder for part in folder.parts])


def _listed(ops: list[str]) -> str:
    if len(ops) > _SHOWN_OPS:
        return f"{', '.join(ops[-_SHOWN_OPS:])} and {len(ops) - _SHOWN_OPS} more"
    return " and ".join(filter(None, [", ".join(ops[:-1]), *ops[-1:]]))


def _rewrite(culprit: Culprit, name: str) -> str | None:
    """What the optimiser made of the ops, by the kernels that ran in their place."""
    earlier = culprit.get("together_with", [])
    if "kernels" not in culprit:
        return f"only after {_listed(earlier)}" if earlier else None
    written = [op for op in (*earlier, culprit["op"]) if not has_trait(op, Trait.PASSES)]
    ran = [op for op, _ in culprit["kernels"] if not has_trait(op, Trait.PASSES)]
    gone, new = [*(Counter(written) - Counter(ran)).elements()], Counter(ran) - Counter(written)
    if not (gone or new):
        return f"{name} rearranged {_listed(written)}" if earlier else None
    if not new:
        return f"{name} dropped {_listed(gone)}"
    if len(gone) > 1 and new.total() == 1:
        return f"{name} fused {_listed(gone)} into {_listed([*new])}"
    return f"{name} ran {_listed(gone or written)} as {_listed([*new])}"


def _message(part: ProcessRecording, call: ComparedCall, culprit: Culprit) -> str:
    name = OPTIMIZERS[call.info["setup"]["optimizer"]]
    remarks = [_rewrite(culprit, name)]
    if "op" in culprit:
        what = culprit["op"]
    else:
        what, remarks = call.info["name"], ["no part of it does so by itself"]
        if culprit["place"]:
            what = f"a function that {function_name(culprit['place'][0][0])} calls"
    if (call.result() or {}).get("unfinished"):
        remarks = ["the search did not finish, so an earlier op may be at fault"]
    if "error" in culprit:
        said = f"{what} raises an error without {name}, and none with it"
    else:
        said = f"{what} {'gives' if culprit['in_job'] else 'would give'} another result with {name}"
    # Which ops an automatic cluster took is not known.
    is_clustered = any(has_trait(node.ran_as, Trait.RUNS_CLUSTER) for node in part.nodes.values())
    if not (culprit["in_job"] or is_clustered):
        remarks.append(f"the job ran it without {name}")
    return "; ".join(filter(None, [said, *remarks]))


def _where(part: ProcessRecording, call: ComparedCall, culprit: Culprit) -> Evidence:
    info = call.info
    places = [] if info["is_eager"] else culprit["place"]
    # An op that Keras traced in a loop's body has its line and its layer only at the loop.
    ops = [*filter(None, (part.graphs.named(graph, node) for graph, node in places))]
    with_line = next((op for op in ops if op.python), None)
    called_in = info["layer"] and read_layer(*info["layer"])
    kernels = [op for op, _ in culprit.get("kernels", ()) if asked_op(op) == culprit["op"]]
    return {
        "op": culprit.get("op"),
        "ran_as": kernels[-1] if kernels else culprit.get("op"),
        "node": places[0][1] if places else None,
        "worker": part.name,
        "function": None if info["is_eager"] else info["name"],
        "step": info["step"] or None,
        "iteration": culprit.get("iteration"),
        "fit": info["fit"],
        "python": with_line.python if with_line else info["line"] and python_line(*info["line"]),
        "callers": list(with_line.callers) if with_line else [],
        "layer": next((op.layer for op in ops if op.layer), called_in),
        "gradient_of": ops[0].gradient_of if ops else None,
    }


def _finding(
    folder: Folder, part: ProcessRecording, call: ComparedCall, culprit: Culprit
) -> Finding:
    saved = f"{part.name}/{call.shown_by.name}"
    next_step = shlex.join(["tfndbg", "replay", str(call.shown_by)])
    if folder.metadata.get("temporary"):
        next_step = 'watch with out="DIR", and then run: tfndbg replay DIR'
    has_script = (call.shown_by / comparisons.SCRIPT).exists()
    evidence: Evidence = {
        "cause": call.info["setup"]["optimizer"],
        "inputs": culprit.get("inputs", []),
        "outputs": culprit["outputs"],
        "difference": culprit.get("difference"),
        "error": kernel_words(culprit["error"]) if "error" in culprit else None,
        "saved": {"folder": saved, "missing": []},
        "script": f"{saved}/{comparisons.SCRIPT}" if has_script else None,
    }
    where = _where(part, call, culprit)
    return finding("diff", "error", _message(part, call, culprit), next_step, where, evidence)


def find(folder: Folder) -> list[Finding]:
    """In the order of the calls, with one finding for each op of a line."""
    found: dict[object, Finding] = {}
    for part in folder.parts if folder.metadata.get("compare") else ():
        for call in comparisons.saved_calls([part.folder]):
            if culprit := (call.result() or {}).get("culprit"):
                made = _finding(folder, part, call, culprit)
                found.setdefault((made["message"], str(made["python"]), str(made["layer"])), made)
    return list(found.values())


def figures(folder: Folder) -> Compared | None:
    if not (optimizer := folder.metadata.get("compare")):
        return None
    calls = _calls(folder)
    done = [(call, ops) for call in calls if (ops := (call.result() or {}).get("ops"))]
    series = {(c.folder.parent, c.info["series"]) for c, _ in done if not c.info["is_eager"]}
    seen = sum(comparisons.totals(part.folder).get("calls", 0) for part in folder.parts)
    return {
        "optimizer": optimizer,
        "functions": len(series),
        "calls": len(done),
        # A process that was killed has not stored its total.
        "calls_seen": max(seen, len(calls)),
        "ops": sum(ops for _, ops in done),
    }


def not_compared(folder: Folder) -> Iterator[str]:
    if not (counted := figures(folder)):
        return
    start = f"with and without {OPTIMIZERS[counted['optimizer']]}"
    for part in folder.parts:
        for what, why in comparisons.totals(part.folder).get("not_saved", {}).items():
            yield f"{start}: {what}, since {why}"
    for call in _calls(folder):
        result = call.result() or {"failure": "it was saved, and the comparison has not been run"}
        name = call.info["name"] if call.info["number"] == 1 else f"a call of {call.info['name']}"
        if "failure" in result:
            yield f"{start}: {name}, since {result['failure']}"
        for op, why in result.get("left_out", {}).items():
            yield f"{start}: in a call of {call.info['name']}, {op}, since {why}"
    if rest := counted["calls_seen"] - counted["calls"]:
        yield f"{start}: {rest} of the {counted['calls_seen']} calls"
    nodes = [node for part in folder.parts for node in part.nodes.values() if node.calls]
    if any("_Dataset_" in node.graph for node in nodes):
        yield f"{start}: the functions of tf.data pipelines"


def _never_compared(folder: Folder) -> Iterator[str]:
    calls = _calls(folder)
    done = {call.info["name"] for call in calls if (call.result() or {}).get("ops")}
    for part in folder.parts:
        for what, why in comparisons.totals(part.folder).get("not_saved", {}).items():
            is_partly_done = what.removeprefix("later calls of ") in done
            if not is_partly_done and why != comparisons.UNINITIALIZED_VARIABLE:
                yield what
    failed = (call.info["name"] for call in calls if "failure" in (call.result() or {}))
    yield from (name for name in failed if name not in done)


def doubt(folder: Folder) -> str | None:
    """Why finding no difference does not show that there is none."""
    if not (counted := figures(folder)):
        return None
    name = OPTIMIZERS[counted["optimizer"]]
    if any((call.result() or {"unfinished": True}).get("unfinished") for call in _calls(folder)):
        return f"the comparison with and without {name} did not finish"
    if counted["ops"]:
        missed = next(_never_compared(folder), None)
        return missed and f"{missed} could not be compared with and without {name}"
    if counted["calls_seen"]:
        return f"no op could be compared with and without {name}"
    nor = ", nor any op that oneDNN replaces" if counted["optimizer"] == "onednn" else ""
    return f"no tf.function ran{nor}, so nothing was compared with and without {name}"
