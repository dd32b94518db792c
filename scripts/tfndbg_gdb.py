"""For a gdb that you start: gdb -x scripts/tfndbg_gdb.py --args python train.py"""

import runpy
from pathlib import Path

runpy.run_path(
    str(Path(__file__).resolve().parents[1] / "tfnative_dbg/debuggers/inside/tfndbg_entry.py")
)
