"""The package outside the checkout."""

import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

from commands import BIN, DATA, ROOT, report, run, script, stop_cached_bazel, swapped_calls

from tfnative_dbg.environment.toolchain import BAZEL, CLANG, GDB

_LOG = "import tensorflow as tf; print(float(tf.math.log(1.0)))"


def _snapshot(folder):
    names = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout
    for name in names.splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


def _installed(requirement, folder):
    """In an environment that borrows the tests' TensorFlow, and so must not replace it."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(BIN / "uv", "pip", "install", "--no-deps", "--python", folder / "bin/python", requirement)
    site = next(folder.glob("lib/*/site-packages"))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    metadata = next(site.glob("tfnative_dbg-*/METADATA")).read_text().splitlines()
    assert all("extra ==" in line for line in metadata if "Requires-Dist: tensorflow" in line)
    return folder / "bin"


def test_from_a_git_url(tmp_path):
    repository = _snapshot(tmp_path / "repository")
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "snapshot"]):
        run("git", *command, cwd=repository)
    installed = _installed(f"git+{repository.as_uri()}", tmp_path / "venv")
    run(BIN / "tfndbg", "build", "Log")

    ran = run(installed / "tfndbg", "run", "--debug", "Log", script(tmp_path, _LOG), cwd=tmp_path)
    stop_cached_bazel(installed / "python")

    assert ran.stdout == "0.0\n"
    [bundle] = installed.parent.glob("lib/*/site-packages/tfnative_dbg/ui/bundle.js")
    assert "Permission is hereby granted" in bundle.read_text()
    assert swapped_calls(tmp_path / "tfndbg-runs/0001") == {"Log": 1}


def test_a_wheel_is_built_where_node_fails(tmp_path):
    source, variables = (
        _snapshot(tmp_path / "source"),
        {"TFNDBG_CACHE": tmp_path, "TFNDBG_OFFLINE": 1},
    )
    built = run(BIN / "uv", "build", "--wheel", "--out-dir", tmp_path, source, **variables)
    assert "the TensorBoard tab is left for its first use" in built.stderr
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    assert "tfnative_dbg/_workspace/web/index.tsx" in names
    assert "tfnative_dbg/ui/bundle.js" not in names


def test_from_a_wheel_with_a_copied_cache_offline_in_awkward_paths(tmp_path):
    home = tmp_path / "Zoë's work"
    run(BIN / "uv", "build", "--wheel", "--out-dir", tmp_path, _snapshot(tmp_path / "source"))
    installed = _installed(next(tmp_path.glob("*.whl")), home / "venv")
    cache = home / "café cache"
    for tool in (BAZEL, CLANG, GDB):
        tool.require()
        # As a plain copy does, this loses the files' times.
        target = cache / "tools" / tool.prefix.name
        shutil.copytree(tool.prefix, target, symlinks=True, copy_function=shutil.copy)
    source = Path(shutil.copy(DATA / "planted.cc", home / "plantéd op.cc"))
    variables = {"TFNDBG_CACHE": cache, "TFNDBG_OFFLINE": 1}

    def tfndbg(*arguments, **options):
        return run(installed / "tfndbg", *arguments, cwd=home, **variables, **options)

    try:
        assert tfndbg("run", "--debug", "Log", script(home, _LOG)).stdout == "0.0\n"
        stopped = tfndbg("gdb", "--break", "Log", "--ex", "list", "--batch", "script.py")
        sanitized = ["--debug", source.name, "--sanitize", "address"]
        tfndbg("run", *sanitized, DATA / "plant.py", source, "overflow", status=1)
    finally:
        stop_cached_bazel(installed / "python", **variables)
        shutil.rmtree(cache)

    assert swapped_calls(home / "tfndbg-runs/0001") == {"Log": 1}
    assert "const Tensor& inp = ctx->input(0);" in stopped.stdout
    [finding] = report(home / "tfndbg-runs/0002")["findings"]
    assert finding["sanitizer"]["frames"][0]["file"] == str(source)
