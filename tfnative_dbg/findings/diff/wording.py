"""The finding that says where two runs part."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfnative_dbg.findings.diff.pairing import is_compiled_step
from tfnative_dbg.findings.diff.side import Side
from tfnative_dbg.findings.diff.tolerance import Tolerance, difference, differing
from tfnative_dbg.findings.finding import at_call, finding, tensor
from tfnative_dbg.findings.model import Evidence, Finding, Tensor
from tfnative_dbg.recording.columns import health_table
from tfnative_dbg.recording.layers import variable_label
from tfnative_dbg.recording.layout import Role
from tfnative_dbg.recording.node import Node
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.table import Row

_LOOK_BACK = "look at what this line depends on"


class Output(NamedTuple):
    side: Side
    row: int

    @property
    def node(self) -> Node:
        return self.side.node(self.row)

    def health(self) -> Row:
        row: Row = health_table(self.side.part, self.side.records[self.row : self.row + 1])[0]
        return row

    def where(self) -> Evidence:
        return at_call(self.side.part, self.health(), self.node)

    def tensor(self) -> Tensor:
        return tensor(self.side.name, self.health())


def _only_in(output: Output) -> str:
    where, run = output.where(), output.side.name
    if output.side.records["role"][output.row] == Role.VARIABLE:
        return f"the runs part at {where['op']}, which wrote a NaN or an infinity only in {run}"
    is_whole_step = is_compiled_step(output.node) or output.node.op == "_Arg"
    op = where["function"] if is_whole_step else where["op"]
    return f"the runs part at {op}, which only {run} ran"


def extra_finding(output: Output) -> Finding:
    evidence: Evidence = {"outputs": [output.tensor()]}
    return finding("diff", "error", _only_in(output), _LOOK_BACK, output.where(), evidence)


def _past_rounding(a: Output, b: Output, tolerance: Tolerance, paths: Sequence[str]) -> str | None:
    """The command that looks further, if this difference may be no more than rounding."""
    wider = tolerance.widened_for([a.health().dtype, b.health().dtype])
    rows = np.array([a.row]), np.array([b.row])
    if not differing(a.side, rows[0], b.side, rows[1], tolerance)[0]:
        return None
    if differing(a.side, rows[0], b.side, rows[1], wider)[0]:
        return None
    flags = ["--rtol", f"{wider.rtol:g}", "--atol", f"{wider.atol:g}"]
    return shlex.join(["tfndbg", "diff", *flags, *paths])


def _advice(op: str) -> str:
    if op in ("Placeholder", "_Arg") or has_trait(op, Trait.IN_PIPELINE):
        return "the runs were given different data: compare it, and its order"
    if has_trait(op, Trait.STATELESS_RANDOM) or has_trait(op, Trait.STATEFUL_RANDOM):
        return "set a seed in both"
    if has_trait(op, Trait.READS_VARIABLES):
        return "a variable differed before: compare how it starts, and what last wrote it"
    return _LOOK_BACK


def pair_finding(
    a: Output, b: Output, added: Output | None, tolerance: Tolerance, paths: Sequence[str]
) -> Finding:
    """`added` is an op that only one run has, and that leads to the two outputs."""
    where, theirs = a.where(), b.where()
    op = where["op"] or ""
    message, next_step = f"the runs part at {op}", _advice(op)
    if compiled := [each for each in (a, b) if is_compiled_step(each.node)]:
        where = compiled[0].where()
        message = f"the runs part at result {compiled[0].health().slot} of {where['function']}"
        next_step = "record both with --no-xla to find the op; if they then agree, XLA is the cause"
    elif added:
        where, next_step = added.where(), "check that the op is meant to be there"
        message = f"{_only_in(added)}; {op} is the first to differ after it"
    elif op != theirs["op"] and a.node.merged_ops == b.node.merged_ops:
        message += f", where B ran {theirs['op']}"
    elif a.node.variable and has_trait(op, Trait.READS_VARIABLES):
        message += f"; it reads {variable_label(a.node)}"
    if not added and (command := _past_rounding(a, b, tolerance, paths)):
        message, next_step = f"{message}; that may be rounding", command
    evidence: Evidence = {
        "outputs": [a.tensor(), b.tensor()],
        "difference": difference(a.side, a.row, b.side, b.row, tolerance),
    }
    return finding("diff", "error", message, next_step, where, evidence)
