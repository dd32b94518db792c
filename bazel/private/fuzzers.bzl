"""Links kernels with the libFuzzer harness."""

load(":actions.bzl", "ACTION_ATTRS", "compile_together", "run_helper")
load(":flags.bzl", "FUZZED", "FUZZER_LINK", "HOOK", "LINE_COVERAGE", "REGISTRAR")
load(":runtime.bzl", "RuntimeInfo")
load(
    ":units.bzl",
    "SOURCE_ATTRS",
    "UNIT_ATTRS",
    "compile_unit",
    "described",
    "described_in_files",
    "described_sources",
    "sanitizer_flags",
    "source_files",
)

def _harness(ctx):
    # Not instrumented: its branches would count as the kernel's coverage.
    flags = HOOK + ["-fno-omit-frame-pointer"]
    return [DefaultInfo(files = depset([compile_together(ctx, "harness", ctx.files.srcs, flags, ctx.files.hdrs)]))]

harness = rule(
    implementation = _harness,
    attrs = ACTION_ATTRS | {
        "hdrs": attr.label_list(allow_files = True),
        "srcs": attr.label_list(allow_files = True),
    },
)

_FUZZER_ATTRS = UNIT_ATTRS | {
    "op": attr.string(),
    "_harness": attr.label(default = "//bazel/private:harness"),
    "_hidden": attr.label(default = "//native:fuzz/exports.lds", allow_single_file = True),
    "_libraries": attr.label(default = "//native:fuzz/libraries.txt", allow_single_file = True),
}

def _program(ctx, name, descriptions, sources, own_flags, allow_effects):
    """Links a fuzzer. With `own_flags`, the units' copts and linkopts supply the sanitizer and engine."""
    libraries = ctx.file._libraries
    sanitizers = [] if own_flags else sorted(depset(ctx.attr.sanitize + ["address", "undefined"]).to_list())
    flags = FUZZED + ["-fsanitize-ignorelist=" + libraries.path]
    link_flags = ["-Wl,--wrap=" + REGISTRAR, "-Wl,--version-script=" + ctx.file._hidden.path]
    if not own_flags:
        flags += LINE_COVERAGE + ["-fsanitize=fuzzer-no-link", "-fprofile-list=" + libraries.path]
        link_flags += sanitizer_flags(sanitizers) + ["-fsanitize=fuzzer", "-fprofile-instr-generate"]
    units = [
        compile_unit(ctx, "_{}/{}".format(ctx.label.name, unit), description, sources + [libraries], sanitizers, flags)
        for unit, description in descriptions.items()
    ]
    objects = [unit.object for unit in units] + ctx.attr._runtime[RuntimeInfo].objects + ctx.files._harness
    prepared = [unit.prepared for unit in units]
    program = ctx.actions.declare_file(name)
    arguments = [program.path, ctx.attr.op, "allow" if allow_effects else "check"] + link_flags + FUZZER_LINK
    arguments += ["--unit=" + folder.path for folder in prepared] + [file.path for file in objects]
    run_helper(ctx, "fuzzer", arguments, objects + prepared + sources + [ctx.file._hidden], [program])
    return program

def _fuzzer(ctx):
    op = ctx.attr.op
    descriptions = described_sources(ctx, redirect = False) or {"op": described(ctx, "op", op = op, dtypes = ctx.attr.dtypes)}
    sources = source_files(ctx)
    return [DefaultInfo(executable = _program(ctx, ctx.label.name, descriptions, sources, False, ctx.attr.allow_effects))]

fuzzer = rule(
    implementation = _fuzzer,
    attrs = _FUZZER_ATTRS | SOURCE_ATTRS | {"allow_effects": attr.bool()},
    executable = True,
)

def _described_fuzzer(ctx):
    name = "{}/{}".format(ctx.label.name, ctx.attr.program)
    program = _program(ctx, name, described_in_files(ctx), [], bool(ctx.attr.op), True)
    return [DefaultInfo(files = depset([program]))]

described_fuzzer = rule(
    implementation = _described_fuzzer,
    attrs = _FUZZER_ATTRS | {
        "program": attr.string(),
        "units": attr.label_list(allow_files = [".json"]),
    },
)

def _quoted(path):
    return "'./{}'".format(path.replace("'", "'\\''"))

def _corpus_test(ctx):
    # With -runs=0, libFuzzer runs each file in the given folders once, and mutates nothing.
    folders = depset([file.short_path.rpartition("/")[0] for file in ctx.files.corpus]).to_list()
    words = [_quoted(ctx.executable.fuzzer.short_path), "-runs=0", "-timeout=25"]
    words += ['-artifact_prefix="$TEST_UNDECLARED_OUTPUTS_DIR/"'] + [_quoted(folder) for folder in folders]
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(script, "#!/bin/sh\nLLVM_PROFILE_FILE=/dev/null exec {}\n".format(" ".join(words)), is_executable = True)
    return [DefaultInfo(executable = script, runfiles = ctx.runfiles([ctx.executable.fuzzer] + ctx.files.corpus))]

corpus_test = rule(
    implementation = _corpus_test,
    attrs = {
        "corpus": attr.label_list(allow_files = True),
        "fuzzer": attr.label(executable = True, cfg = "target"),
    },
    test = True,
)
