"""The tfndbg command."""

import argparse
import io
import os
import shlex
import signal
import sys
from typing import Any

from tfnative_dbg.cli import (
    bazelrc,
    build,
    debugger,
    diff,
    doctor,
    export,
    fuzz,
    replay,
    report,
    run,
    serve,
    status,
    ui,
    which,
)
from tfnative_dbg.errors import Error, NeedsSource, notice

_REFUSED = 2


class _Diagnostics(io.FileIO):
    """Standard error. If its reader or terminal has gone, that must not change the exit status."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfndbg",
        description="Debug TensorFlow's C++ kernels inside the wheel you already have.",
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    modules = {
        "doctor": doctor,
        "which": which,
        "build": build,
        "run": run,
        "report": report,
        "status": status,
        "diff": diff,
        "replay": replay,
        "gdb": debugger,
        "lldb": debugger,
        "fuzz": fuzz,
        "serve": serve,
        "export": export,
        "ui": ui,
        "bazelrc": bazelrc,
    }
    for name, module in modules.items():
        text = (module.__doc__ or "").replace("a debugger", name)
        command = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(main=module.main, command=name)
    return parser


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.stderr:
        raw = _Diagnostics(sys.stderr.fileno(), "w", closefd=False)
        sys.stderr = io.TextIOWrapper(
            io.BufferedWriter(raw), sys.stderr.encoding, "backslashreplace", line_buffering=True
        )
    else:
        # print() would fall back on standard output, which is the script's.
        sys.stderr = io.StringIO()
    arguments = _parser().parse_args()
    try:
        code: int = arguments.main(arguments)
        if sys.stdout:
            sys.stdout.flush()
    except NeedsSource as error:
        # Flags that follow a script's name would be the script's.
        again = ["tfndbg", arguments.command, "--source", "upstream", *sys.argv[2:]]
        notice(f"{error.problem}\nnext: {shlex.join(again)}")
        return _REFUSED
    except Error as error:
        notice(str(error))
        return _REFUSED
    except KeyboardInterrupt:
        notice("interrupted")
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return code
