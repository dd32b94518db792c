"""Styled lines for a terminal or a notebook, in which the program's text is never markup."""

import io
import os
from collections.abc import Iterable, Sequence
from typing import TextIO

from rich.console import Console
from rich.text import Text

from tfnative_dbg.findings.model import StackFrame, Tensor
from tfnative_dbg.recording.node import PythonLine
from tfnative_dbg.recording.table import Row

# The classes keep a notebook from reading dollar signs as mathematics.
_HTML = '<pre class="tex2jax_ignore mathjax_ignore" style="white-space:pre">{code}</pre>'


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def aligned(rows: Iterable[Sequence[Text | str]]) -> list[Text]:
    """Columns that are never wrapped, so that a line of the report can be searched for."""
    cells = [[c if isinstance(c, Text) else Text(printable(c)) for c in row] for row in rows]
    for column in zip(*cells, strict=True):
        width = max(map(len, column))
        for cell in column:
            cell.set_length(width)
    lines = [Text("  ").join([Text(), *row]) for row in cells]
    for line in lines:
        line.rstrip()
    return lines


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def typed(tensor: Tensor | Row) -> str:
    return f"{tensor['dtype']}[{','.join('?' if d is None else str(d) for d in tensor['shape'])}]"


def place(line: PythonLine | StackFrame) -> str:
    file = line["file"] or ""
    return f"{file.removeprefix(os.getcwd() + os.sep)}:{line['line']}"


def headed(heads: Sequence[str], rows: Iterable[Sequence[Text | str]]) -> list[Text]:
    return aligned([[Text(head, "dim") for head in heads], *rows])


def paragraphs(sections: Iterable[Sequence[Text]]) -> Text:
    return Text("\n\n").join(Text("\n").join(section) for section in sections if section)


def show(text: Text, file: TextIO) -> None:
    Console(file=file, soft_wrap=True, force_jupyter=False).print(text)


def as_html(text: Text) -> str:
    console = Console(file=io.StringIO(), record=True, soft_wrap=True, force_jupyter=False)
    console.print(text)
    return console.export_html(inline_styles=True, code_format=_HTML)
