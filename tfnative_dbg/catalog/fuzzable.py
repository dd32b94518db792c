"""Which ops are unsafe to fuzz, and which the harness cannot call."""

import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tfnative_dbg.catalog.headers import code_of
from tfnative_dbg.environment import compiler
from tfnative_dbg.errors import Error

_OP_NAME = re.compile(r"[A-Za-z_][\w>]{0,200}", re.ASCII)
_BY_NAME = {
    "files": r"File|Save|Restore|Checkpoint|Reader|Record(Input|Dataset)|Summary(Db)?Writer|Dump"
    r"|^Debug(Identity|Nan|Numeric(?!SummaryV2))|^Print(V2)?$|Vocab|ImmutableConst|LoadAnd|Skipgram",
    "the network": r"Rpc|Remote|^_?(Host|Xla)?(Send|Recv)|Collective|Nccl|TPU|DataService|DTensor",
    "other processes, or Python": r"PyFunc|^Abort$",
}
_ARGUMENT = re.compile(
    r"(^|_)(file|filename|path|dir|directory|url|uri|address|host|command)s?($|_)"
)
_CODE = re.compile(
    r"(?<![\w.>])(?:f?open|freopen|creat|unlink|mkdir|socket|connect|system|popen|fork|execl?[vpe]*"
    r"|kill|dlopen)(?=\s*\()|\b(?:(?:basic_)?[io]?fstream|filesystem|New\w+File|(?:Read|Write)\w*File\w*"
    r"|Delete(?:File|Dir|Recursively)|RenameFile|CreateDir|GetMatchingPaths|SubProcess|grpc)\b"
)
_HANDLES = {20: "a resource", 21: "a variant"}
_OVERRIDE = "if made-up inputs can do no harm where you run it, add --allow-effects"


def check_name(op: str) -> str:
    if not _OP_NAME.fullmatch(op):
        raise Error(f"{op!r} is not the name of an op", "name it as REGISTER_OP does")
    return op


def check_effects(op: str, sources: Iterable[Path], remedy: str = _OVERRIDE) -> None:
    for touched, pattern in _BY_NAME.items():
        if re.search(pattern, op):
            raise Error(f"{op} is not fuzzed, since by its name it touches {touched}", remedy)
    for source in sources:
        _check_code(op, source, code_of(source.read_text("utf-8", "replace")), remedy)


def _check_code(op: str, file: Path, code: str, remedy: str) -> None:
    if found := _CODE.search(code):
        raise Error(
            f"{op} is not fuzzed, since {file.name} uses {found[0]}, which touches files, "
            "the network or other processes",
            remedy,
        )


def check_library(op: str, library: Path) -> None:
    """Goes by the functions that it imports, as `check_effects` goes by a source's calls."""
    command = [compiler.llvm_tool("llvm-nm"), "--dynamic", "--undefined-only", "--demangle", "-j"]
    listed = subprocess.run([*command, library], capture_output=True, errors="replace")
    if listed.returncode != 0:
        raise Error(f"{library} is not a shared library", "name one for tf.load_op_library")
    names = (line.partition("@")[0].removesuffix("64") for line in listed.stdout.splitlines())
    _check_code(op, library, "()\n".join([*names, ""]), _OVERRIDE)


def check_arguments(op: Any) -> None:
    """`op` is an OpDef."""
    texts = [each.name for each in op.input_arg if each.type == 7]
    texts += [each.name for each in op.attr if "string" in each.type]
    if name := next(filter(_ARGUMENT.search, texts), None):
        raise Error(
            f"{op.name} is not fuzzed, since its argument {name} names something outside the "
            "process",
            _OVERRIDE,
        )


def _unsupported_arguments(op: Any) -> Iterable[str]:
    for argument in op.input_arg:
        if argument.is_ref or argument.type in _HANDLES:
            kind = "a reference to a variable" if argument.is_ref else _HANDLES[argument.type]
            yield f"its input {argument.name} is {kind}"
    for attribute in op.attr:
        if "func" in attribute.type:
            yield f"its attribute {attribute.name} is a function"
        if attribute.name == "shared_name":
            yield "it keeps a resource between calls"


def check_makeable(op: Any) -> None:
    if reason := next(iter(_unsupported_arguments(op)), None):
        raise Error(
            f"{op.name} cannot be fuzzed: {reason}, and the harness makes only plain tensors",
            "tfndbg run --sanitize guard SCRIPT",
        )
