"""Rebuilds kernels with debug info, into small libraries."""

load(":actions.bzl", "ACTION_ATTRS", "include_flags", "link", "run", "run_helper")
load(":flags.bzl", "DEBUG_INFO", "KERNEL", "REGISTRAR", "SANITIZERS")
load(":runtime.bzl", "RuntimeInfo")
load(":settings.bzl", "ListInfo")

_LIBRARY_ATTRS = ACTION_ATTRS | {
    "sanitize": attr.string_list(),
    "_runtime": attr.label(default = "//bazel/private:runtime"),
    "_sanitize": attr.label(default = "//bazel:sanitize"),
}

def _sanitizers(ctx):
    names = sorted(depset(ctx.attr.sanitize + ctx.attr._sanitize[ListInfo].values).to_list())
    for name in names:
        if name not in SANITIZERS:
            fail("{} is not a sanitizer; use {}".format(repr(name), ", ".join(SANITIZERS)))
    return names, [flag for name in names for flag in SANITIZERS[name]]

def _compile_unit(ctx, stem, description, sources):
    """`description` is the JSON of a Unit, in tfnative_dbg/builder/unit.py."""
    prelude = ctx.attr._runtime[RuntimeInfo].prelude
    sanitizers, sanitizer_flags = _sanitizers(ctx)
    flags = include_flags() + KERNEL + DEBUG_INFO + sanitizer_flags
    prepared = ctx.actions.declare_directory(stem)
    arguments = [description.path, prepared.path, prelude.path, ",".join(sanitizers)]
    run_helper(ctx, "prepare", arguments + flags, [description] + sources, [prepared])

    # The description is an input again, since it holds a digest of what Bazel cannot see.
    inputs = [description, prepared, prelude] + sources + ctx.files._headers
    outputs = [ctx.actions.declare_file(stem + suffix) for suffix in (".o", ".dwo")]
    arguments = ["@{}/compile.args".format(prepared.path), "-c", "-o", outputs[0].path]
    run(ctx, ctx.file._clang, arguments, inputs, outputs, "Compile")
    return struct(prepared = prepared, object = outputs[0], split = outputs[1])

def _library(ctx, name, descriptions, sources = []):
    stem = "{}/{}".format(ctx.label.name, name)
    units = [
        _compile_unit(ctx, "_{}/{}".format(stem, unit), description, sources)
        for unit, description in descriptions.items()
    ]
    objects = [unit.object for unit in units] + ctx.attr._runtime[RuntimeInfo].objects
    prepared, split = [unit.prepared for unit in units], [unit.split for unit in units]
    flags = ["-Wl,--wrap=" + REGISTRAR] + _sanitizers(ctx)[1]
    flags += ["--unit=" + folder.path for folder in prepared]
    library, manifest = link(ctx, stem, objects, flags, prepared)

    # Always built: a debugger would prefer a stale package to the fresh .dwo files.
    package = ctx.actions.declare_file(stem + ".so.dwp")
    run_helper(ctx, "package", [package.path] + [file.path for file in split], split, [package])
    return struct(manifest = manifest, package = package, files = [library, manifest, package])

def _described(ctx, name, **unit):
    description = ctx.actions.declare_file("_{}/{}.json".format(ctx.label.name, name))
    ctx.actions.write(description, json.encode(unit | {"printf": ctx.attr.printf}))
    return description

def _custom_library(ctx):
    root = ctx.label.workspace_root or "."
    includes = [root] + ["/".join([root, ctx.label.package, folder]) for folder in ctx.attr.includes]
    descriptions = {}
    for index, source in enumerate(ctx.files.srcs):
        name = "source{}".format(index)
        descriptions[name] = _described(
            ctx,
            name,
            source = source.path,
            includes = includes,
            copts = ctx.attr.copts,
            linkopts = ctx.attr.linkopts,
        )
    return _library(ctx, ctx.label.name, descriptions, ctx.files.srcs + ctx.files.hdrs)

def _debug_kernels(ctx):
    ops = ctx.attr.ops + (ctx.attr.ops_from[ListInfo].values if ctx.attr.ops_from else [])
    libraries = [
        _library(ctx, op, {op: _described(ctx, op, op = op, dtypes = ctx.attr.dtypes)})
        for op in depset(ops).to_list()
    ]
    if ctx.files.srcs:
        libraries.append(_custom_library(ctx))

    def declare(name):
        return ctx.actions.declare_file("{}/{}".format(ctx.label.name, name))

    files = [declare("kernels.json"), declare("compile_commands.json")]
    manifests = [library.manifest for library in libraries]
    run_helper(ctx, "index", [file.path for file in files + manifests], manifests, files)
    for original in ctx.files._hooks:
        files.append(declare(original.basename))
        ctx.actions.symlink(output = files[-1], target_file = original)
    return [
        DefaultInfo(files = depset([file for library in libraries for file in library.files] + files)),
        OutputGroupInfo(dwp = depset([library.package for library in libraries])),
    ]

_debug_kernels_rule = rule(
    implementation = _debug_kernels,
    attrs = _LIBRARY_ATTRS | {
        "copts": attr.string_list(),
        "dtypes": attr.string_list(),
        "hdrs": attr.label_list(allow_files = True),
        "includes": attr.string_list(),
        "linkopts": attr.string_list(),
        "ops": attr.string_list(),
        "ops_from": attr.label(providers = [ListInfo]),
        "printf": attr.string_list(),
        "srcs": attr.label_list(allow_files = [".cc", ".cpp", ".cxx"]),
        "_hooks": attr.label(default = "//bazel/private:_hooks"),
    },
)

def debug_kernels(name, **kwargs):
    """Builds the folder `name`, which `tfndbg run --debug` and `dbg.swap()` take.

    Args:
      name: the target. `name`.dwp is its packaged debug info alone.
      **kwargs: the attributes in docs/bazel.md.
    """
    _debug_kernels_rule(name = name, **kwargs)
    native.filegroup(name = name + ".dwp", srcs = [name], output_group = "dwp")

def _described_library(ctx):
    descriptions = {file.basename.removesuffix(".json"): file for file in ctx.files.units}
    return [DefaultInfo(files = depset(_library(ctx, ctx.attr.library, descriptions).files))]

# For the Python package. It describes units in files, which keeps users' text out of BUILD files.
described_library = rule(
    implementation = _described_library,
    attrs = _LIBRARY_ATTRS | {
        "library": attr.string(),
        "units": attr.label_list(allow_files = [".json"]),
    },
)
