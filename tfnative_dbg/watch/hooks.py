"""Loads the native hooks module, and checks once that it sees the ops of this wheel."""

import importlib
import importlib.util
import subprocess
import sys
from pathlib import Path

from tfnative_dbg.builder import builds
from tfnative_dbg.builder.stamp import product_digest, stamp
from tfnative_dbg.environment import cache, settings
from tfnative_dbg.environment.wheel import find_wheel, require_importable
from tfnative_dbg.errors import Error
from tfnative_dbg.watch import flag_raisers

# The self-test also stores the struct offsets that the debugger scripts need, in this file.
LAYOUT = "layout.json"
_MODULE = "tfnative_dbg.watch._hooks"


def built_module() -> Path:
    builds.build([], hooks=True)
    return builds.hooks_path()


def load(path: Path | None = None) -> Path:
    """After this, `from tfnative_dbg.watch import _hooks` works."""
    if _MODULE not in sys.modules:
        spec = importlib.util.spec_from_file_location(_MODULE, path or built_module())
        assert spec is not None and spec.loader is not None
        # The module names TensorFlow's libraries without a path.
        importlib.import_module("tensorflow")
        try:
            module = importlib.util.module_from_spec(spec)
        except ImportError as error:
            raise refusal(str(error)) from None
        spec.loader.exec_module(module)
        sys.modules[_MODULE] = vars(sys.modules[__package__])["_hooks"] = module
    return Path(sys.modules[_MODULE].__file__ or "")


def refusal(reason: str) -> Error:
    return Error(
        f"{find_wheel()} cannot be watched: {reason}",
        "use one of the wheels that `tfndbg doctor` lists as tested, or --watch off",
    )


def self_test_file() -> Path:
    key = cache.digest(stamp(), product_digest())
    return settings.cache_dir() / "self-tests" / key / "devices.txt"


def run_self_test(module: Path) -> None:
    """In a subprocess, so that it neither initialises the user's devices nor crashes their job."""

    def try_it(folder: Path) -> None:
        command = [sys.executable, "-m", "tfnative_dbg.watch.self_test", str(module), str(folder)]
        environment = settings.helper_environment() | {"CUDA_VISIBLE_DEVICES": ""}
        tried = subprocess.run(command, env=environment, cwd=folder, capture_output=True)
        if tried.returncode != 0:
            require_importable()
            said = tried.stdout.strip() or tried.stderr.strip().rpartition(b"\n")[2]
            reason = said.decode(errors="replace") if tried.returncode > 0 else "the hook crashed"
            raise refusal(reason)
        (folder / self_test_file().name).write_bytes(tried.stdout)

    cache.ensure(self_test_file().parent, "trying the hook", try_it)


def prepare(module: Path, level: str) -> None:
    """What a first watch needs. The results are cached."""
    run_self_test(module)
    if level == "check":
        flag_raisers.find(module)
