"""Show what a job that is being recorded is doing now."""

import argparse
import json
import sys
from pathlib import Path

from tfnative_dbg.cli.arguments import seconds
from tfnative_dbg.errors import Error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    text = "call it a hang after this long without progress (default: %(default)s)"
    parser.add_argument("--hang-after", type=seconds, default=2.0, metavar="S", help=text)
    parser.add_argument("--json", action="store_true", help="print strict JSON")


def main(arguments: argparse.Namespace) -> int:
    from tfnative_dbg.environment.processes import is_alive
    from tfnative_dbg.findings.hang.cluster import with_collective
    from tfnative_dbg.hangs.sampling import Sampler
    from tfnative_dbg.recording.folder import Folder
    from tfnative_dbg.report.findings import finding_lines
    from tfnative_dbg.report.text import paragraphs, show

    folder = Folder(arguments.folder)
    if not (live := [part for part in folder.parts if is_alive(part.process)]):
        raise Error(
            f"no process of {folder.path} is running TensorFlow on this host",
            f"for one that has ended: tfndbg report {folder.path}",
        )
    diagnoses = Sampler().diagnose(live, live, arguments.hang_after)
    seen = [with_collective(each.finding, folder) for each in diagnoses]
    seen.sort(key=lambda found: found["severity"] != "error")
    if arguments.json:
        print(json.dumps({"findings": seen}, indent=1, allow_nan=False))
    else:
        show(paragraphs(map(finding_lines, seen)), sys.stdout)
    return 0
