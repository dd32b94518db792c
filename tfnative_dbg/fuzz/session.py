"""One run of `tfndbg fuzz`, from checking the op to measuring coverage."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorflow.core.framework.op_def_pb2 import OpDef
from tensorflow.python.framework import dtypes, op_def_registry

from tfnative_dbg.builder.builds import build_fuzzers
from tfnative_dbg.catalog import fuzzable
from tfnative_dbg.catalog.selection import ALL_DTYPES
from tfnative_dbg.errors import Error, notice
from tfnative_dbg.fuzz import coverage, plan, seeds
from tfnative_dbg.fuzz.campaign import Campaign, Limits
from tfnative_dbg.fuzz.server import LONGEST_ENTRY, Server
from tfnative_dbg.fuzz.store import Store, Subject
from tfnative_dbg.fuzz.triage import Triage
from tfnative_dbg.kernels.choice import Choice, names_files
from tfnative_dbg.kernels.targets import absolute_flags
from tfnative_dbg.recording.ops import first_unwritten_output
from tfnative_dbg.replay.script import CustomOp, library_loader
from tfnative_dbg.report.text import counted


@dataclass(frozen=True)
class Request:
    op: str
    choice: Choice
    out: Path
    limits: Limits
    jobs: int
    timeout: float
    seed_from: Sequence[Path]
    allow_effects: bool


def _check(request: Request, definition: Any) -> None:
    fuzzable.check_makeable(definition)
    if not request.allow_effects:
        fuzzable.check_arguments(definition)


def _loader(choice: Choice) -> str:
    """The call that builds or loads a custom op for a finding's script."""
    if choice.op_library:
        return library_loader(choice.op_library)
    lists = {
        "include": [*map(os.path.abspath, choice.flags.include)],
        "copts": [*absolute_flags(choice.flags.copts)],
        "linkopts": [*absolute_flags(choice.flags.linkopts)],
    }
    files = [repr(str(file)) for file in choice.files_and_ops()[0]]
    named = [f"{name}={values!r}" for name, values in lists.items() if values]
    return f"dbg.swap({', '.join([*files, *named])})"


def _subject(choice: Choice, definition: Any, is_stock: bool) -> Subject:
    custom = None if is_stock else CustomOp(definition, _loader(choice))
    return Subject(definition, custom, choice.as_flags())


def _dtype_numbers(names: Sequence[str]) -> list[int]:
    """For the harness to choose among kernels, where the build has not."""
    if ALL_DTYPES in names:
        return []
    try:
        return [dtypes.as_dtype(name).as_datatype_enum for name in names]
    except TypeError:
        raise Error(
            f"--dtypes {','.join(names)} is not a list of dtypes", "use names such as float32"
        ) from None


def _target(request: Request, is_stock: bool) -> dict[str, str]:
    choice, guarded = request.choice, plan.is_guarded(request.choice)
    only = [] if is_stock and not guarded else _dtype_numbers(choice.dtypes)
    variables = {"_TFNDBG_FUZZ_OP": request.op, "_TFNDBG_FUZZ_DTYPES": " ".join(map(str, only))}
    if guarded:
        variables["_TFNDBG_FUZZ_LIBRARY"] = str(choice.op_library or "")
        variables["_TFNDBG_FUZZ_FIRST_UNWRITTEN"] = str(first_unwritten_output(request.op))
    return variables


def _definition(request: Request, servers: Sequence[Server]) -> Any:
    [(kernels, serialized)] = {server.introduction() for server in servers}
    if serialized:
        _check(request, definition := OpDef.FromString(serialized))
    if serialized and kernels:
        return definition
    files = request.choice.op_library or ", ".join(filter(names_files, request.choice.kernels))
    if serialized and request.choice.dtypes:
        raise Error(
            f"{files or 'the build'} has no CPU kernel of {request.op} for "
            + ", ".join(request.choice.dtypes),
            "choose others with --dtypes, or leave it out",
        )
    raise Error(
        f"{files or 'the build'} has no CPU kernel of {request.op} for plain tensors",
        "name the op as REGISTER_OP does, and give --debug the files of the op and of its kernel",
    )


def _seed(request: Request, definition: Any, store: Store, server: Server) -> None:
    for recording in request.seed_from:
        entries = seeds.seeds(recording, definition)
        small = (entry for entry in entries if len(entry) <= LONGEST_ENTRY)
        usable = [entry for entry in small if server.run_alone(entry, request.timeout).made_a_call]
        for entry in usable:
            store.add(entry)
        notice(f"{counted(len(usable), 'seed')} from {recording}")
        if left := len(entries) - len(usable):
            notice(
                f"left out {left}: over 1 MB, short of an input, or of a dtype that is not built"
            )


def fuzz(request: Request) -> int:
    """Returns how many findings there are."""
    op, store = request.op, Store(request.out, request.op)
    if stock := op_def_registry.get(op):
        _check(request, stock)
    target, guarded = _target(request, stock is not None), plan.is_guarded(request.choice)
    if guarded:
        has_code = request.choice.op_library or request.choice.can_rebuild(op)
        hint = "" if has_code else "; `--source upstream` gives both"
        notice(f"fuzzing {op} as it is, under the guard, without coverage or UBSAN{hint}")
    [program] = build_fuzzers([plan.fuzzer_for(op, request.choice, request.allow_effects)])
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tfndbg-fuzz-")))
        servers = []
        for job in range(request.jobs):
            servers.append(Server(program, target, work / str(job), work / "%m.profraw"))
            stack.callback(servers[-1].close)
        subject = _subject(request.choice, _definition(request, servers), stock is not None)
        stack.enter_context(store.opened())
        triage = Triage(program, store, subject, request.timeout)
        _seed(request, subject.definition, store, servers[0])
        triage.check_earlier(servers[0])
        figures = Campaign(servers, store, triage, request.limits, guarded).run()
        # A process that crashed has written no profile.
        servers[0].run(["-runs=0", store.corpus], request.timeout)
        profiles = sorted(work.glob("*.profraw"))
        covered = (
            coverage.measure(program, profiles, store.path) if profiles and not guarded else []
        )
        store.close(figures | {"coverage": covered, "untimed": triage.untimed})
        triage.finish(servers[0])
        return triage.count
