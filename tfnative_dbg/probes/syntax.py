"""Reads `FILE:LINE=text {expr} {if condition} {first N} {every N}`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

from tfnative_dbg.environment.cache import digest
from tfnative_dbg.errors import Error

SITE_PREFIX = "tfndbg_site_"
_LONGEST = 2000
_EXAMPLE = "write it as 'my_op.cc:42=size={size} {if size > 0} {first 10} {every 2}'"
_HEAD = re.compile(r"(.+?):([0-9]{1,9})=(.*)", re.DOTALL)
_TEXT = re.compile(r"\{\{|\}\}|[^{}]")
_CODE = re.compile(r""""(?:\\.|[^"\\])*"|(?<![\w.])'(?:\\.|[^'\\])+'|//|/\*|.""", re.DOTALL)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_LIMIT = re.compile(r"(first|every)\s+(-?[0-9].*)", re.DOTALL)
_CONDITION = re.compile(r"if\b(.*)", re.DOTALL)


@dataclass(frozen=True)
class Probe:
    spelling: str
    file: str
    line: int
    # With {} for each expression, and literal braces doubled.
    format: str
    expressions: tuple[str, ...]
    conditions: tuple[str, ...]
    first: int
    every: int

    @property
    def place(self) -> str:
        return f"{PurePath(self.file).name}:{self.line}"

    @property
    def site(self) -> str:
        return SITE_PREFIX + digest(self.spelling)

    @property
    def macro(self) -> str:
        return self.site.upper()

    def definition(self) -> str:
        condition = " && ".join(f"({text})" for text in self.conditions) or "true"
        arguments = [self.site, condition, str(self.first), str(self.every), c_string(self.format)]
        arguments += [f"({text})" for text in self.expressions]
        file = c_string(PurePath(self.file).name)
        return (
            f"inline tfndbg::ProbeSite {self.site} = {{{file}, {self.line}}};\n"
            f"#define {self.macro} TFNDBG_INTERNAL_PROBE({', '.join(arguments)})\n"
        )


def c_string(text: str | bytes) -> str:
    data = text.encode(errors="surrogateescape") if isinstance(text, str) else text
    plain = re.compile(rb"[\w ={}.,:-]")
    return '"' + "".join(chr(b) if plain.match(bytes([b])) else f"\\{b:03o}" for b in data) + '"'


def _code_end(text: str, start: int) -> int:
    """The index just past the brace that closes the one at `start`."""
    expected = []
    for token in _CODE.finditer(text, start):
        if token[0] in _CLOSERS:
            expected.append(_CLOSERS[token[0]])
        elif token[0] in ("//", "/*", '"', "\\", "#"):
            raise ValueError(f"a {token[0]} that cannot be in an expression")
        elif token[0] in _CLOSERS.values() and token[0] != expected.pop():
            raise ValueError(f"a {token[0]} that closes nothing")
        if not expected:
            return token.end()
    raise ValueError("a { that is never closed")


def _pieces(text: str) -> Iterator[tuple[bool, str]]:
    """Each piece, and whether it is code."""
    position = 0
    while position < len(text):
        if literal := _TEXT.match(text, position):
            yield False, literal[0]
            position = literal.end()
        elif text[position] == "}":
            raise ValueError("a } that closes nothing; }} prints one")
        else:
            start, position = position, _code_end(text, position)
            yield True, " ".join(text[start + 1 : position - 1].splitlines()).strip()


def _parse(spelling: str) -> Probe:
    if len(spelling) > _LONGEST:
        raise ValueError(f"more than {_LONGEST} characters")
    if not (head := _HEAD.fullmatch(spelling)):
        raise ValueError("no FILE:LINE= at its start")
    text, expressions, conditions, limits = "", [], [], {"first": 0, "every": 1}
    for is_code, piece in _pieces(head[3]):
        if not is_code:
            text += piece
        elif limit := _LIMIT.fullmatch(piece):
            if not re.fullmatch(r"[1-9][0-9]{0,17}", limit[2]):
                raise ValueError(f"{{{piece}}}, where a whole number from 1 is needed")
            text, limits[limit[1]] = text.rstrip(" "), int(limit[2])
        elif (condition := _CONDITION.fullmatch(piece)) and condition[1].strip():
            text = text.rstrip(" ")
            conditions.append(condition[1].strip())
        elif piece and not condition:
            text += "{}"
            expressions.append(piece)
        else:
            raise ValueError("braces with no expression in them")
    parts = (text.strip(" "), tuple(expressions), tuple(conditions))
    return Probe(spelling, head[1], int(head[2]), *parts, limits["first"], limits["every"])


def parse(spelling: str) -> Probe:
    try:
        return _parse(spelling)
    except ValueError as error:
        raise Error(f"the probe {spelling[:200]!r} has {error}", _EXAMPLE) from None
