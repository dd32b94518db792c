"""Where NaNs and infinities were born."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tfnative_dbg.findings import saved
from tfnative_dbg.findings.finding import at_call, finding, tensors_of
from tfnative_dbg.findings.model import Evidence, Finding, PathHop, Severity, Tensor
from tfnative_dbg.findings.nonfinite import user_terms
from tfnative_dbg.findings.nonfinite.births import Birth, Cause, Judge
from tfnative_dbg.findings.nonfinite.next_step import next_step
from tfnative_dbg.recording.columns import call_columns
from tfnative_dbg.recording.layout import FlowFlag, Source
from tfnative_dbg.recording.metadata import Metadata
from tfnative_dbg.recording.names import short_device
from tfnative_dbg.recording.ops import Trait, has_trait
from tfnative_dbg.recording.process import ProcessRecording
from tfnative_dbg.recording.propagation import read_flows
from tfnative_dbg.recording.table import Table

_ORIGINS = {
    Cause.FED: "was fed in",
    Cause.CONSTANT: "the program supplied",
    Cause.VARIABLE: "a variable held before the watch began",
    Cause.UNSEEN: "came from outside what the filters let through",
    Cause.ALLOWED: "the allow-list let pass",
}
_MOST_AT_BOUNDARY = 4
_Key = tuple[object, ...]


def _origin(birth: Birth) -> str:
    if birth.device:
        return f"came from {short_device(birth.device)}, where its birth was not seen"
    return _ORIGINS[birth.cause]


def _place(birth: Birth) -> str:
    if birth.hop.node.is_xla:
        return "an XLA cluster, whose inside was not seen"
    place = birth.source_op.op or "an unlisted kernel"
    if forward := birth.source_op.gradient_of:
        place += f", {'' if place == forward + 'Grad' else 'in '}the gradient of {forward}"
    if has_trait(birth.source_op.op, Trait.COLLECTIVE):
        return f"{place}, or in what another replica sent to it"
    return place + (", folded into a constant" if birth.folded else "")


def _arrival(birth: Birth) -> str:
    node, slot = birth.hop.node, birth.flow.slot
    if node.ran_as == "_Arg":
        return f"as the argument {node.name}"
    if birth.flow.source == Source.INPUT:
        name = "".join(node.arguments[slot : slot + 1]) or str(slot)
        return (
            f"as {name} of a compiled function" if node.is_xla else f"as input {name} of {node.op}"
        )
    return "as a constant" if birth.source_op.op == "Const" else f"through {birth.source_op.op}"


def _message(birth: Birth, reaches_nan: bool, variables: user_terms.Variables) -> str:
    what = "NaN" if reaches_nan else "infinity"
    if birth.infinity:
        message = f"NaN born in {_place(birth)}, from an infinity that {_origin(birth.infinity)}"
    elif birth.cause is Cause.COMPUTED:
        message = f"{what} born in {_place(birth)}"
    elif birth.cause is Cause.FED and variables.loaded:
        message = f"{what} was loaded into the variable {variables.names[0]}"
    elif birth.cause is Cause.FED:
        message = f"bad data: {what} was fed in, {_arrival(birth)}"
    else:
        message = f"{what} that {_origin(birth)}"
    if birth.is_error:
        return message
    if FlowFlag.LEFT not in birth.flow.flags and not variables.loaded:
        if birth.hop.node.eager:
            return f"{message}; later ops masked or discarded it"
        return f"{message}; no bad value left the call"
    return message + ("; nothing was computed from it" if birth.nan else "; it made no NaN")


def _path(part: ProcessRecording, birth: Birth) -> list[PathHop]:
    """From where the infinity entered to the first NaN, or to where the flow was last seen."""
    start, hops = birth.infinity or birth, birth.flow.hops
    path = []
    if start.source_op != part.graphs.source_op(hops[0].node) and birth.flow.source == Source.INPUT:
        path.append((start.source_op, start.source_op.name, hops[0], start.nan))
    for hop in hops:
        source_op = (
            start.source_op if hop is hops[0] and not path else part.graphs.source_op(hop.node)
        )
        nan = hop is hops[-1] and FlowFlag.HAS_NAN in birth.flow.flags
        # One op may have been rewritten as two kernels.
        if path and source_op.name and path[-1][0] == source_op and not hop.node.in_loop:
            path.pop()
        path.append((source_op, hop.node.name, hop, nan))
    return [
        {
            "op": source_op.op,
            "node": name,
            "python": source_op.python,
            "layer": source_op.layer,
            "step": int(hop.key["step"][0]) or None,
            "value": "nan" if nan else "inf",
        }
        for source_op, name, hop, nan in path
        if name and source_op.op != "_Retval"
    ]


def _time(part: ProcessRecording, birth: Birth) -> int:
    return int(birth.hop.key["time_ns"][0]) + part.clock_offset


def _at_boundary(tensors: list[Tensor]) -> list[Tensor]:
    """Of a compiled kernel's many tensors, the first bad ones, and then its arguments."""

    def is_bad(tensor: Tensor) -> bool:
        health = tensor["health"]
        return bool(health and health["nan"] + health["neg_inf"] + health["pos_inf"])

    arguments = [each for each in tensors if each["health"] and each["name"].startswith("argument")]
    rest = [each for each in arguments if not is_bad(each)]
    return [*filter(is_bad, tensors), *rest][:_MOST_AT_BOUNDARY]


def _as_division(
    part: ProcessRecording, birth: Birth, inputs: list[Tensor], followed: Birth
) -> Evidence:
    """For a division that ran as two kernels: what went into the first and came out of the last."""
    found: Evidence = {"inputs": [each | {"name": "under the square root"} for each in inputs]}
    last = followed.flow.hops[-1]
    if part.graphs.source_op(last.node) == birth.source_op and len(last.tensors):
        found["outputs"] = tensors_of(part, last.tensors, last.node)["outputs"]
    return found


