"""Inserts each probe at the start of its C++ line, so that line numbers do not change.

The parser sees the text before the preprocessor, and macros can mislead it. So the insertion point
must also follow a token that ends a statement, in every branch of every #if.
"""

import bisect
import re
from collections.abc import Sequence

import tree_sitter
import tree_sitter_cpp

from tfnative_dbg.errors import Error
from tfnative_dbg.probes.syntax import Probe

_LANGUAGE = tree_sitter.Language(tree_sitter_cpp.language())
_ATTRIBUTE_MACRO = re.compile(
    rb"\b(?:EIGEN_(?:DEVICE_FUNC|\w*_INLINE|UNUSED)|(?:TF|ABSL)_(?:ATTRIBUTE_\w+|EXPORT|\w*_RESULT"
    rb"|NO_THREAD_SAFETY_ANALYSIS)|(?:TF|ABSL)_\w*(?:_REQUIRED|_EXCLUDED|GUARDED_BY)\s*\([^()]*\))"
)
_LEXEME = re.compile(
    rb"(?P<comment>//(?:\\\r?\n|[^\n])*|/\*.*?\*/)"
    rb"|(?P<directive>\#[ \t]*(?P<name>\w*)(?:/\*.*?\*/|\\\r?\n|[^\n])*)"
    rb'|\w*R"(?P<tag>\w*)\(.*?\)(?P=tag)"|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])+\'|\w+|::|\S',
    re.DOTALL,
)
# Labels, and keywords that continue the previous statement. `while (...);` ends a do loop.
_CONTINUATION = re.compile(rb"(?:else|case|default|catch)\b|while\s*\([^;{\n]*\);")
_STATEMENT_ENDS = {b";", b"{", b"}", b":"}
_BODY_STARTS = {b")", b"else", b"do"}
_BLOCKS = {"compound_statement", "case_statement", "labeled_statement"}
_BODY_FIELDS = {
    "if_statement": "consequence",
    **dict.fromkeys(("for_statement", "for_range_loop", "while_statement", "do_statement"), "body"),
}
_SEARCH_DISTANCE = 200


def _tokens(text: bytes) -> tuple[dict[int, set[bytes]], list[tuple[int, int]]]:
    """Maps each token's offset to the tokens that can precede it. Also gives all lexemes' spans."""
    before: dict[int, set[bytes]] = {}
    spans, last = [], {b""}
    # For each open #if: the tokens that precede it, and the last tokens of its finished branches.
    open_ifs: list[tuple[set[bytes], set[bytes]]] = []
    for lexeme in _LEXEME.finditer(text):
        name = lexeme["name"]
        if lexeme["comment"]:
            continue
        spans.append(lexeme.span())
        if not lexeme["directive"]:
            before[lexeme.start()], last = last, {lexeme[0]}
        elif name.startswith(b"if"):
            open_ifs.append((last, set()))
        elif name.startswith(b"el") and open_ifs:
            entry, ends = open_ifs.pop()
            open_ifs.append((set() if name == b"else" else entry, ends | last))
            last = entry
        elif name == b"endif" and open_ifs:
            last = last.union(*open_ifs.pop())
        elif name == b"pragma":
            last = {b"#pragma"}
    return before, spans


def _parent(node: tree_sitter.Node) -> tree_sitter.Node | None:
    parent = node.parent
    while parent is not None and parent.type.startswith("preproc_"):
        parent = parent.parent
    return parent


def _is_body(node: tree_sitter.Node, parent: tree_sitter.Node) -> bool:
    if parent.type == "else_clause":
        return node.is_named
    return parent.type in _BODY_FIELDS and node == parent.child_by_field_name(
        _BODY_FIELDS[parent.type]
    )


class Source:
    def __init__(self, text: bytes) -> None:
        # Clang ends a line at a lone carriage return too.
        self._text = text = re.sub(rb"\r(?!\n)", b"\n", text)
        readable = _ATTRIBUTE_MACRO.sub(lambda found: re.sub(rb"\S", b" ", found[0]), text)
        self._root = tree_sitter.Parser(_LANGUAGE).parse(readable).root_node
        self._before, self._spans = _tokens(readable)
        self._line_starts = [0, *(found.end() for found in re.finditer(rb"\n(?!\Z)", text))]

    def _first_token(self, line: int) -> int | None:
        """The offset of the first token on or after the line. None inside a macro or a string."""
        start = self._line_starts[line - 1]
        index = bisect.bisect_left(self._spans, (start, 0))
        if index == len(self._spans) or (index and self._spans[index - 1][1] > start):
            return None
        offset = self._spans[index][0]
        return offset if offset in self._before else None

    def insertion(self, line: int) -> tuple[int, str] | None:
        """An offset, and the text to put there with %s for the probe."""
        offset = self._first_token(line) if 1 <= line <= len(self._line_starts) else None
        if offset is None or _CONTINUATION.match(self._text, offset):
            return None
        node, before = (
            self._root.descendant_for_byte_range(offset, offset + 1),
            self._before[offset],
        )
        while node is not None and node.start_byte == offset and (parent := _parent(node)):
            is_statement = node.is_named or (node.type, parent.type) == ("}", "compound_statement")
            if parent.type in _BLOCKS and parent.start_byte < offset and is_statement:
                return (offset, "%s; ") if before <= _STATEMENT_ENDS else None
            if _is_body(node, parent):
                # Unlike braces, this is right for a macro of several statements too.
                return (offset, "if (%s, false) {} else ") if before <= _BODY_STARTS else None
            node = parent
        return None

    def _refusal(self, probe: Probe) -> Error:
        lines = len(self._line_starts)
        reason = (
            "no statement can go before that line without changing the program"
            if 1 <= probe.line <= lines
            else f"the file has lines 1 to {lines}"
        )
        centre = min(probe.line, lines)
        near = (centre + sign * step for step in range(_SEARCH_DISTANCE) for sign in (-1, 1))
        good = next((line for line in near if self.insertion(line)), None)
        remedy = f"use line {good}, the nearest that can" if good else "use a line in a function"
        return Error(f"cannot put a probe at {probe.place}: {reason}", remedy)

    def with_probes(self, probes: Sequence[Probe]) -> bytes:
        edits = []
        for order, probe in enumerate(probes):
            if (insertion := self.insertion(probe.line)) is None:
                raise self._refusal(probe)
            edits.append((insertion[0], order, (insertion[1] % probe.macro).encode()))
        text = self._text
        for offset, _, inserted in sorted(edits, reverse=True):
            text = text[:offset] + inserted + text[offset:]
        return text
