"""Show an op's CPU kernels and what they can be rebuilt from, or a C++ function's file."""

import argparse
import json
import shlex
from collections import defaultdict

from tfnative_dbg.catalog.registrations import Registration, load_catalog
from tfnative_dbg.kernels.choice import names_function
from tfnative_dbg.recording.ops import asked_op


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("op", metavar="OP|FUNCTION", help="Log, tf.math.log or Placer::Run")
    parser.add_argument("--json", action="store_true", help="print a list of registrations")


def _described(registration: Registration) -> dict[str, object]:
    return {
        "op": registration.op,
        "device": "CPU",
        "constraints": registration.constraints,
        "class": registration.class_name,
        "file": registration.file,
        "rebuild_from": "headers" if registration.recipe else "source",
    }


def _print_op(op: str) -> None:
    catalog = load_catalog()
    groups = defaultdict(list)
    for registration in catalog.registrations(op):
        header = registration.recipe and registration.recipe.headers[0]
        groups[registration.file, header].append(registration)
    for (file, header), registrations in groups.items():
        print(f"{op}, registered in {file or 'an unknown file'}")
        constraints = [
            " ".join(
                f"{name}={'|'.join(map(str, values))}" for name, values in r.constraints.items()
            )
            for r in registrations
        ]
        for text, registration in zip(constraints, registrations, strict=True):
            print(f"  {text.ljust(max(map(len, constraints)))}  {registration.class_name}")
        if header:
            print(f"  rebuild from the wheel's {header}: tfndbg build --debug {op}")
        else:
            print(
                f"  rebuild from TensorFlow's source: tfndbg build --debug {op} --source upstream"
            )
    if others := [other for other in catalog.ops if other != op == asked_op(other)]:
        print(f"  oneDNN or Grappler may run it as {', '.join(others)}")
    if unbuilt := [o for o in others if not any(r.recipe for r in catalog.registrations(o))]:
        print(f"  of those, rebuilding {', '.join(unbuilt)} needs --source upstream")


def _print_functions(name: str, as_json: bool) -> None:
    from tfnative_dbg.catalog import functions

    found = functions.lookup(name)
    if as_json:
        rows = [{"function": f.name, "files": f.files, "inline": f.is_inline} for f in found]
        print(json.dumps(rows, indent=1))
        return
    for function in found:
        likeliest, *others = function.files
        if function.is_inline:
            print(f"{function.name}, inline or a template, with a copy in {likeliest}")
            print("  if it is in a header, rebuild a file that calls it, or see `tfndbg bazelrc`")
        else:
            print(
                f"{function.name}, in {likeliest}"
                + (f" (or {', '.join(others)})" if others else "")
            )
        quoted = shlex.quote(function.name)
        print(
            f"  rebuild from TensorFlow's source: tfndbg build --debug {quoted} --source upstream"
        )


def main(arguments: argparse.Namespace) -> int:
    if names_function(arguments.op):
        _print_functions(arguments.op, arguments.json)
        return 0
    catalog = load_catalog()
    ops = catalog.lookup(arguments.op)
    if arguments.json:
        print(
            json.dumps([_described(r) for op in ops for r in catalog.registrations(op)], indent=1)
        )
    else:
        for op in ops:
            _print_op(op)
    return 0
