"""A finding, like a compiler's diagnostic: the cause, the user's line, and the next step."""

from rich.text import Text

from tfnative_dbg.findings.model import Difference, Finding, Tensor
from tfnative_dbg.recording.names import short_device
from tfnative_dbg.report import pills, user_terms
from tfnative_dbg.report.failures import failure_facts
from tfnative_dbg.report.fuzz import fuzz_facts
from tfnative_dbg.report.memory import memory_facts
from tfnative_dbg.report.text import aligned, as_html, counted, paragraphs, place, printable, typed

_SHOWN_FRAMES = 5
_SHOWN_HOPS = 8


def _tensor_row(role: str, tensor: Tensor) -> list[Text | str]:
    start: list[Text | str] = [role, tensor["name"], typed(tensor)]
    if "values" in tensor:
        return [*start, tensor["values"]]
    if (health := tensor["health"]) is None:
        return [*start, "not inspected", tensor.get("not_inspected") or "", "", ""]
    first = f"first bad at {index}" if (index := tensor.get("first_bad")) else ""
    return [*start, pills.pill(health), pills.counts(health), pills.value_range(health), first]


def when(finding: Finding) -> str:
    said = []
    if finding["fit"]:
        said += user_terms.fit_words(finding["fit"])
    elif finding["function"]:
        said.append(f"call {finding['step']} of {finding['function']}")
    elif finding["step"]:
        said.append(f"step {finding['step']}")
    if finding["iteration"] is not None:
        said.append(f"loop iteration {finding['iteration']}")
    if (finding["count"] or 0) > 1:
        said.append(f"{finding['count']} times in all")
    return ", ".join(said)


def _path(finding: Finding) -> str:
    path = finding["path"]
    ops = [hop["op"] for hop in path]
    if len(ops) > _SHOWN_HOPS:
        ops[_SHOWN_HOPS // 2 : -_SHOWN_HOPS // 2] = ["..."]
    route, first, last = " -> ".join(ops), path[0], path[-1]
    if first["python"] and first["python"] != finding["python"]:
        route = f"from {place(first['python'])}: {route}"
    if last["value"] != "nan" or first["value"] == "nan":
        return route
    later = counted(max(finding["kernels_to_nan"] or 0, 1), "kernel")
    where = f" at {place(last['python'])}" if last["python"] else ""
    if (layer := last["layer"]) and layer != finding["layer"]:
        where = f" in {user_terms.layer_text(layer)}"
        where += f" ({place(layer['python'])})" if layer["python"] else ""
    return f"{route}: first NaN{where}, {later} later"


def _difference(difference: Difference) -> str:
    a, b = (f"{each:.9g}" if isinstance(each, float) else each for each in difference["values"])
    where = f"at {difference['index']}: " if difference["index"] else ""
    said = [f"{where}{a} against {b}"]
    if difference["of"] != "values":
        said[0] = f"{difference['of']} {said[0]}"
    if difference["absolute"] is not None:
        said.append(f"off by {difference['absolute']:.3g}")
    if difference["relative"] is not None:
        said.append(f"relative error {difference['relative']:.3g}")
    if difference["count"]:
        said.append(f"{counted(difference['count'], 'value')} in all")
    return ", ".join(said)


def technical_facts(finding: Finding) -> list[tuple[str, str]]:
    facts = [("path", _path(finding))] if len(finding["path"]) > 1 else []
    if finding["difference"]:
        facts.append(("differs", _difference(finding["difference"])))
    if finding["script"]:
        facts.append(("script", f"{finding['script']}, in the recording"))
    if finding["device"]:
        ran_as = "" if finding["ran_as"] == finding["op"] else f", run as {finding['ran_as']}"
        facts.append(("node", f"{finding['node']}{ran_as}, on {short_device(finding['device'])}"))
    if (kernel := finding["kernel"]) and (
        known := [*filter(None, [kernel["class"], kernel["file"]])]
    ):
        facts.append(("kernel", ", ".join(known).replace("tensorflow::", "")))
    if (rerun := finding["rerun"]) and rerun["reproduced"]:
        facts.append(("rerun", "found by running the saved step again, op by op on the CPU"))
    if sanitizer := finding["sanitizer"]:
        if sanitizer["facts"]:
            facts.append(("access", "; ".join(sanitizer["facts"])))
        for frame in sanitizer["frames"][:_SHOWN_FRAMES]:
            facts.append(("at", f"{frame['file']}:{frame['line']}  {frame['function']}"))
        if sanitizer["log"] and not finding["fuzz"]:
            facts.append(("log", f"{sanitizer['log']}, in the recording"))
    return facts + memory_facts(finding) + failure_facts(finding) + fuzz_facts(finding)


def headline(finding: Finding) -> str:
    prefix = "" if finding["severity"] == "error" else "note: "
    # A note on the model's health is about its layer.
    layer = finding["layer"] if finding["kind"] != "model" else None
    what, semicolon, remark = finding["message"].partition(";")
    where = f", in {user_terms.layer_text(layer)}" if layer else ""
    time = f" ({said})" if (said := when(finding)) else ""
    return f"{prefix}{what}{where}{semicolon}{remark}{time}"


def finding_lines(finding: Finding) -> list[Text]:
    serious = finding["severity"] == "error"
    lines = user_terms.source_lines(finding)
    texts = {place(line).rpartition("-packages/")[2]: line["text"] or "" for line in lines}
    source = [[Text(printable(where), "bold"), text] for where, text in texts.items()]
    tensors = [_tensor_row("in", tensor) for tensor in finding["inputs"]]
    tensors += [_tensor_row("out", tensor) for tensor in finding["outputs"]]
    return [
        Text(printable(headline(finding)), "bold red" if serious else "bold"),
        *aligned(source),
        *aligned(user_terms.user_facts(finding)),
        *aligned(tensors),
        *aligned(technical_facts(finding)),
        Text(printable(f"next: {finding['next']}")),
    ]


def finding_text(finding: Finding) -> str:
    return paragraphs([finding_lines(finding)]).plain


def findings_html(findings: list[Finding]) -> str:
    return as_html(paragraphs([*map(finding_lines, findings)] or [[Text("no findings")]]))
