"""Write a recording as a dump that TensorBoard's stock Debugger V2 opens."""

import argparse
import shlex
from pathlib import Path

from tfnative_dbg.errors import notice


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--tensorboard", action="store_true", required=True, help="the format")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="default: tensorboard/ in the recording"
    )


def main(arguments: argparse.Namespace) -> int:
    from tfnative_dbg.recording.folder import Folder

    folder, out = Folder(arguments.folder), arguments.out or arguments.folder / "tensorboard"
    from tfnative_dbg.export import export

    if left_out := export(folder, out):
        notice(f"left out up to {left_out} older tensors, which Debugger V2 would be slow to load")
    if folder.metadata.get("level") != "full":
        notice("only NaNs and infinities were recorded; --watch full records every tensor")
    print(f"tensorboard --logdir {shlex.quote(str(out))}")
    return 0
