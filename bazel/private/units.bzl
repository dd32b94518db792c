"""Compiles kernels' sources, for a library or for a fuzzer."""

load(":actions.bzl", "ACTION_ATTRS", "include_flags", "run", "run_helper")
load(":deps.bzl", "CPP", "deps_aspect", "include_folders", "merged")
load(":flags.bzl", "KERNEL", "SANITIZERS")
load(":runtime.bzl", "RuntimeInfo")

UNIT_ATTRS = ACTION_ATTRS | {
    "sanitize": attr.string_list(),
    "_runtime": attr.label(default = "//bazel/private:runtime"),
}

# What `described` and `described_sources` read.
SOURCE_ATTRS = {
    "copts": attr.string_list(),
    "deps": attr.label_list(aspects = [deps_aspect]),
    "dtypes": attr.string_list(),
    "hdrs": attr.label_list(allow_files = True),
    "includes": attr.string_list(),
    "linkopts": attr.string_list(),
    "printf": attr.string_list(),
    "srcs": attr.label_list(allow_files = ["." + suffix for suffix in CPP + ["h", "hh", "hpp", "hxx", "inc"]]),
}

def sanitizer_flags(names):
    for name in names:
        if name not in SANITIZERS:
            fail("{} is not a sanitizer; use {}".format(repr(name), ", ".join(SANITIZERS)))
    if "address" in names and "thread" in names:
        fail("address and thread cannot be used together; use one at a time")
    return [flag for name in names for flag in SANITIZERS[name]]

def compile_unit(ctx, stem, description, sources, sanitizers, flags):
    # `description` is the JSON of a Unit, in tfnative_dbg/builder/unit.py.
    prelude = ctx.attr._runtime[RuntimeInfo].prelude
    prepared = ctx.actions.declare_directory(stem)
    arguments = [description.path, prepared.path, prelude.path, ",".join(sanitizers)]
    arguments += include_flags() + KERNEL + sanitizer_flags(sanitizers) + flags

    # The description has a digest of the files that Bazel does not track. Both actions read the
    # sources: `prepare` compiles a redirected file to IR.
    inputs = [description, prelude] + sources + ctx.files._headers
    run_helper(ctx, "prepare", arguments, inputs, [prepared])
    suffixes = [".o", ".dwo"] if "-gsplit-dwarf" in flags else [".o"]
    outputs = [ctx.actions.declare_file(stem + suffix) for suffix in suffixes]
    arguments = ["@{}/compile.args".format(prepared.path), "-c", "-o", outputs[0].path]
    run(ctx, ctx.file._clang, arguments, inputs + [prepared], outputs, "Compile")
    return struct(prepared = prepared, object = outputs[0], split = outputs[-1])

def described(ctx, name, **unit):
    description = ctx.actions.declare_file("_{}/{}.json".format(ctx.label.name, name))
    ctx.actions.write(description, json.encode(unit | {"printf": ctx.attr.printf}))
    return description

def described_sources(ctx, **unit):
    deps = merged(ctx.attr.deps)
    includes = include_folders(ctx, ctx.attr.includes) + deps.includes.to_list()
    copts = deps.defines.to_list() + ctx.attr.copts
    own = [struct(file = file, includes = includes, copts = copts) for file in ctx.files.srcs if file.extension in CPP]
    linkopts = [file.path for file in deps.linked.to_list()] + ctx.attr.linkopts
    linkopts += [flag for flags in deps.linkopts.to_list() for flag in flags]
    descriptions = {}
    for index, source in enumerate(own + deps.compiled.to_list()):
        name = "source{}".format(index)
        descriptions[name] = described(
            ctx,
            name,
            source = source.file.path,
            includes = source.includes,
            copts = source.copts,
            linkopts = linkopts,
            **unit
        )
    return descriptions

def source_files(ctx):
    return ctx.files.srcs + ctx.files.hdrs + merged(ctx.attr.deps).files.to_list()

def described_in_files(ctx):
    """For the Python package. Describing units in files keeps users' text out of BUILD files."""
    return {file.basename.removesuffix(".json"): file for file in ctx.files.units}
