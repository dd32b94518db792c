"""A module of LLVM IR as text, split into the definitions that can be dropped or replaced."""

import functools
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

_NAME = r'@("[^"\n]*"|[\w.$-]+)'
_REFERENCE = re.compile(_NAME)
# Data can hold strings, in which an @ means nothing.
_REFERENCE_OR_STRING = re.compile(rf'{_NAME}|"[^"\n]*"')
_DATA = re.compile(rf"{_NAME} = (.*?)\b(global|constant|alias|ifunc) ")
_FUNCTION = re.compile(rf"define (.*?){_NAME}\(")
_TYPE_NAME = r'%"[^"]*"|%[\w.$-]+'
_TYPE_TOKEN = re.compile(rf"{_TYPE_NAME}|<\{{|\}}>|[-\w]+|[^\s,]")
_SCALAR_BYTES = {"ptr": 8, "double": 8, "float": 4, "half": 2, "bfloat": 2, "x86_fp80": 16}
_LINKAGES = ("private", "internal", "linkonce_odr", "linkonce", "weak_odr", "weak")


@dataclass
class Definition:
    # As the IR spells it, which may be in quotes.
    name: str
    # function, global, constant, alias or ifunc.
    kind: str
    linkage: str
    text: str

    @property
    def symbol(self) -> str:
        return self.name.strip('"').removeprefix("\\01")

    @property
    def is_internal(self) -> bool:
        return self.linkage in ("private", "internal")

    @property
    def is_code(self) -> bool:
        return self.kind in ("function", "alias")

    @functools.cached_property
    def references(self) -> list[str]:
        pattern = _REFERENCE if self.kind == "function" else _REFERENCE_OR_STRING
        return [n for n in dict.fromkeys(pattern.findall(self.text)) if n and n != self.name]

    def make_internal(self) -> None:
        head, _, body = self.text.partition("\n")
        head = head.replace(f"define {self.linkage} ", "define internal ")
        self.text, self.linkage = f"{head.replace(' comdat', '')}\n{body}", "internal"

    def start_with(self, instruction: str) -> None:
        self.text = re.sub(r"\{\n(?:[\w.]+:.*\n)?", rf"\g<0>  {instruction}\n", self.text, count=1)


def _linkage(words: str) -> str:
    first = words.partition(" ")[0]
    return first if first in _LINKAGES else "external"


def _round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


class Module:
    def __init__(self, text: str) -> None:
        # Metadata comes last, and is most of the text.
        code, mark, metadata = text.partition("\n!llvm.")
        self._metadata = mark + metadata
        self.definitions: dict[str, Definition] = {}
        self._types: dict[str, str] = {}
        # Types, declarations and attributes.
        self._rest: list[str] = []
        self._added: list[str] = []
        at = 0
        while at < len(code):
            closing = "\n}\n" if code.startswith("define ", at) else "\n"
            end = (code.find(closing, at) + 1 or len(code)) + len(closing) - 1
            self._add(code[at:end])
            at = end

    def _add(self, text: str) -> None:
        if found := _FUNCTION.match(text):
            self.definitions[found[2]] = Definition(found[2], "function", _linkage(found[1]), text)
        elif (found := _DATA.match(text)) and not found[2].startswith("extern"):
            self.definitions[found[1]] = Definition(found[1], found[3], _linkage(found[2]), text)
        else:
            self._rest.append(text)
            if found := re.match(rf"({_TYPE_NAME}) = type (.*)", text):
                self._types[found[1]] = found[2]

    def _layout(self, tokens: list[str]) -> tuple[int, int]:
        """Pops a type off the reversed tokens, and returns its size and alignment."""
        token = tokens.pop()
        if token in self._types:
            return self._layout(_TYPE_TOKEN.findall(self._types[token])[::-1])
        if token in ("[", "<"):
            count, _ = int(tokens.pop()), tokens.pop()
            size, alignment = self._layout(tokens)
            tokens.pop()
            return count * size, alignment if token == "[" else count * size
        if token in ("{", "<{"):
            total, widest = 0, 1
            while tokens[-1] not in ("}", "}>"):
                size, alignment = self._layout(tokens)
                alignment = alignment if token == "{" else 1
                total, widest = _round_up(total, alignment) + size, max(widest, alignment)
            tokens.pop()
            return _round_up(total, widest), widest
        size = (
            _SCALAR_BYTES.get(token) or 1 << ((int(re.sub(r"\D", "", token)) - 1) // 8).bit_length()
        )
        return size, size

    def size_and_value(self, variable: Definition) -> tuple[int, str]:
        """Its size in bytes, and the first token of its initial value."""
        tokens = _TYPE_TOKEN.findall(_DATA.sub("", variable.text, count=1))[::-1]
        return self._layout(tokens)[0], tokens[-1]

    def written_in(self, file_name: str) -> set[str]:
        """The functions whose source is in the file of that base name, and not in a header."""
        file = rf'\n(!\d+) = !DIFile\(filename: "(?:[^"]*/)?{re.escape(file_name)}"'
        files = set(re.findall(file, self._metadata))
        subprogram = r"\n(!\d+) = distinct !DISubprogram\(.*?, file: (!\d+), line: "
        here = {key for key, file in re.findall(subprogram, self._metadata) if file in files}
        return {
            name
            for name, each in self.definitions.items()
            if (key := re.search(r"!dbg (!\d+)", each.text.partition("\n")[0])) and key[1] in here
        }

    def declares(self, name: str) -> bool:
        return any(f"@{name}(" in line or line.startswith(f"@{name} =") for line in self._rest)

    def add(self, text: str) -> None:
        self._added.append(f"{text}\n")

    def text(self, kept: Collection[str], replaced: Mapping[str, str]) -> str:
        """The module with only these definitions, and constant expressions for some names."""
        # Unnamed globals must be numbered without gaps, so those that are left get names.
        replaced = {**replaced, **{name: f"@unnamed.{name}" for name in kept if name.isdigit()}}

        def replace(found: re.Match[str]) -> str:
            return replaced.get(found[1], found[0])

        parts = list(self._rest)
        for each in self.definitions.values():
            if each.name in kept and not replaced.keys().isdisjoint([each.name, *each.references]):
                parts.append(_replace_thread_locals(_REFERENCE_OR_STRING.sub(replace, each.text)))
            elif each.name in kept:
                parts.append(each.text)

        def forget(found: re.Match[str]) -> str:
            is_gone = found[1] in replaced or found[1] not in kept
            return "ptr null" if found[1] in self.definitions and is_gone else found[0]

        # Debug info names the functions and variables that are template arguments.
        return "".join([*parts, *self._added, re.sub(f"ptr {_NAME}", forget, self._metadata)])


def _replace_thread_locals(text: str) -> str:
    """The intrinsic takes only a variable, so an offset has to be added to its result."""
    return re.sub(
        r"(%[\w.]+) = call [^@\n]*@llvm.threadlocal.address.p0\(ptr [^@\n]*"
        r"getelementptr \((i8, ptr @[\w.$]+, i64 -?\d+)\)\)",
        r"\1 = getelementptr \2",
        text,
    )


def reachable(roots: Iterable[str], edges: Mapping[str, Iterable[str]]) -> set[str]:
    seen = set(waiting := list(roots))
    while waiting:
        new = [name for name in edges.get(waiting.pop(), ()) if name not in seen]
        seen.update(new)
        waiting += new
    return seen
