"""Show what a recording or a core file holds."""

import argparse
import json
import sys
from pathlib import Path

from tfnative_dbg.cli.arguments import recording_for
from tfnative_dbg.errors import Error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR|CORE")
    table = parser.add_argument_group("a table in the place of the report")
    which = table.add_mutually_exclusive_group()
    which.add_argument("--placements", action="store_true", help="where each node ran")
    which.add_argument("--logs", action="store_true", help="TensorFlow's C++ messages")
    which.add_argument(
        "--history", metavar="NAME", help="a layer, weight, op, node or FILE:LINE over the steps"
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print strict JSON")
    form.add_argument("--csv", action="store_true", help="print the table as CSV")


def main(arguments: argparse.Namespace) -> int:
    from tfnative_dbg.recording.folder import Folder
    from tfnative_dbg.report import tables
    from tfnative_dbg.report.summary import summarize
    from tfnative_dbg.report.terminal import print_report
    from tfnative_dbg.report.text import show

    folder = Folder(recording_for(arguments.folder))
    if arguments.placements:
        table, as_text = folder.placements(), tables.placements_text
    elif arguments.logs:
        table, as_text = folder.logs(), tables.logs_text
    elif arguments.history is not None:
        table, as_text = folder.history(arguments.history), tables.history_text
    elif arguments.csv:
        raise Error("only a table can be CSV", "add --placements, --logs or --history")
    elif arguments.json:
        print(json.dumps(summarize(folder), indent=1, allow_nan=False))
        return 0
    else:
        print_report(folder, sys.stdout)
        return 0

    if arguments.csv:
        sys.stdout.write(table.to_csv())
    elif arguments.json:
        print(table.to_json())
    else:
        show(as_text(table), sys.stdout)
    return 0
