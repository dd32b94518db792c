"""What the debuggers are set to, best before they have a target."""

GDB_SETTINGS = (
    # Reading all of TensorFlow's symbols would take most of a minute, and gigabytes.
    "auto-solib-add off",
    # Python's own script would only draw a warning. `tf pystack` does its work.
    "auto-load python-scripts off",
    "breakpoint pending on",
    "print inferior-events off",
    "print object on",
    "print thread-events off",
)
LLDB_SETTINGS = (
    # Indexing all of TensorFlow's symbols would take several times as long as its import.
    "target.preload-symbols false",
    "plugin.jit-loader.gdb.enable off",
    "target.load-script-from-symbol-file false",
    # Where that is not allowed, as in many containers, lldb would refuse to start the program.
    "target.disable-aslr false",
)
