"""Name the first node at which two full recordings diverge."""

import argparse
import json
import re
import sys
from pathlib import Path

_EXIT_STATUS = {"same": 0, "partial": 0, "different": 1, "unknown": 2}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", type=Path, nargs=2, metavar="DIR")
    parser.add_argument("--rtol", type=float, default=0, metavar="R", help="relative tolerance")
    parser.add_argument("--atol", type=float, default=0, metavar="A", help="absolute tolerance")
    # argparse would take -1e-3 for a flag, and say that the tolerance is missing.
    vars(parser)["_negative_number_matcher"] = re.compile(r"-(\.?\d|inf|nan)")
    parser.add_argument("--json", action="store_true", help="print strict JSON")


def main(arguments: argparse.Namespace) -> int:
    from tfnative_dbg.findings.diff.divergence import compare
    from tfnative_dbg.findings.diff.tolerance import Tolerance
    from tfnative_dbg.recording.folder import Folder
    from tfnative_dbg.report.diff import diff_text
    from tfnative_dbg.report.text import show

    tolerance = Tolerance(arguments.rtol, arguments.atol)
    a, b = map(Folder, arguments.folders)
    result = compare(a, b, tolerance)
    if arguments.json:
        print(json.dumps(result, indent=1, allow_nan=False))
    else:
        show(diff_text(result, tolerance), sys.stdout)
    return _EXIT_STATUS[result["outcome"]]
