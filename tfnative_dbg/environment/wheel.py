"""The TensorFlow that this Python would import, found without importing it."""

import functools
import hashlib
import importlib.machinery
import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tfnative_dbg.environment import cache, settings
from tfnative_dbg.errors import Error, failure_reason

_LIBRARIES = ("libtensorflow_framework.so.2", "libtensorflow_cc.so.2")
# The include roots of the libraries that kernels use.
_THIRD_PARTY = (
    "com_github_grpc_grpc/include com_googlesource_code_re2 ducc/src farmhash_archive/src "
    "gemmlowp gif grpc/include highwayhash "
    "icu/icu4c/source/common libjpeg_turbo libwebp/src onednn/include onednn_async/include "
    "org_sqlite png snappy sobol_data zlib"
)
_INSTALL = f"{sys.executable} -m pip install tensorflow-cpu"
# The start of a library has its build id and segment table, which are enough to identify it.
_IDENTIFYING_BYTES = 1 << 16


@dataclass(frozen=True)
class Wheel:
    name: str
    version: str
    root: Path
    identity: str

    @property
    def include(self) -> Path:
        return self.root / "include"

    @property
    def include_roots(self) -> list[Path]:
        external = (self.include / "external" / folder for folder in _THIRD_PARTY.split())
        return [self.include, *(folder for folder in external if folder.exists())]

    @property
    def libraries(self) -> list[Path]:
        return [self.root / name for name in _LIBRARIES]

    @property
    def has_gpu_code(self) -> bool:
        built_with = (self.root / "python/platform/build_info.py").read_text()
        return any(f"('is_{kind}_build', True)" in built_with for kind in ("cuda", "rocm"))

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def _distribution(root: Path) -> tuple[str, str]:
    for name in ("tensorflow", "tensorflow_cpu", "tf_nightly", "tf_nightly_cpu"):
        for metadata in root.parent.glob(f"{name}-*.dist-info"):
            return name.replace("_", "-"), metadata.stem.partition("-")[2]
    return "tensorflow", "(unknown version)"


def _fingerprint(library: Path) -> tuple[int, bytes]:
    with library.open("rb") as file:
        return library.stat().st_size, hashlib.sha256(file.read(_IDENTIFYING_BYTES)).digest()


@functools.cache
def find_wheel() -> Wheel:
    if sys.platform != "linux" or os.uname().machine != "x86_64":
        raise Error("only Linux on x86-64 is supported", "run it on such a machine")
    spec = importlib.machinery.PathFinder.find_spec("tensorflow")
    if spec is None or spec.origin is None:
        raise Error(f"TensorFlow is not installed for {sys.executable}", _INSTALL)
    root = Path(spec.origin).parent.resolve()
    name, version = _distribution(root)
    for needed in (*_LIBRARIES, "include/tensorflow/core/framework/op_kernel.h"):
        if not (root / needed).exists():
            raise Error(
                f"{name} {version} at {root} cannot be debugged: it has no {needed}",
                f"use an official wheel, 2.18 or later: {_INSTALL} --force-reinstall",
            )
    identity = cache.digest([_fingerprint(root / library) for library in _LIBRARIES])
    return Wheel(name, version, root, identity)


def require_importable() -> None:
    """Call this when a helper fails, to tell a broken installation from a fault of our own."""
    command = [sys.executable, "-c", "import tensorflow"]
    environment = settings.helper_environment()
    # Python also imports from the current folder, which may be a checkout of TensorFlow.
    with tempfile.TemporaryDirectory() as empty:
        tried = subprocess.run(
            command, env=environment, cwd=empty, capture_output=True, errors="replace"
        )
    if tried.returncode != 0:
        raise Error(
            f"{find_wheel()} cannot be imported, even without tfndbg: {failure_reason(tried)}",
            f"{shlex.join(command)} shows where it fails. "
            "Check that NumPy and protobuf are versions that this TensorFlow supports",
        )
