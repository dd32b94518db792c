"""Compares the saved calls that have no result yet, and stores one in each: PART..."""

import contextlib
import functools
import json
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfnative_dbg.errors import Error
from tfnative_dbg.findings.nonfinite.rerun_findings import kernel_words
from tfnative_dbg.recording import comparisons, metadata
from tfnative_dbg.recording.comparisons import ComparedCall, Culprit, Result
from tfnative_dbg.recording.folder import Folder
from tfnative_dbg.recording.names import OPTIMIZERS
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.saved_steps import LIMIT_IN_CAPS
from tfnative_dbg.replay.compare import saved, script
from tfnative_dbg.replay.compare.interpreter import Machine
from tfnative_dbg.replay.compare.programs import Program, Runner, contents
from tfnative_dbg.replay.compare.search import Found, Search
from tfnative_dbg.replay.compare.trace import RaisesWithout, Trace, part
from tfnative_dbg.watch.options import DEFAULT_MB, Options
from tfnative_dbg.watch.reruns import described
from tfnative_dbg.watch.run import Run

# For all the calls that are not the first of their series.
_SECONDS_FOR_REPEATS = 30
_LONGEST_MESSAGE = 300


@functools.cache
def _machine(setup: str) -> Machine:
    return Machine(Runner(json.loads(setup)))


def _kernels(runner: Runner, program: Program) -> list[tuple[str, list[str]]]:
    """Watches the optimised program, to see what became of its ops."""
    # Under a name of its own, so that its kernels are made while the watch is on.
    library = type(program.library)()
    library.CopyFrom(program.library)
    library.function[0].attr["_watched"].b = True
    arguments, count = program.arguments(), len(library.function[0].signature.output_arg)
    name = runner.register(library, program.function, "on")
    with Run(None, Options("record", rerun=False), None) as run:
        runner.call(name, arguments, count, "on")
    nodes = [node for node in Folder(run.path).parts[0].nodes.values() if node.calls]
    return [(n.ran_as, n.merged_ops) for n in nodes if not has_trait(n.ran_as, Trait.PLUMBING)]


def _is_in_job(call: ComparedCall, loaded: saved.Loaded, found: Found) -> bool:
    setup = call.info["setup"]
    graph = found.place[0][0] if found.op else found.program.function
    if setup["optimizer"] == "xla":
        return graph in loaded.compiled
    if setup["optimizer"] == "onednn":
        return setup["onednn"] and graph not in loaded.compiled
    return not setup["grappler"].get("disable_meta_optimizer") and graph not in loaded.compiled


def _culprit(call: ComparedCall, loaded: saved.Loaded, found: Found) -> Culprit:
    name = OPTIMIZERS[call.info["setup"]["optimizer"]]
    culprit: Culprit = {"place": list(found.place), "in_job": _is_in_job(call, loaded, found)}
    outputs: dict[str, Any] = {}
    if found.mismatch:
        culprit["difference"] = found.mismatch.difference
        outputs = {f"with {name}": found.mismatch.on, "without": found.mismatch.off}
    if op := found.op:
        pairs = zip(op.node.arguments, op.inputs, strict=True)
        culprit["op"], culprit["iteration"] = op.node.op, op.iteration
        culprit["together_with"] = [each.node.op for each in found.ops if each is not op]
        culprit["inputs"] = [
            described(argument.partition(":")[0], contents(value.tensor).numpy())
            for (argument, _), value in pairs
        ]
        if found.error:
            culprit["error"] = found.error[: 10 * _LONGEST_MESSAGE]
            outputs = {f"with {name}": each.tensor for each in op.outputs[:1]}
    culprit["outputs"] = [described(role, tensor.numpy()) for role, tensor in outputs.items()]
    return culprit


def _keep(call: ComparedCall, found: Found) -> None:
    """Saves the program that shows the difference, with its script."""
    shutil.rmtree(folder := call.shown_by, ignore_errors=True)
    folder.mkdir()
    found.program.save(folder)
    where = found.mismatch and {
        "slot": found.mismatch.slot,
        "index": found.mismatch.difference["index"],
    }
    metadata.write(folder / comparisons.SETUP, {**call.info["setup"], "at": where})
    with contextlib.suppress(Error):
        script.write_script(folder, folder / comparisons.SCRIPT)


def _compare(call: ComparedCall) -> Result:
    setup = call.info["setup"]
    machine = _machine(json.dumps(setup))
    loaded = saved.load(call.folder, setup["optimizer"] == "xla")
    megabytes = metadata.read(call.folder.parent.parent).get("max_mb", DEFAULT_MB)
    trace = Trace(machine, loaded.library, megabytes * 1e6 * LIMIT_IN_CAPS)
    search, last = Search(trace), None
    try:
        trace.record(loaded.function, loaded.inputs)
        steps = search.run()
    except RaisesWithout as raised:
        op = raised.op
        program = part([op], op.outputs)[0]
        steps = iter([Found(program, None, op.place, op, [op], raised.message)])
    result: Result = {}
    for last in steps:
        # The search may run out of time, or crash.
        result = {"ops": max(search.ops_compared, 1), "culprit": _culprit(call, loaded, last)}
        _keep(call, last)
        metadata.write(call.folder / comparisons.RESULT, result | {"unfinished": True})
    if not last:
        return {"ops": search.ops_compared, "left_out": search.left_out()}
    if last.op and setup["optimizer"] != "xla":
        with contextlib.suppress(Error, tf.errors.OpError):
            result["culprit"]["kernels"] = _kernels(machine.runner, last.program)
    return result


def _result(call: ComparedCall) -> Result:
    metadata.write(call.folder / comparisons.RESULT, {"unfinished": True})
    try:
        return _compare(call)
    except Error as error:
        failure = error.problem
    except tf.errors.OpError as error:
        failure = f"it fails when it is run again: {kernel_words(error.message)}"
    so_far = call.result() or {}
    failure = " ".join(failure.split())[:_LONGEST_MESSAGE]
    return so_far | {"failure": failure, "unfinished": "culprit" in so_far}


def main(parts: list[Path]) -> None:
    tf.config.set_visible_devices(tf.config.list_physical_devices("CPU"))
    deadline = None
    settled: set[tuple[Path, int]] = set()
    for call in comparisons.pending(parts):
        series = call.folder.parent, call.info["series"]
        if call.info["number"] > 1:
            deadline = deadline or time.monotonic() + _SECONDS_FOR_REPEATS
        is_late = deadline and time.monotonic() > deadline
        result: Result = {"ops": 0} if is_late or series in settled else _result(call)
        if "culprit" in result:
            settled.add(series)
        metadata.write(call.folder / comparisons.RESULT, result)


if __name__ == "__main__":
    main([*map(Path, sys.argv[1:])])
