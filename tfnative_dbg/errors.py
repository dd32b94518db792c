"""What the user is told: errors that end in a remedy, and notices."""

import sys
from subprocess import CompletedProcess
from typing import Any


class Error(Exception):
    """A failure that the user can act on. The message ends with what helps."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(f"{problem}\nnext: {remedy}" if remedy else problem)
        self.problem = problem


class NeedsSource(Error):
    """TensorFlow's source is needed, and none was given. The CLI prints a whole command for it."""

    def __init__(self, problem: str) -> None:
        super().__init__(
            problem,
            'give source="upstream" to fetch it, or a checkout; on a command line, --source',
        )


class NonFiniteError(Error):
    """A watch with stop_on_nan has found a birth. `finding` is as in the report."""

    def __init__(self, message: str, finding: Any = None) -> None:
        super().__init__(message)
        # Keras may catch the error and build a new one from the message alone. Keep the finding.
        self.finding = finding or getattr(sys.exc_info()[1], "finding", None)


class SwapWarning(UserWarning):
    """A swap came after TensorFlow had run ops, and disturbed what the message names."""


def notice(message: str) -> None:
    print(f"tfndbg: {message}", file=sys.stderr, flush=True)


def failure_reason(process: CompletedProcess[str]) -> str:
    """The signal that killed it, or the last line of its stderr: for Python, the exception."""
    if process.returncode < 0:
        return f"it died of signal {-process.returncode}"
    return process.stderr.strip().rpartition("\n")[2]
