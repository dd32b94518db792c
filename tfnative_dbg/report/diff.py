"""Where two recordings diverge, for the terminal."""

from rich.text import Text

from tfnative_dbg.findings.diff.divergence import Diff
from tfnative_dbg.report.findings import finding_lines
from tfnative_dbg.report.text import aligned, counted, paragraphs


def diff_text(result: Diff) -> Text:
    compared = f"{counted(result['compared'], 'tensor')} compared by {result['by']}"
    verdict = (
        f"{result['different']} of {compared} differ" if result["first"] else f"same: {compared}"
    )
    spots = aligned([spot] for spot in result["not_compared"])
    return paragraphs(
        [
            finding_lines(result["first"]) if result["first"] else [],
            [Text("not compared", "bold"), *spots] if spots else [],
            [Text(verdict, "bold")],
        ]
    )
