"""What lldb is set to, best before it has a target."""

SETTINGS = (
    # Indexing all of TensorFlow's symbols would take several times as long as its import.
    "target.preload-symbols false",
    "plugin.jit-loader.gdb.enable off",
    "target.load-script-from-symbol-file false",
    # Where that is not allowed, as in many containers, lldb would refuse to start the program.
    "target.disable-aslr false",
)
