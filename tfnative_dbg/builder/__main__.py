"""The commands that the Bazel rules run."""

import importlib
import sys

from tfnative_dbg.errors import Error

command, *arguments = sys.argv[1:]
try:
    importlib.import_module(f"tfnative_dbg.builder.{command}").main(*arguments)
except Error as error:
    sys.exit(f"tfndbg: {error}")
