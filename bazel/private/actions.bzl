"""The few actions that every rule here is made of."""

load(":flags.bzl", "SCAN", "SCAN_TARGETS")

ACTION_ATTRS = {
    "_clang": attr.label(default = "@tfndbg_environment//:clang", allow_single_file = True),
    "_environment": attr.label(default = "@tfndbg_environment//:files"),
    "_exports": attr.label(default = "//native:swap/exports.lds", allow_single_file = True),
    "_headers": attr.label(default = "//native:headers"),
    "_helper": attr.label(default = "@tfndbg_environment//:helper", allow_single_file = True),
    "_scan": attr.label(default = "//native:health/scan.cc", allow_single_file = True),
}

def run(ctx, executable, arguments, inputs, outputs, mnemonic):
    # No sandbox: the wheel and the compiler are outside it, and debug info must hold real paths.
    ctx.actions.run(
        executable = executable,
        arguments = arguments,
        inputs = inputs + ctx.files._environment,
        outputs = outputs,
        mnemonic = mnemonic,
        execution_requirements = {"local": "1"},
    )

def run_helper(ctx, command, arguments, inputs, outputs):
    """Runs a command of `python -m tfnative_dbg.builder`."""
    run(ctx, ctx.file._helper, [command] + arguments, inputs, outputs, command.capitalize())

def include_flags():
    root = Label("//native").workspace_root or "."
    return ["-iquote", root, "-I{}/native/probe/include".format(root)]

def run_clang(ctx, arguments, inputs, output):
    run(ctx, ctx.file._clang, include_flags() + arguments + ["-o", output.path], inputs, [output], "Compile")

def compile_together(ctx, name, sources, flags, inputs = []):
    # One translation unit, so that TensorFlow's headers are parsed only once.
    output = ctx.actions.declare_file("_{}/{}.o".format(ctx.label.name, name))
    included = [flag for source in sources[1:] for flag in ("-include", source.path)]
    inputs = sources + inputs + ctx.files._headers
    run_clang(ctx, flags + included + ["-c", sources[0].path], inputs, output)
    return output

def compile_scan(ctx, target):
    flags = SCAN + SCAN_TARGETS[target] + ["-DSCAN_TARGET=" + target]
    return compile_together(ctx, target, [ctx.file._scan], flags)

def link(ctx, name, objects, flags, inputs = []):
    # Returns the library and its manifest.
    outputs = [ctx.actions.declare_file(name + suffix) for suffix in (".so", ".so.json")]
    script = ctx.file._exports
    arguments = [outputs[0].path, "-Wl,--version-script=" + script.path] + flags
    run_helper(ctx, "link", arguments + [o.path for o in objects], objects + inputs + [script], outputs)
    return outputs
