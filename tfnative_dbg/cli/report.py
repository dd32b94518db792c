"""Show what a recording holds."""

import argparse
import json
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--json", action="store_true", help="print strict JSON")


def main(arguments: argparse.Namespace) -> int:
    from tfnative_dbg.recording.folder import Folder
    from tfnative_dbg.report.summary import summarize
    from tfnative_dbg.report.terminal import print_report

    folder = Folder(arguments.folder)
    if arguments.json:
        print(json.dumps(summarize(folder), indent=1, allow_nan=False))
    else:
        print_report(folder, sys.stdout)
    return 0
