"""What the user is told: errors that end in a remedy, and notices."""

import sys


class Error(Exception):
    """A failure that the user can act on. The message ends with what helps."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(f"{problem}\nnext: {remedy}" if remedy else problem)
        self.problem = problem


class SwapWarning(UserWarning):
    """A swap came after TensorFlow had run ops, and disturbed what the message names."""


def notice(message: str) -> None:
    print(f"tfndbg: {message}", file=sys.stderr, flush=True)
