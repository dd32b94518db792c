"""The parts of a finding that name the user's own things: layers, batches, examples, variables."""

import os

from tfnative_dbg.findings.model import Example, Finding, Trend
from tfnative_dbg.recording.contexts import Fit
from tfnative_dbg.recording.graphs import Layer
from tfnative_dbg.recording.node import PythonLine
from tfnative_dbg.report.text import counted, place

_PHASES = {"train": "training", "test": "evaluation", "predict": "prediction"}
_SHOWN_VARIABLES = 4
_SHOWN_VALUES = 7
_SHOWN_ERROR_LINES = 4
_LONGEST = 300


def layer_text(layer: Layer) -> str:
    return f"the {layer['kind']} {layer['name']}"


def fit_words(fit: Fit) -> list[str]:
    numbers = {"epoch": fit["epoch"], "batch": fit["batch"]}
    return [_PHASES.get(fit["phase"], fit["phase"]), *(f"{k} {n}" for k, n in numbers.items() if n)]


def is_in_stock_layer(own: PythonLine | None, layer: Layer | None) -> bool:
    """An op in one of Keras's own layers has the line that ran the model, such as that of `fit`."""
    made = layer and layer["python"]
    return bool(own and made and own["function"] in ("<module>", made["function"]))


def source_lines(finding: Finding) -> list[PythonLine]:
    """The most telling first."""
    own, made = finding["python"], finding["layer"] and finding["layer"]["python"]
    lines = [own, *finding["callers"][-1:], made]
    if is_in_stock_layer(own, finding["layer"]):
        lines = [made] if finding["fit"] else [made, own]
    return [*filter(None, lines)]


def _example(example: Example) -> str:
    file = (example["file"] or "").removeprefix(os.getcwd() + os.sep)
    row = None if example["row"] is None else f"row {example['row']} of the batch"
    element = None if example["element"] is None else f"element {example['element']}"
    if element and row:
        element += " of the data"
    return ": ".join(filter(None, [row, ", ".join(filter(None, [element, file]))]))


def _trend(trend: Trend) -> list[tuple[str, str]]:
    values = [f"{value:.3g}" for value in trend["values"]]
    if len(values) > _SHOWN_VALUES:
        values[2 : 3 - _SHOWN_VALUES] = ["..."]
    steps = f"{counted(len(trend['values']), 'step')} from step {trend['since']}"
    facts = [("growth", f"{trend['name']} over the {steps}: {', '.join(values)}")]
    if optimizer := trend["optimizer"]:
        said = optimizer["class"]
        if optimizer["learning_rate"] is not None:
            said += f" with a learning rate of {optimizer['learning_rate']:g}"
        if line := optimizer["python"]:
            said += f", {place(line)}  {line['text'] or ''}"
        facts.append(("optimizer", said))
    return facts


def user_facts(finding: Finding) -> list[tuple[str, str]]:
    said = (finding["error"] or "").strip().splitlines()[:_SHOWN_ERROR_LINES]
    facts = [("" if i else "error", line[:_LONGEST]) for i, line in enumerate(filter(None, said))]
    if finding["example"]:
        facts.append(("example", _example(finding["example"])))
    if finding["trend"]:
        facts += _trend(finding["trend"])
    if names := finding["variables"]:
        more = len(names) - _SHOWN_VARIABLES
        facts.append(
            (
                "variables",
                ", ".join(names[:_SHOWN_VARIABLES]) + (f" and {more} more" if more > 0 else ""),
            )
        )
    return facts
