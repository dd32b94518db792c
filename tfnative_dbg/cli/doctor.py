"""Say what is installed, what works, and how to mend the rest."""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial

from tfnative_dbg.builder.builds import hooks_path
from tfnative_dbg.catalog.registrations import load_catalog
from tfnative_dbg.environment import settings
from tfnative_dbg.environment.toolchain import TOOLS, Tool
from tfnative_dbg.environment.wheel import find_wheel, require_importable
from tfnative_dbg.errors import Error, failure_reason
from tfnative_dbg.watch import hooks

_TESTED = ("tensorflow-cpu 2.18.1", "tensorflow-cpu 2.21.0", "tensorflow 2.22.0")
# The test may have to build the hook first.
_DEVICE_SECONDS = 900


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--install",
        nargs="*",
        choices=list(TOOLS),
        metavar="TOOL",
        help=f"first install these, or all: {', '.join(TOOLS)}",
    )


def _wheel() -> str:
    wheel = find_wheel()
    tested = "tested" if str(wheel) in _TESTED else "not tested"
    return f"{wheel} in {wheel.root}\n{tested}; the tested wheels are {', '.join(_TESTED)}"


def _cache() -> str:
    folder = settings.cache_dir()
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    offline = "; downloads are off" if settings.offline() else ""
    return f"{folder}, {shutil.disk_usage(existing).free / 1e9:.1f} GB free{offline}"


def _tool(tool: Tool) -> str:
    if tool.find() is None and not settings.offline():
        return f"installed on first use, or now: tfndbg doctor --install {tool.name}"
    program = tool.require()
    try:
        tried = subprocess.run([program, "--version"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        remedy = f"correct {tool.setting}" if tool.own() else f"remove {tool.prefix}"
        raise Error(f"{program} does not run: {error}", remedy) from error
    version = tried.stdout.partition("\n")[0].partition(" (http")[0]
    return f"{version}, {'your own' if tool.own() else 'pinned'}: {program}"


def _kernels() -> str:
    catalog = load_catalog()
    ops = [catalog.registrations(op) for op in catalog.ops]
    in_headers = sum(any(registration.recipe for registration in op) for op in ops)
    return f"{len(ops)} ops have a CPU kernel; {in_headers} can be rebuilt from the wheel's headers"


def _hook() -> str:
    if hooks_path().exists():
        hooks.run_self_test(hooks_path())
    if hooks.self_test_file().exists():
        return f"sees kernels; hooked on {hooks.self_test_file().read_text().strip()}"
    return "built and tried on first use"


def _devices() -> str:
    """In a subprocess, since a device's driver can crash or hang."""
    command = [sys.executable, "-m", "tfnative_dbg.watch.device_test"]
    environment = settings.helper_environment() | {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    remedy = "watch with --watch record, or hide that device from TensorFlow"
    try:
        tried = subprocess.run(
            command, env=environment, capture_output=True, errors="replace", timeout=_DEVICE_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise Error(f"the devices did not answer in {_DEVICE_SECONDS} seconds", remedy) from None
    if tried.returncode == 0:
        return tried.stdout.strip()
    require_importable()
    raise Error(f"{tried.stdout}the test of the devices failed: {failure_reason(tried)}", remedy)


def _show(name: str, check: Callable[[], str]) -> bool:
    try:
        text, passed = check(), True
    except Error as error:
        text, passed = f"PROBLEM: {error}", False
    print(f"{name:12}" + text.replace("\n", "\n" + " " * 12), flush=True)
    return passed


def main(arguments: argparse.Namespace) -> int:
    if arguments.install is not None:
        for name in arguments.install or TOOLS:
            TOOLS[name].require()
    _show("python", lambda: f"{sys.version.split()[0]}, {sys.executable}")
    passed = [has_wheel := _show("tensorflow", _wheel), _show("cache", _cache)]
    passed += [_show(name, partial(_tool, tool)) for name, tool in TOOLS.items()]
    if has_wheel:
        passed += [_show("kernels", _kernels), _show("hook", _hook), _show("devices", _devices)]
    return 0 if all(passed) else 1
