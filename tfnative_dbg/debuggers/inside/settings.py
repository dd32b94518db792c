"""What gdb and lldb are told at the start. The settings work best before a target is loaded."""

from typing import TypedDict


class Entry(TypedDict):
    """A C++ function to stop in."""

    function: str
    symbol: str
    # Its path.
    library: str
    # From the start of a stock library. None in a rebuilt one, whose symbols the debugger reads.
    offset: int | None


class _RequiredSetup(TypedDict):
    # The Python that has the wheel.
    python: str
    # Offsets of fields in TensorFlow's objects, from the wheel's headers.
    layout: dict[str, int]
    # Environment variables for the program.
    variables: dict[str, str]
    # The file names of the rebuilt kernel libraries.
    rebuilt: list[str]
    # Regular expressions for the libraries whose symbols gdb reads when they load.
    libraries: list[str]
    # Breakpoints, each an op or FILE:LINE.
    stops: list[str]
    # Arguments of `tf` commands to run before the program starts.
    commands: list[str]


class Setup(_RequiredSetup, total=False):
    """Passed to the debugger as JSON. A launch.json stores it, so keep the keys."""

    # The ops that are rebuilt so far.
    ops: list[str]
    rebuilt_paths: list[str]
    functions: list[Entry]
    core: str
    attached: bool


GDB_SETTINGS = (
    # Reading all of TensorFlow's symbols would take most of a minute, and gigabytes.
    "auto-solib-add off",
    # CPython's gdb script would only cause a warning. `tf pystack` replaces it.
    "auto-load python-scripts off",
    "breakpoint pending on",
    "print inferior-events off",
    "print object on",
    "print thread-events off",
)
LLDB_SETTINGS = (
    # Indexing all of TensorFlow's symbols would take several times as long as its import.
    "target.preload-symbols false",
    # So would the search of every library for the class of `this`, which each stop prints.
    "target.prefer-dynamic-value no-dynamic-values",
    "plugin.jit-loader.gdb.enable off",
    "target.load-script-from-symbol-file false",
    # Where disabling ASLR is forbidden, as in many containers, lldb would not start the program.
    "target.disable-aslr false",
)
