"""Rebuilds kernels with debug info, each into a small library."""

load(":actions.bzl", "ACTION_ATTRS", "link", "run_clang", "run_helper")
load(":flags.bzl", "DEBUG_INFO", "KERNEL", "REGISTRAR")
load(":runtime.bzl", "RuntimeInfo")
load(":settings.bzl", "ListInfo")

_LIBRARY_ATTRS = ACTION_ATTRS | {"_runtime": attr.label(default = "//native:runtime")}

def _compile_unit(ctx, stem, description):
    """`description` is the JSON of a Unit, in tfnative_dbg/builder/unit.py."""
    prelude = ctx.attr._runtime[RuntimeInfo].prelude
    prepared = ctx.actions.declare_directory(stem)
    run_helper(ctx, "prepare", [description.path, prepared.path, prelude.path], [description], [prepared])
    outputs = [ctx.actions.declare_file(stem + suffix) for suffix in (".o", ".dwo")]
    arguments = KERNEL + DEBUG_INFO + ["-c", "@{}/compile.args".format(prepared.path)]
    run_clang(ctx, arguments, [prepared, prelude], outputs)
    return outputs

def _library(ctx, name, descriptions):
    stem = "{}/{}".format(ctx.label.name, name)
    units = [_compile_unit(ctx, "_{}/{}".format(stem, unit), file) for unit, file in descriptions.items()]
    objects, split = [unit[0] for unit in units], [unit[1] for unit in units]
    runtime = ctx.attr._runtime[RuntimeInfo].object
    files = link(ctx, stem, objects + [runtime], ["-Wl,--wrap=" + REGISTRAR])
    package = ctx.actions.declare_file(stem + ".so.dwp")
    run_helper(ctx, "package", [package.path] + [file.path for file in split], split, [package])
    return struct(files = files, package = package)

def _described(ctx, name, **unit):
    description = ctx.actions.declare_file("_{}/{}.json".format(ctx.label.name, name))
    ctx.actions.write(description, json.encode(unit))
    return description

def _debug_kernels(ctx):
    ops = ctx.attr.ops + (ctx.attr.ops_from[ListInfo].values if ctx.attr.ops_from else [])
    libraries = [
        _library(ctx, op, {op: _described(ctx, op, op = op, dtypes = ctx.attr.dtypes)})
        for op in depset(ops).to_list()
    ]

    # The package is always built: a debugger would prefer a stale one to the fresh .dwo files.
    files = [file for library in libraries for file in library.files + [library.package]]
    for original in ctx.files._hooks:
        files.append(ctx.actions.declare_file("{}/{}".format(ctx.label.name, original.basename)))
        ctx.actions.symlink(output = files[-1], target_file = original)

    # Bazel leaves the libraries of an earlier choice of ops in the folder.
    index = ctx.actions.declare_file(ctx.label.name + "/kernels.json")
    ctx.actions.write(index, json.encode([library.files[0].basename for library in libraries]))
    return [
        DefaultInfo(files = depset(files + [index])),
        OutputGroupInfo(dwp = depset([library.package for library in libraries])),
    ]

_debug_kernels_rule = rule(
    implementation = _debug_kernels,
    attrs = _LIBRARY_ATTRS | {
        "dtypes": attr.string_list(),
        "ops": attr.string_list(),
        "ops_from": attr.label(providers = [ListInfo]),
        "_hooks": attr.label(default = "//native:_hooks"),
    },
)

def debug_kernels(name, **kwargs):
    """Builds the folder `name`, which `tfndbg run --debug` and `dbg.swap()` take.

    Args:
      name: the target. `name`.dwp packages the split debug info.
      **kwargs: the attributes in docs/bazel.md.
    """
    _debug_kernels_rule(name = name, **kwargs)
    native.filegroup(name = name + ".dwp", srcs = [name], output_group = "dwp")

def _described_library(ctx):
    descriptions = {file.basename.removesuffix(".json"): file for file in ctx.files.units}
    library = _library(ctx, ctx.attr.library, descriptions)
    return [DefaultInfo(files = depset(library.files + [library.package]))]

# For the Python package. It describes units in files, which keeps users' text out of BUILD files.
described_library = rule(
    implementation = _described_library,
    attrs = _LIBRARY_ATTRS | {
        "library": attr.string(),
        "units": attr.label_list(allow_files = [".json"]),
    },
)
