"""One run of `tfndbg fuzz`, from checking the op to measuring coverage."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorflow.core.framework.op_def_pb2 import OpDef
from tensorflow.python.framework import op_def_registry

from tfnative_dbg.builder.builds import build_fuzzers
from tfnative_dbg.catalog import fuzzable
from tfnative_dbg.errors import Error, notice
from tfnative_dbg.fuzz import coverage, plan, seeds
from tfnative_dbg.fuzz.campaign import Campaign, Limits
from tfnative_dbg.fuzz.server import LONGEST_ENTRY, Server
from tfnative_dbg.fuzz.store import Store, Subject
from tfnative_dbg.fuzz.triage import Triage
from tfnative_dbg.kernels.choice import Choice, names_files
from tfnative_dbg.replay.script import CustomOp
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


def _subject(request: Request, definition: Any, is_stock: bool) -> Subject:
    choice, flags = request.choice, request.choice.flags
    files = [str(file) for file in choice.files_and_ops()[0]]
    source = choice.source and (os.path.isdir(choice.source) and os.path.abspath(choice.source))
    lists = {
        ("debug", ""): files,
        ("source", ""): [source or choice.source] if choice.source else [],
        ("dtypes", ""): choice.dtypes,
        ("include", "include"): [*map(os.path.abspath, flags.include)],
        ("copt", "copts"): flags.copts,
        ("linkopt", "linkopts"): flags.linkopts,
    }
    words = [f"--{flag}={value}" for (flag, _), values in lists.items() for value in values]
    named = [f"{name}={[*values]!r}" for (_, name), values in lists.items() if name and values]
    loader = f"dbg.swap({', '.join([*map(repr, files), *named])})"
    return Subject(definition, None if is_stock else CustomOp(definition, loader), words)


def _definition(request: Request, servers: Sequence[Server]) -> Any:
    [(kernels, serialized)] = {server.introduction() for server in servers}
    if serialized:
        _check(request, definition := OpDef.FromString(serialized))
    if serialized and kernels:
        return definition
    files = ", ".join(filter(names_files, request.choice.kernels))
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
    [program] = build_fuzzers([plan.fuzzer_for(op, request.choice, request.allow_effects)])
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tfndbg-fuzz-")))
        servers = []
        for job in range(request.jobs):
            servers.append(Server(program, op, work / str(job), work / "%m.profraw"))
            stack.callback(servers[-1].close)
        subject = _subject(request, _definition(request, servers), stock is not None)
        stack.enter_context(store.opened())
        triage = Triage(program, store, subject, request.timeout)
        _seed(request, subject.definition, store, servers[0])
        triage.check_earlier(servers[0])
        figures = Campaign(servers, store, triage, request.limits).run()
        # A process that crashed has written no profile.
        servers[0].run(["-runs=0", store.corpus], request.timeout)
        profiles = sorted(work.glob("*.profraw"))
        covered = coverage.measure(program, profiles, store.path) if profiles else []
        store.close(figures | {"coverage": covered, "untimed": triage.untimed})
        triage.finish(servers[0])
        return triage.count
