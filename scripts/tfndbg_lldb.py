"""For an lldb that you start, once it has a target: command script import scripts/tfndbg_lldb.py"""

import runpy
from pathlib import Path

_ENTRY = Path(__file__).resolve().parents[1] / "tfnative_dbg/debuggers/inside/tfndbg_entry.py"
__lldb_init_module = runpy.run_path(str(_ENTRY))["__lldb_init_module"]
