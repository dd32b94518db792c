"""In the script's process: carries out the plan as soon as the script has imported TensorFlow.

Not sooner, since scripts set environment variables before that import.
"""

import atexit
import importlib.util
import json
import os
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tfnative_dbg.environment import settings, tsan
from tfnative_dbg.errors import Error, notice

if TYPE_CHECKING:
    from tfnative_dbg.kernels.swap import Swap

_launched: list["Swap"] = []


def launched_swap() -> "Swap | None":
    """What `tfndbg run --debug` has put in place in this process."""
    if settings.PLAN in os.environ:
        importlib.import_module("tensorflow")
    return _launched[0] if _launched else None


def _carry_out(plan: dict[str, Any]) -> None:
    from tfnative_dbg.builder.library import open_library, read_manifest
    from tfnative_dbg.builder.stamp import hooks_interface, stamp

    if plan["stamp"] != stamp():
        notice(f"process {os.getpid()} has another Python or TensorFlow, and is left alone")
        return

    from tfnative_dbg.kernels.swap import swap_in
    from tfnative_dbg.watch import hooks
    from tfnative_dbg.watch.options import Options
    from tfnative_dbg.watch.recorder import ProcessRecorder
    from tfnative_dbg.watch.run import Run

    if plan["libraries"]:
        libraries = [open_library(Path(path), asked) for path, asked in plan["libraries"]]
        _launched.append(swap_in(libraries, plan["keep_optimizers"]))
    if plan["hooks"]:
        # A file that --launch-json wrote may name the module of an earlier release.
        module = Path(plan["hooks"])
        is_ours = (
            module.exists() and read_manifest(module).get("hooks_interface") == hooks_interface()
        )
        hooks.load(module if is_ours else None)
    if plan["recording"]:
        options = Options(**plan["options"])
        atexit.register(ProcessRecorder(Path(plan["recording"]), options, plan["launcher"]).stop)
    elif plan["hooks"]:
        # Under a debugger, whose breakpoints on nodes and births need a watch.
        Run(None, Options(**plan["options"]), None)


class _Finder:
    """Finds nothing itself. It only adds a last step to the import of tensorflow."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self._plan, self._searching = plan, False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "tensorflow" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            stock = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                stock(module)
                self._imported()

            vars(spec.loader)["exec_module"] = exec_module
        return spec

    def _imported(self) -> None:
        if self not in sys.meta_path:
            return
        sys.meta_path.remove(self)
        try:
            _carry_out(self._plan)
        except Error as error:
            # The script has done no work yet, and would otherwise run without what was asked for.
            notice(str(error))
            sys.exit(2)


def await_tensorflow() -> None:
    if plan := os.environ.get(settings.PLAN):
        tsan.start()
        sys.meta_path.insert(0, _Finder(json.loads(plan)))
