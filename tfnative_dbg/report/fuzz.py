"""The fuzzer's sections of a report."""

from pathlib import Path, PurePath

from rich.text import Text

from tfnative_dbg.findings.model import Finding
from tfnative_dbg.recording.metadata import FuzzFigures
from tfnative_dbg.report.text import aligned, printable


def figures_text(figures: FuzzFigures) -> str:
    inputs, seconds = figures["inputs"], figures["seconds"]
    covered = "no coverage" if figures.get("guard") else f"{figures['edges']:,} edges"
    return (
        f"{inputs:,} inputs in {seconds:.0f} s, {inputs / max(seconds, 0.01):,.0f} a second, "
        f"{figures['accepted'] / max(inputs, 1):.0%} accepted, {covered}"
    )


def fuzz_facts(finding: Finding) -> list[tuple[str, str]]:
    if not (details := finding["fuzz"]):
        return []
    alone = "it did not fail again by itself, so earlier calls may play a part"
    facts = [("script", details["script"]), ("", details["stock"])]
    facts.append(("", alone if details["fails_alone"] is False else None))
    return [(label, text) for label, text in facts if text]


def coverage_lines(figures: FuzzFigures, folder: Path) -> list[Text]:
    rows = [
        (
            PurePath(file["file"]).name,
            f"{file['covered'] / file['lines']:.0%}",
            "{covered} of {lines}".format(**file),
        )
        for file in figures.get("coverage", [])
    ]
    title = Text(printable(f"lines covered, each in {folder / 'coverage.txt'}"), "bold")
    return [title, *aligned(rows)] if rows else []
