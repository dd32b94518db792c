"""Finds what failed in a core, and stores it as a recording that `report` and `replay` read."""

import signal
from pathlib import Path

from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.debuggers.cores import call, stacks
from tfnative_dbg.debuggers.cores.core_file import CoreFile
from tfnative_dbg.debuggers.inside.node_def import NodeDef
from tfnative_dbg.debuggers.inside.objects import Decoder, Op
from tfnative_dbg.debuggers.inside.session import FATAL_SIGNALS
from tfnative_dbg.debuggers.inside.tensors import Unreadable
from tfnative_dbg.debuggers.setup import layout
from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error, notice
from tfnative_dbg.findings.crash import core as stored
from tfnative_dbg.findings.crash import heap
from tfnative_dbg.findings.model import Evidence, Kernel, MissingInput
from tfnative_dbg.recording import metadata
from tfnative_dbg.recording.names import dtype_name
from tfnative_dbg.recording.ops import asked_op
from tfnative_dbg.recording.runs import new_folder
from tfnative_dbg.watch import hooks

# A core has the first page of each library, in which are its build id and its segment table.
_FIRST_PAGE = 4096


def _check_wheel(core: CoreFile) -> None:
    """Another wheel's objects have other layouts."""
    wheel = find_wheel()
    for own in wheel.libraries:
        if (theirs := core.library(own.name.partition(".so")[0])) is None:
            raise Error(
                f"the process of {core.path} had not loaded TensorFlow", "open it with plain gdb"
            )
        try:
            with own.open("rb") as file:
                is_same = core.read(theirs.start, _FIRST_PAGE) == file.read(_FIRST_PAGE)
        except Unreadable:
            is_same = Path(theirs.path) == own
        if not is_same:
            raise Error(
                f"{core.path} is of another TensorFlow than this {wheel}: {theirs.path}",
                "install tfnative_dbg beside that TensorFlow, and run this there",
            )


def _kernel(node: NodeDef) -> Kernel:
    """The wheel's kernel for the node, if only one fits. Eager ops and oneDNN pick by a label."""
    values = {name: each.values for name, each in node.attributes.items()}
    label = b"".join(values.get("_kernel", [])).decode(errors="replace")
    fitting = {
        (each.class_name, each.file)
        for each in load_catalog().registrations(node.op)
        if each.label == label
        and all(
            dtype_name(value) in allowed
            for name, allowed in each.constraints.items()
            if name in values and node.attributes[name].kind == "type"
            for value in values[name]
        )
    }
    class_name, file = fitting.pop() if len(fitting) == 1 else (None, None)
    return {"class": class_name, "file": file}


def _at_call(decoder: Decoder, op: Op, folder: Path) -> Evidence:
    (saved := folder / stored.CALL).mkdir()
    inputs, missing = call.save_inputs(decoder, op, saved)
    found: Evidence = {"op": asked_op(op.type), "ran_as": op.type, "node": op.node}
    try:
        node = decoder.node_def(op)
    except Unreadable as error:
        unread: MissingInput = {"name": "the attributes", "reason": str(error)}
        missing.append(unread)
    else:
        missing += call.save_node(node, saved)
        public = {name: str(each) for name, each in node.attributes.items() if name[:1] != "_"}
        found |= {"attributes": public, "kernel": _kernel(node)}
        found["device"] = node.device or "/CPU:0"
    return found | {"inputs": inputs, "saved": {"folder": stored.CALL, "missing": missing}}


def _describe(core: CoreFile, decoder: Decoder, folder: Path) -> stored.StoredCrash:
    library, first = core.library(decoder.device_library), core.threads[0]
    running = {
        thread.id: op
        for thread in core.threads
        if (op := decoder.op_on_stack(thread.stack_pointer, library and library.start))
    }
    names = ", ".join(dict.fromkeys(asked_op(op.type) for op in running.values()))
    fatal = next((n for n in FATAL_SIGNALS if signal.Signals[n] == first.signal), None)
    threads = stacks.unwound(core)
    stack = stacks.first_stack(core, threads, folder)
    functions = " ".join(frame["function"] or "" for frame in stack)
    is_shard = "WorkerLoop" in functions and "Executor" not in functions
    blamed = first.id if first.id in running else None
    if blamed:
        place = f"in {asked_op(running[blamed].type)}"
    elif running and (is_shard or not fatal):
        # A shard's stack does not say which kernel it serves.
        blamed = next(iter(running)) if len(running) == 1 else None
        place = f"on a pool thread, while other threads ran {names}"
    else:
        place = "outside any kernel"
    found: stored.StoredCrash = {
        "message": f"{fatal} {place}"
        if fatal
        else f"the core holds no crash, and was taken while {names or 'no kernel'} ran"
    }
    found |= {"signal": first.signal if fatal else None, "stack": stack}
    if fatal and heap.was_damaged(stack, ""):
        return {**found, "message": f"{heap.DAMAGED}; {fatal} in glibc's allocator"}
    found["python"] = stacks.users_line(core, threads, blamed or first.id)
    return {**found, **_at_call(decoder, running[blamed], folder)} if blamed else found


def record(path: Path) -> Path:
    """Returns the new recording's folder."""
    core = CoreFile(path)
    _check_wheel(core)
    if core.is_cut_short:
        notice(f"warning: {path} is cut short, so some of its memory is missing")
    hooks.run_self_test(hooks.built_module())
    folder = new_folder()
    try:
        found = _describe(core, Decoder(core.read, layout()), folder)
        metadata.write(folder / stored.FINDING, found)
    except OSError as error:
        raise metadata.unwritable(folder, error) from error
    metadata.create(folder, {"core": str(path.absolute())})
    return folder
