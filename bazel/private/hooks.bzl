"""The pybind11 module that holds the device hook, the recorder and the scan."""

load(":actions.bzl", "ACTION_ATTRS", "compile_scan", "compile_together", "link")
load(":flags.bzl", "HOOK", "SCAN_TARGETS")

def _hooks_module(ctx):
    python = ctx.file._python_flags
    objects = [
        compile_together(ctx, "hook", ctx.files.srcs, HOOK),
        compile_together(ctx, "bindings", ctx.files.bindings, HOOK + ["-Os", "@" + python.path]),
    ] + [compile_scan(ctx, target) for target in SCAN_TARGETS]

    # Python's own symbols come from the interpreter.
    return [DefaultInfo(files = depset(link(ctx, ctx.label.name, objects, ["-Wl,-z,undefs"])))]

hooks_module = rule(
    implementation = _hooks_module,
    attrs = ACTION_ATTRS | {
        "bindings": attr.label_list(allow_files = True),
        "srcs": attr.label_list(allow_files = True),
        "_python_flags": attr.label(
            default = "@tfndbg_environment//:python.args",
            allow_single_file = True,
        ),
    },
)