def _describe(births: list[tuple[ProcessRecording, Birth]], options: Metadata) -> Finding:
    """`births` all have the same place in the program. The first is the one to show."""
    part, birth = births[0]
    # The first infinity may have stayed one. Show the path of a later one that became a NaN.
    with_nan = [each for each in births if FlowFlag.HAS_NAN in each[1].flow.flags]
    followed = next((each for each in with_nan if each[1].is_error == birth.is_error), births[0])
    reaches_nan = birth.nan or FlowFlag.HAS_NAN in followed[1].flow.flags
    severity: Severity = "error" if birth.is_error else "note"
    hop = birth.hop
    found = finding(
        "nonfinite",
        severity,
        _message(birth, reaches_nan, user_terms.variables(part, birth.flow)),
        "",
        at_call(part, Table(call_columns(part, hop.key))[0], hop.node, birth.source_op),
        tensors_of(part, hop.tensors, hop.node),
    )
    if not birth.folded and hop.node.op == "Rsqrt" and "Div" in birth.source_op.op:
        found = {**found, **_as_division(part, birth, found["inputs"], followed[1])}
    if birth.folded:
        found |= {
            "ran_as": "Const",
            "node": birth.source_op.name,
            "kernel": {"class": None, "file": None},
        }
        found |= {"inputs": birth.folded["inputs"], "outputs": birth.folded["outputs"]}
    elif hop.node.is_xla:
        found |= {
            "inputs": _at_boundary(found["inputs"]),
            "outputs": _at_boundary(found["outputs"]),
        }
    elif birth.cause is Cause.COMPUTED:
        node = int(hop.key["node"][0])
        calls = [
            each.hop.call for other, each in births if other is part and each.hop.node is hop.node
        ]
        found["saved"] = saved.saved_call(part, calls, node, found)
    found = {
        **found,
        **user_terms.evidence(part, [each for other, each in births if other is part]),
    }
    return found | {
        "next": next_step(births, found, options),
        "cause": birth.cause.value,
        "count": max(_count(births), 1),
        "path": _path(*followed),
        "kernels_to_nan": followed[1].flow.length if reaches_nan else None,
    }


def _count(births: list[tuple[ProcessRecording, Birth]]) -> int:
    """Counts each birth once. A flow is stored at its start, its first NaN and its call's end."""
    return sum(
        birth.flow.count
        for _, birth in births
        if FlowFlag.LEFT not in birth.flow.flags
        and (birth.infinity or (FlowFlag.HAS_NAN in birth.flow.flags) == birth.nan)
    )


def _in_order(births: list[tuple[ProcessRecording, Birth]]) -> list[tuple[ProcessRecording, Birth]]:
    """Errors first, and then by time. Within a call, forward ops precede gradients."""
    births = sorted(births, key=lambda pair: _time(*pair))
    starts: dict[_Key, int] = {}

    def order(pair: tuple[ProcessRecording, Birth]) -> tuple[bool, int, bool]:
        part, birth = pair
        function, step = birth.hop.key[["function", "step"]].tolist()[0]
        call = (part.name, function, step) if function else (part.name, birth.hop.call)
        start = starts.setdefault(call, _time(part, birth))
        return not birth.is_error, start, bool(birth.source_op.gradient_of)

    return sorted(births, key=order)


def _grouped(
    parts: Sequence[ProcessRecording], options: Metadata
) -> dict[_Key, list[tuple[ProcessRecording, Birth]]]:
    """Groups births by their place in the program. Errors come first, and then the earliest."""
    births = []
    for part in parts:
        flows = read_flows(part)
        judged = filter(None, map(Judge(part, options).birth, flows) if flows else ())
        births += [(part, birth) for birth in judged]
    # If a computed birth explains a call's NaN, don't also blame a -inf mask that reached it.
    explained = {
        (part.name, birth.flow.hops[-1].call)
        for part, birth in births
        if birth.cause is Cause.COMPUTED and not birth.infinity
    }
    groups: dict[_Key, list[tuple[ProcessRecording, Birth]]] = defaultdict(list)
    for part, birth in _in_order(births):
        if not (birth.infinity and (part.name, birth.hop.call) in explained):
            source_op = birth.source_op
            where = str(source_op.python or birth.hop.node.name)
            groups[birth.cause, source_op.op, where, source_op.gradient_of].append((part, birth))
    return groups


def allowed(parts: Sequence[ProcessRecording], options: Metadata) -> list[str]:
    """The places of the births that the allow-list has let pass."""
    groups = _grouped(parts, options) if options.get("allow") else {}
    return [f"{op} at {where}" for cause, op, where, _ in groups if cause is Cause.ALLOWED]


class Group(NamedTuple):
    """The births at one place in the program."""

    finding: Finding
    # Of those that are errors and were not seen being made: the kernels at which they came to
    # light, by part and node id.
    starts: set[tuple[str, int]]
    # The birth that the finding shows.
    part: ProcessRecording
    birth: Birth


def groups(parts: Sequence[ProcessRecording], options: Metadata) -> list[Group]:
    return [
        Group(
            _describe(births, options),
            {
                (part.name, int(hop.key["node"][0]))
                for part, birth in births
                for hop in (birth.flow.first, birth.hop)
                if birth.is_error and (hop.node.is_xla or birth.flow.unseen_device)
            },
            *births[0],
        )
        for key, births in _grouped(parts, options).items()
        if key[0] is not Cause.ALLOWED
    ]
