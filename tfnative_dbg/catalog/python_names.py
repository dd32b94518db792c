"""Which ops are run by functions such as tf.math.log, read from the wheel's Python source."""

import re
from pathlib import Path

_DEFINITION = re.compile(
    r"^(?P<decorators>(?:@.*\n(?:[ \t)].*\n)*)*)"
    r"def (?P<name>\w+)\((?P<body>.*\n(?:[ \t)].*\n|\n)*)",
    re.MULTILINE,
)
_EXPORT = re.compile(r"tf_export\(((?:\s*[\"'][\w.]+[\"']\s*,?)+)")
_RAW_OP = re.compile(r'^\w+ = tf_export\("raw_ops\.(\w+)"\)\(_ops\.to_raw_op\((\w+)\)\)', re.M)
_DOCSTRING = re.compile(r'""".*?"""', re.DOTALL)
_GENERATED_CALL = re.compile(r"\bgen_\w+_ops\.(\w+)")
_LOCAL_CALL = re.compile(r"(?<![\w.])(\w+)\(")


def squash(name: str) -> str:
    return name.replace("_", "").lower()


def _exports(decorators: str) -> list[str]:
    export = _EXPORT.search(decorators)
    return re.findall(r"[\w.]+", export[1]) if export else []


def _most_alike(ops: set[str], function: str) -> list[str]:
    """A wrapper also calls helper ops, so prefer the ops whose names resemble its own."""
    name = re.sub(r"v\d$", "", squash(function))
    if len(ops) <= 2:
        return sorted(ops)
    return sorted({op for op in ops if name in op.lower() or op.lower() in name} or ops)


def python_names(wheel_root: Path) -> dict[str, list[str]]:
    folder = wheel_root / "python" / "ops"
    op_of: dict[str, str] = {}
    names: dict[str, list[str]] = {}
    for path in folder.glob("gen_*_ops.py"):
        text = path.read_text(encoding="utf-8")
        op_of.update((function, op) for op, function in _RAW_OP.findall(text))
        if "@tf_export(" in text:
            for found in _DEFINITION.finditer(text):
                if found["name"] in op_of:
                    names.update(
                        {key: [op_of[found["name"]]] for key in _exports(found["decorators"])}
                    )

    for path in (*folder.glob("[!g]*_ops*.py"), *folder.glob("ragged/ragged_string_ops.py")):
        definitions = list(_DEFINITION.finditer(path.read_text(encoding="utf-8")))
        bodies = {found["name"]: found["body"] for found in definitions}
        for found in definitions:
            if not (exports := _exports(found["decorators"])):
                continue
            body = _DOCSTRING.sub("", found["body"])
            callees = [bodies[name] for name in _LOCAL_CALL.findall(body) if name in bodies]
            # Many wrappers only rename arguments for another function of the same file.
            called = _GENERATED_CALL.findall(body) or _GENERATED_CALL.findall("".join(callees))
            if ops := {op_of[function] for function in called if function in op_of}:
                names.update(dict.fromkeys(exports, _most_alike(ops, found["name"])))
    # tf.divide uses Python's / operator, so its source does not name the op.
    return names | {key: ["RealDiv"] for key in ("divide", "math.divide")}
