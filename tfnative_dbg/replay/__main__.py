"""Writes the script for a saved call, and runs it: SAVED SCRIPT [OP_LIBRARY]"""

import runpy
import sys
from pathlib import Path

from tfnative_dbg.errors import Error, notice
from tfnative_dbg.recording.comparisons import SETUP
from tfnative_dbg.recording.saved_steps import is_step
from tfnative_dbg.replay.compare import script as compare_script
from tfnative_dbg.replay.script import op_in_library, write_script
from tfnative_dbg.replay.step_lines import lend_lines

try:
    saved, script, *libraries = map(Path, sys.argv[1:])
    if (saved / SETUP).exists():
        compare_script.write_script(saved, script)
    else:
        write_script(saved, script, op_in_library(saved, *libraries) if libraries else None)
        if is_step(saved):
            lend_lines(saved)
except Error as error:
    notice(str(error))
    sys.exit(2)
notice(f"running {script}")
sys.argv = [str(script)]
runpy.run_path(str(script), run_name="__main__")
