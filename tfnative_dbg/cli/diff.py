"""Name the first node at which two full recordings diverge."""

import argparse
import json
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", type=Path, nargs=2, metavar="DIR")
    parser.add_argument("--json", action="store_true", help="print strict JSON")


def main(arguments: argparse.Namespace) -> int:
    from tfnative_dbg.findings.diff.divergence import compare
    from tfnative_dbg.recording.folder import Folder
    from tfnative_dbg.report.diff import diff_text
    from tfnative_dbg.report.text import show

    result = compare(*map(Folder, arguments.folders))
    if arguments.json:
        print(json.dumps(result, indent=1, allow_nan=False))
    else:
        show(diff_text(result), sys.stdout)
    return 0 if result["first"] is None else 1
