"""A table as CSV, JSON and HTML. In each, the text in a cell stays text."""

import csv
import html
import io
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def _strict(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(rows: Iterable[Mapping[str, Any]]) -> str:
    strict = [{name: _strict(value) for name, value in row.items()} for row in rows]
    return json.dumps(strict, allow_nan=False)


def cell_text(value: Any) -> str:
    if type(value) in (dict, list, tuple):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value)


def _csv_cell(value: Any) -> str:
    text = cell_text(value)
    # A spreadsheet would run it as a formula.
    risky = not isinstance(value, int | float) and text.startswith(_FORMULA_STARTS)
    return "'" + text if risky else text


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([columns, *(map(_csv_cell, row.values()) for row in rows)])
    return text.getvalue()


def as_html(columns: Sequence[str], rows: Iterable[Mapping[str, Any]], hidden: int) -> str:
    def line(tag: str, cells: Iterable[Any]) -> str:
        escaped = (html.escape(cell_text(cell)) for cell in cells)
        return (
            "<tr>"
            + "".join(f'<{tag} style="text-align:left">{text}</{tag}>' for text in escaped)
            + "</tr>"
        )

    body = "".join(line("td", row.values()) for row in rows)
    more = f"<p>and {hidden} more rows</p>" if hidden else ""
    # The classes keep a notebook from reading dollar signs as mathematics.
    start = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{start}<thead>{line('th', columns)}</thead><tbody>{body}</tbody></table>{more}"
