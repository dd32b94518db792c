"""Finds the wheel and the compiler, by asking the Python package."""

_SETTINGS = ["CACHE", "CHANNEL", "CLANG", "OFFLINE", "PYTHON"]

# The shell picks the Python, since Bazel would garble a path with accents.
_ASK_PYTHON = """
python=${TFNDBG_PYTHON:-python3}
if [ -z "$TFNDBG_PYTHON" ] && [ -x "$1/.venv/bin/python" ]; then python=$1/.venv/bin/python; fi
"$python" -c 'import tfnative_dbg' 2>/dev/null || exit 127
exec "$python" -m tfnative_dbg.builder repository
"""

def _environment(ctx):
    result = ctx.execute(["sh", "-c", _ASK_PYTHON, "sh", ctx.workspace_root], timeout = 3600, quiet = False)
    if result.return_code == 127:
        fail("no Python with tfnative_dbg and TensorFlow was found\n" +
             "next: run scripts/setup, or set TFNDBG_PYTHON to a Python that has both")
    if result.return_code != 0:
        fail(result.stderr)

_environment_repository = repository_rule(
    implementation = _environment,
    environ = ["TFNDBG_" + name for name in _SETTINGS] + ["PATH", "XDG_CACHE_HOME"],
    local = True,
)

def tfndbg_environment(name = "tfndbg_environment"):
    """Declares the repository that stands for the installed wheel and the compiler.

    Args:
      name: must keep its default.
    """
    _environment_repository(name = name)
