"""Where NaNs and infinities were born."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from tfnative_dbg.findings import saved
from tfnative_dbg.findings.births import Birth, Cause, Judge
from tfnative_dbg.findings.finding import Finding, at_call, command_for, finding, tensors_of
from tfnative_dbg.recording.columns import call_columns
from tfnative_dbg.recording.layout import Source, TrailFlag
from tfnative_dbg.recording.part import Part
from tfnative_dbg.recording.table import Table
from tfnative_dbg.recording.trails import read_trails

_ORIGINS = {
    Cause.FED: "was fed in",
    Cause.CONSTANT: "the program supplied",
    Cause.VARIABLE: "a variable held before the watch began",
    Cause.UNSEEN: "came from outside what the filters let through",
    Cause.ALLOWED: "the allow-list let pass",
}
_Key = tuple[object, ...]


def _place(birth: Birth) -> str:
    if birth.hop.node.is_xla:
        return "an XLA cluster, whose inside was not seen"
    place = birth.written.op or "an unlisted kernel"
    if forward := birth.written.gradient_of:
        place += f", {'' if place == forward + 'Grad' else 'in '}the gradient of {forward}"
    return place + (", folded into a constant" if birth.folded else "")


def _arrival(birth: Birth) -> str:
    node, slot = birth.hop.node, birth.trail.slot
    if node["op"] == "_Arg":
        return f"as the argument {node['name']}"
    if birth.trail.source == Source.INPUT:
        return f"as input {''.join(node.listed('arguments')[slot : slot + 1]) or slot} of {node.op}"
    return "as a constant" if birth.written.op == "Const" else f"through {birth.written.op}"


def _message(birth: Birth, reaches_nan: bool) -> str:
    what = "NaN" if reaches_nan else "infinity"
    if birth.infinity:
        message = (
            f"NaN born in {_place(birth)}, from an infinity that {_ORIGINS[birth.infinity.cause]}"
        )
    elif birth.cause is Cause.COMPUTED:
        message = f"{what} born in {_place(birth)}"
    elif birth.cause is Cause.FED:
        message = f"bad data: {what} was fed in, {_arrival(birth)}"
    else:
        message = f"{what} that {_ORIGINS[birth.cause]}"
    if birth.is_error:
        return message
    if TrailFlag.LEFT not in birth.trail.flags:
        return f"{message}; no bad value left the call"
    return message + ("; nothing was computed from it" if birth.nan else "; it made no NaN")


def _next_step(birth: Birth, options: Mapping[str, Any]) -> str:
    line = birth.written.python
    if not birth.is_error:
        return f"if that is meant, add --allow {line or birth.written.op}"
    if birth.hop.node.is_xla:
        return command_for(options, "run", "--no-xla") or "watch again with xla=False"
    if birth.cause is Cause.UNSEEN:
        return "run it again without filters"
    if (birth.infinity or birth).cause is Cause.FED:
        return "check the data where it is made"
    if birth.cause is not Cause.COMPUTED or birth.folded:
        return "check the values that this line uses"
    command = command_for(options, "gdb", "--break", birth.written.op)
    return command or f"tfndbg gdb --break {birth.written.op} SCRIPT"


def _path(part: Part, birth: Birth) -> list[dict[str, Any]]:
    """From where the infinity entered to the first NaN, or to where the trail was last seen."""
    start, hops = birth.infinity or birth, birth.trail.hops
    path = []
    if start.written != part.graphs.written(hops[0].node) and birth.trail.source == Source.INPUT:
        path.append((start.written, start.written.name, hops[0], start.nan))
    for hop in hops:
        written = start.written if hop is hops[0] and not path else part.graphs.written(hop.node)
        nan = hop is hops[-1] and TrailFlag.HAS_NAN in birth.trail.flags
        # One op may have been rewritten as two kernels.
        if path and written.name and path[-1][0] == written and not hop.node["in_loop"]:
            path.pop()
        path.append((written, hop.node["name"], hop, nan))
    return [
        {
            "op": written.op,
            "node": name,
            "python": written.python,
            "step": int(hop.key["step"][0]) or None,
            "value": "nan" if nan else "inf",
        }
        for written, name, hop, nan in path
        if name and written.op != "_Retval"
    ]


def _time(part: Part, birth: Birth) -> int:
    return int(birth.hop.key["time_ns"][0]) + part.clock_offset


def _describe(births: list[tuple[Part, Birth]], options: Mapping[str, Any]) -> Finding:
    """`births` are those of one place, with the one to show first."""
    part, birth = births[0]
    # The infinity may have left its call before it, or one like it, became a NaN.
    with_nan = [each for each in births if TrailFlag.HAS_NAN in each[1].trail.flags]
    followed = next((each for each in with_nan if each[1].is_error == birth.is_error), births[0])
    reaches_nan = birth.nan or TrailFlag.HAS_NAN in followed[1].trail.flags
    hop, severity = birth.hop, "error" if birth.is_error else "note"
    found = finding("nonfinite", severity, _message(birth, reaches_nan), _next_step(birth, options))
    found |= at_call(part, Table(call_columns(part, hop.key))[0], hop.node, birth.written)
    found |= tensors_of(part, hop.tensors, hop.node)
    if birth.folded:
        found |= {
            "ran_as": "Const",
            "node": birth.written.name,
            "kernel": {"class": None, "file": None},
        }
        found |= {key: birth.folded[key] for key in ("inputs", "outputs")}
    elif birth.cause is Cause.COMPUTED:
        node = int(hop.key["node"][0])
        calls = [
            each.hop.call for other, each in births if other is part and each.hop.node is hop.node
        ]
        found["saved"] = saved.saved_call(part, calls, node, found)
        if birth.is_error and not birth.infinity and "command" in options and not hop.node.is_xla:
            found["next"] = saved.next_step(part, found, options) or found["next"]
    return found | {
        "cause": birth.cause.value,
        "count": max(_count(births), 1),
        "path": _path(*followed),
        "kernels_to_nan": followed[1].trail.length if reaches_nan else None,
    }


def _count(births: list[tuple[Part, Birth]]) -> int:
    """A trail is counted where it starts, and again at its first NaN and where it leaves."""
    return sum(
        birth.trail.count
        for _, birth in births
        if TrailFlag.LEFT not in birth.trail.flags
        and (birth.infinity or (TrailFlag.HAS_NAN in birth.trail.flags) == birth.nan)
    )


def _in_order(births: list[tuple[Part, Birth]]) -> list[tuple[Part, Birth]]:
    """Errors first, and then by time. In one call, a gradient may overtake the forward op."""
    births = sorted(births, key=lambda pair: _time(*pair))
    starts: dict[_Key, int] = {}

    def order(pair: tuple[Part, Birth]) -> tuple[bool, int, bool]:
        part, birth = pair
        function, step = birth.hop.key[["function", "step"]].tolist()[0]
        call = (part.name, function, step) if function else (part.name, birth.hop.call)
        start = starts.setdefault(call, _time(part, birth))
        return not birth.is_error, start, bool(birth.written.gradient_of)

    return sorted(births, key=order)


def _grouped(
    parts: Sequence[Part], options: Mapping[str, Any]
) -> dict[_Key, list[tuple[Part, Birth]]]:
    """By the place in the program. Errors come first, and then the earliest."""
    births = []
    for part in parts:
        trails = read_trails(part)
        judged = filter(None, map(Judge(part, options).birth, trails) if trails else ())
        births += [(part, birth) for birth in judged]
    # A NaN that a birth explains is not also that of a mask which met it there.
    explained = {
        (part.name, birth.trail.hops[-1].call)
        for part, birth in births
        if birth.cause is Cause.COMPUTED and not birth.infinity
    }
    groups: dict[_Key, list[tuple[Part, Birth]]] = defaultdict(list)
    for part, birth in _in_order(births):
        if not (birth.infinity and (part.name, birth.hop.call) in explained):
            written = birth.written
            where = str(written.python or birth.hop.node["name"])
            groups[birth.cause, written.op, where, written.gradient_of].append((part, birth))
    return groups


def allowed(parts: Sequence[Part], options: Mapping[str, Any]) -> list[str]:
    """The places of the births that the allow-list has let pass."""
    groups = _grouped(parts, options) if options.get("allow") else {}
    return [f"{op} at {where}" for cause, op, where, _ in groups if cause is Cause.ALLOWED]


def errors(parts: Sequence[Part], options: Mapping[str, Any]) -> dict[_Key, Finding]:
    return {
        key: _describe(births, options)
        for key, births in _grouped(parts, options).items()
        if key[0] is not Cause.ALLOWED and births[0][1].is_error
    }


def find(parts: Sequence[Part], options: Mapping[str, Any]) -> list[Finding]:
    groups = _grouped(parts, options).items()
    return [_describe(births, options) for key, births in groups if key[0] is not Cause.ALLOWED]
