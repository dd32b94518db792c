"""What all rebuilt kernels share: a precompiled header, the swap and the probes."""

load(":actions.bzl", "ACTION_ATTRS", "compile_scan", "compile_together", "link", "run_clang")
load(":flags.bzl", "HOOK", "KERNEL", "REGISTRAR", "SANITIZERS", "WARNINGS")

RuntimeInfo = provider("The shared parts of a kernel library.", fields = ["prelude", "objects"])

def _kernel_runtime(ctx):
    prelude = ctx.actions.declare_file("_{}/prelude.pch".format(ctx.label.name))
    precompile = ["-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp", "-xc++-header"]
    run_clang(ctx, KERNEL + precompile + [ctx.file.prelude.path], [ctx.file.prelude], prelude)
    flags = KERNEL + WARNINGS + ["-include-pch", prelude.path]
    flags.append('-DTFNDBG_REGISTRAR="{}"'.format(REGISTRAR))
    return [DefaultInfo(files = depset([prelude])), RuntimeInfo(
        prelude = prelude,
        objects = [
            compile_together(ctx, "runtime", ctx.files.srcs, flags, [prelude]),
            compile_scan(ctx, "baseline"),
        ],
    )]

kernel_runtime = rule(
    implementation = _kernel_runtime,
    attrs = ACTION_ATTRS | {
        "prelude": attr.label(allow_single_file = True),
        "srcs": attr.label_list(allow_files = True),
    },
)

def _races_library(ctx):
    # It calls TSAN, but is not instrumented. Its soname lets one copy serve a whole process.
    sources = [file for file in ctx.files.srcs if file.extension == "cc"]
    compiled = compile_together(ctx, "races", sources, HOOK + ["-fno-omit-frame-pointer"], ctx.files.srcs)
    flags = SANITIZERS["thread"] + ["-Wl,-soname,libtfndbg_races.so"]
    return [DefaultInfo(files = depset(link(ctx, ctx.label.name, [compiled], flags)[:1]))]

races_library = rule(
    implementation = _races_library,
    attrs = ACTION_ATTRS | {"srcs": attr.label_list(allow_files = True)},
)
