"""Which kernel classes the wheel's headers define, and whether their Compute is there too.

Scanning braces and class heads is enough for that, and quicker than parsing. A wrong guess fails
to compile, or is caught when the loaded library checks that it runs its own Compute.
"""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_HEADER_PATTERNS = (
    "tensorflow/core/kernels/**/*.h",
    "tensorflow/core/framework/numeric_op.h",
    "tensorflow/core/framework/resource_mgr.h",
    "tensorflow/core/framework/resource_op_kernel.h",
)
_NOT_FOR_CPU = re.compile(r"gpu|\.cu\.h$|nccl|_test|testutil|/mkl/")
_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|^[ \t]*\#(?:\\\r?\n|[^\n])*""",
    re.DOTALL | re.MULTILINE,
)
_TOKEN = re.compile(
    r"\bnamespace\s*(?P<namespace>[\w:]*)\s*\{"
    r"|\b(?:class|struct)\s+(?P<name>\w+)\s*(?P<arguments><[^{};]*?>)?\s*(?:final\s*)?"
    r"(?::(?P<bases>[^{};]*))?\{"
    r"|(?:\b(?P<owner>\w+)(?:<[^{};()]*>)?::\s*)?\bCompute(?:Async)?\s*\(\s*(?:\w+::)*OpKernelContext"
    r"[^{};,]*(?:,\s*[\w:]*DoneCallback\s*\w*\s*)?\)[\w\s]*(?:\([^{};]*\)\s*)?(?P<end>[{;])"
    r"|[{}]"
)
_FIRST_BASE = re.compile(r"public\s+(?:[\w]*::)*(\w+)")
_IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*")
_CONTRACTIONS = {"contract", "SpatialConvolution", "LaunchBatchMatMul", "LaunchConv2DOp"}
_EIGEN_NAME = re.compile(r"\bEigen(?:::\w+)+")
# Names that need no extra header: op_kernel.h declares them, or the generated file does.
_ALWAYS_DECLARED = re.compile(
    r"CPUDevice|std|tensorflow|tsl|functor|true|false|bool|float|double"
    r"|half|bfloat16|complex(64|128)?|q?u?int\d*(_t)?|tstring|string|Variant|ResourceHandle"
    r"|float[48]_\w+|TensorShape"
)


@dataclass
class ClassDefinition:
    name: str
    namespace: str
    header: str
    base: str | None
    template: bool
    # None where the class does not mention Compute, and so inherits it.
    defines_compute: bool | None = None


@dataclass(frozen=True)
class Recipe:
    """What a generated file needs in order to instantiate a kernel class."""

    namespace: str
    # The first one defines the class.
    headers: list[str]
    # Whether it uses Eigen's contractions, which cost 5 MB and many seconds for each dtype.
    contracts: bool


def scan(code: str, header: str) -> Iterator[ClassDefinition]:
    """Yields the classes at namespace scope. An out-of-line Compute yields its class again."""
    scopes: list[str | ClassDefinition | None] = []
    for token in _TOKEN.finditer(code):
        namespaces = [scope for scope in scopes if isinstance(scope, str)]
        at_top, namespace = len(namespaces) == len(scopes), "::".join(filter(None, namespaces))
        if token["namespace"] is not None:
            scopes.append(token["namespace"])
        elif token["name"]:
            base = _FIRST_BASE.search(token["bases"] or "")
            template = code[max(0, token.start() - 80) : token.start()].rstrip().endswith(">")
            definition = ClassDefinition(
                token["name"], namespace, header, base and base[1], template
            )
            scopes.append(definition)
            if at_top:
                yield definition
        elif token["end"]:
            opens = token["end"] == "{"
            # An empty Compute is a stand-in for a specialisation in the .cc file.
            has_body = opens and not code[token.end() : token.end() + 80].lstrip().startswith("}")
            if scopes and isinstance(scopes[-1], ClassDefinition):
                scopes[-1].defines_compute = has_body
            elif at_top and has_body and token["owner"]:
                yield ClassDefinition(token["owner"], namespace, header, None, False, True)
            if opens:
                scopes.append(None)
        elif token[0] == "{":
            scopes.append(None)
        elif scopes:
            scopes.pop()


def code_of(text: str) -> str:
    """The text without comments, literals and preprocessor lines."""
    return _NOT_CODE.sub(" ", text)


class HeaderIndex:
    def __init__(self, include: Path) -> None:
        self._classes: dict[str, list[ClassDefinition]] = defaultdict(list)
        self._words: dict[str, set[str]] = {}
        for pattern in _HEADER_PATTERNS:
            for path in sorted(include.glob(pattern)):
                header = path.relative_to(include).as_posix()
                if _NOT_FOR_CPU.search(header):
                    continue
                code = code_of(path.read_text(errors="replace"))
                self._words[header] = set(_IDENTIFIER.findall(code))
                for definition in scan(code, header):
                    self._classes[definition.name].append(definition)

    def _nearest(self, name: str, file: str) -> list[ClassDefinition]:
        """The definitions of `name`, sorted by how much their header's name resembles `file`."""

        def likeness(definition: ClassDefinition) -> tuple[bool, float]:
            matcher = difflib.SequenceMatcher(None, Path(definition.header).name, file)
            return "/kernels/" in definition.header, matcher.ratio()

        definitions = self._classes.get(name, [])
        return sorted(definitions, key=likeness, reverse=True) if definitions[1:] else definitions

    def _compute_header(self, name: str | None, file: str) -> str | None:
        definitions = self._nearest(name, file) if name else []
        for definition in definitions:
            if definition.defines_compute:
                return definition.header
        if not definitions or definitions[0].defines_compute is False:
            return None
        base = definitions[0].base
        return self._compute_header(base, file) if base != name else None

    def recipe(self, class_name: str, file: str) -> Recipe | None:
        """None unless the headers hold the class, its Compute and its template arguments."""
        head, _, arguments = class_name.partition("<")
        name = _IDENTIFIER.findall(head)[-1]
        compute_header = self._compute_header(name, file)
        if compute_header is None:
            return None
        definition = self._nearest(name, file)[0]
        # A class in a .cc file can have the same name as an unrelated one in a header.
        if definition.template != bool(arguments):
            return None
        headers = [definition.header, compute_header]
        for word in _IDENTIFIER.findall(_EIGEN_NAME.sub("", arguments)):
            if _ALWAYS_DECLARED.fullmatch(word):
                continue
            if defined := self._nearest(word, file):
                if not any(other.header in headers for other in defined):
                    headers.append(defined[0].header)
            elif not any(word in self._words[header] for header in headers):
                return None
        contracts = any(self._words[header] & _CONTRACTIONS for header in headers)
        return Recipe(definition.namespace, list(dict.fromkeys(headers)), contracts)
