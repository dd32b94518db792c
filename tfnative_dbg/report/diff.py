"""Where two recordings diverge, for the terminal."""

from rich.text import Text

from tfnative_dbg.findings.diff.divergence import Diff
from tfnative_dbg.findings.diff.tolerance import Tolerance
from tfnative_dbg.report.findings import finding_lines
from tfnative_dbg.report.text import aligned, counted, paragraphs


def _verdict(result: Diff, tolerance: Tolerance) -> str:
    compared = f"{counted(result['compared'], 'tensor')} compared by {result['by']}"
    limits = f", with rtol {tolerance.rtol:g} and atol {tolerance.atol:g}" if tolerance else ""
    return {
        "same": f"same: {compared}{limits}",
        "partial": f"partial: no difference in {compared}{limits}; the rest is listed above",
        "different": f"{result['different']} of {compared} differ{limits}",
        "unknown": f"unknown: too little could be compared, with {compared}\n"
        "next: record what is missing; --no-xla opens up XLA, and --max-mb raises the size cap",
    }[result["outcome"]]


def diff_text(result: Diff, tolerance: Tolerance) -> Text:
    spots = aligned([spot] for spot in result["not_compared"])
    return paragraphs(
        [
            finding_lines(result["first"]) if result["first"] else [],
            [Text("not compared", "bold"), *spots] if spots else [],
            [Text(_verdict(result, tolerance), "bold")],
        ]
    )
