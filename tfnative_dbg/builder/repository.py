"""Fills @tfndbg_environment. Real paths go only into files, since Bazel garbles accents."""

import shlex
import sys
import sysconfig
from pathlib import Path

import pybind11

from tfnative_dbg.builder.scripts import this_python, write_script
from tfnative_dbg.environment import compiler
from tfnative_dbg.environment.wheel import Wheel, find_wheel
from tfnative_dbg.errors import Error

_BUILD = """\
package(default_visibility = ["//visibility:public"])

exports_files(["clang", "helper", "python.args"])

filegroup(
    name = "files",
    srcs = ["python.args", "wheel.so"],
)
"""


def _python_headers(wheel: Wheel) -> Path:
    """Falls back on the Python headers in TensorFlow's wheel, so python3-dev is not needed."""
    version = sysconfig.get_python_version()
    folders = [
        *wheel.include.glob(f"external/python_*/include/python{version}"),
        wheel.include / "external/local_config_python/python_include",
    ]
    for folder in (Path(sysconfig.get_path("include")), *folders):
        if (folder / "Python.h").exists():
            return folder
    raise Error(f"Python.h is missing for {sys.executable}", f"install python{version}-dev")


def main() -> None:
    wheel = find_wheel()
    clang = [*compiler.clang_command(), *(f"-isystem{folder}" for folder in wheel.include_roots)]
    write_script(
        Path("clang"),
        [
            f"export GLIBC_TUNABLES={compiler.MALLOC_TUNING}",
            f'exec {shlex.join(clang)} -fdebug-compilation-dir="$PWD" "$@"',
        ],
    )
    write_script(Path("helper"), this_python("-m", "tfnative_dbg.builder"))
    headers = (_python_headers(wheel), pybind11.get_include())
    compiler.write_arguments(Path("python.args"), (f"-I{folder}" for folder in headers))
    # Actions depend on this one library, since hashing the whole wheel would take seconds.
    Path("wheel.so").symlink_to(wheel.libraries[0])
    Path("BUILD").write_text(_BUILD)
    Path("WORKSPACE").touch()
