"""Writes the script for a saved call, and runs it: SAVED SCRIPT"""

import runpy
import sys
from pathlib import Path

from tfnative_dbg.errors import Error, notice
from tfnative_dbg.replay.script import write_script

try:
    saved, script = map(Path, sys.argv[1:])
    write_script(saved, script)
except Error as error:
    notice(str(error))
    sys.exit(2)
notice(f"running {script}")
runpy.run_path(str(script), run_name="__main__")
