"""The commands that the Bazel rules run."""

import importlib
import os
import sys

from tfnative_dbg.errors import Error

# Take the current folder off the path: a workspace may have a tensorflow/ that is not the wheel.
sys.path[0] = os.devnull
command, *arguments = sys.argv[1:]
try:
    importlib.import_module(f"tfnative_dbg.builder.{command}").main(*arguments)
except Error as error:
    sys.exit(f"tfndbg: {error}")
