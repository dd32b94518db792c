"""Runs a pinned development tool, which it first installs: dev_tools.py PROGRAM [ARGS]"""

import os
import sys

from tfnative_dbg.environment.toolchain import Tool

CLANG_FORMAT = Tool("clang-format", "CLANG_FORMAT", "bin/clang-format", ("clang-format ==18.1.8",))
BUILDIFIER = Tool("buildifier", "BUILDIFIER", "bin/buildifier", ("buildifier ==8.5.1",))
ACTIONLINT = Tool("actionlint", "ACTIONLINT", "bin/actionlint", ("actionlint ==1.7.12",))
TOOLS = {tool.name: tool for tool in (CLANG_FORMAT, BUILDIFIER, ACTIONLINT)}

if __name__ == "__main__":
    program = TOOLS[sys.argv[1]].require()
    os.execv(program, [str(program), *sys.argv[2:]])
