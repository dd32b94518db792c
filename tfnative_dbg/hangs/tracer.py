"""Reads a live process through ptrace, and prints two lines of JSON: PID all|python.

It is a process of its own for the job's sake. A launcher that traced its child would take those
stops for Ctrl-Z, and one that crashed in reading a stack would take the job with it.
"""

import json
import sys

from pystack.errors import PystackError

from tfnative_dbg.environment import processes
from tfnative_dbg.findings.model import ThreadGroup
from tfnative_dbg.hangs.registers import motions
from tfnative_dbg.hangs.stacks import threads_of


def _stacks(pid: int, threads: str) -> tuple[list[ThreadGroup], str | None]:
    if refusal := processes.why_unreadable(pid):
        return [], "; ".join(refusal)
    try:
        return threads_of(pid, threads == "python"), None
    except (PystackError, OSError, RuntimeError) as error:
        return [], str(error)


if __name__ == "__main__":
    # The caller reads the recording between the two, before the stacks hold the process up.
    print(json.dumps([*motions(int(sys.argv[1])).items()]), flush=True)
    print(json.dumps(_stacks(int(sys.argv[1]), sys.argv[2])))
