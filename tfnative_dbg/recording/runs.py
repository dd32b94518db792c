"""The numbered folders that recordings go to by default."""

import itertools
from pathlib import Path

from tfnative_dbg.errors import Error

RUNS = Path("tfndbg-runs")


def new_folder(runs: Path = RUNS) -> Path:
    last = max((int(run.name) for run in runs.glob("*") if run.name.isdecimal()), default=0)
    folders = (runs / f"{number:04}" for number in itertools.count(last + 1))
    try:
        runs.mkdir(parents=True, exist_ok=True)
        while True:
            try:
                (folder := next(folders)).mkdir()
            except FileExistsError:
                continue
            return folder
    except OSError as error:
        raise Error(f"cannot record in {runs}: {error.strerror}", "name another folder") from error
