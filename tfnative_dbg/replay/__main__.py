"""Writes the script for a saved call, and runs it: SAVED SCRIPT"""

import runpy
import sys
from pathlib import Path

from tfnative_dbg.errors import Error, notice
from tfnative_dbg.recording.saved_steps import is_step
from tfnative_dbg.replay.script import write_script
from tfnative_dbg.replay.step_lines import lend_lines

try:
    saved, script = map(Path, sys.argv[1:])
    write_script(saved, script)
    if is_step(saved):
        lend_lines(saved)
except Error as error:
    notice(str(error))
    sys.exit(2)
notice(f"running {script}")
sys.argv = [str(script)]
runpy.run_path(str(script), run_name="__main__")
