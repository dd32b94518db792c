"""Reads the `cc_library` targets in `deps`, whose sources are then compiled as kernels are.

It reads attributes and not CcInfo, which from Bazel 9 would make these rules need rules_cc.
"""

_FIELDS = ["compiled", "defines", "files", "includes", "linked", "linkopts"]

DepsInfo = provider("A library and all that it depends on, as depsets.", fields = _FIELDS)

CPP = ["cc", "cpp", "cxx"]
_LIBRARY = ["a", "lo", "o", "so"]

def include_folders(ctx, folders):
    """A folder is relative to the package, or to the repository if it starts with a slash."""
    root = ctx.label.workspace_root or "."
    paths = [root + f if f.startswith("/") else "/".join([root, ctx.label.package, f]) for f in folders]
    return [prefix + path for path in [root] + paths for prefix in ("", ctx.bin_dir.path + "/")]

def merged(deps, **own):
    return DepsInfo(**{
        field: depset(own.get(field, []), transitive = [getattr(dep[DepsInfo], field) for dep in deps], order = "topological")
        for field in _FIELDS
    })

def _is_the_wheels(file):
    return file.basename.startswith("libtensorflow_") or file.path.endswith("tensorflow/core/framework/op_kernel.h")

def _deps_aspect(_target, ctx):
    attrs = ctx.rule.attr
    kinds = ["srcs", "hdrs", "textual_hdrs", "static_library", "shared_library"]
    files = [file for kind in kinds for file in getattr(ctx.rule.files, kind, [])]

    # A project's copy of TensorFlow's headers or library. The wheel's own are always used.
    if any([_is_the_wheels(file) for file in files]):
        return [merged([])]
    if ctx.rule.kind not in ("cc_library", "cc_import"):
        fail("{} is a {}, and deps takes only cc_library and cc_import".format(ctx.label, ctx.rule.kind))
    if getattr(attrs, "include_prefix", "") or [file for file in files if file.extension in ("c", "S", "s")]:
        fail("{} has an include_prefix, C or assembly; give its built library to a cc_import".format(ctx.label))

    deps = getattr(attrs, "deps", []) + getattr(attrs, "implementation_deps", [])
    stripped = getattr(attrs, "strip_include_prefix", "")
    copts = [flag for flag in getattr(attrs, "copts", []) if not flag.startswith(("-O", "-std="))]
    copts += ["-D" + define for define in getattr(attrs, "local_defines", [])]
    shared = {
        "defines": ["-D" + define for define in getattr(attrs, "defines", [])],
        "includes": include_folders(ctx, getattr(attrs, "includes", []) + ([stripped] if stripped else [])),
    }
    seen = merged(deps, **shared)
    flags = {"copts": tuple(seen.defines.to_list() + copts), "includes": tuple(seen.includes.to_list())}
    return [merged(
        deps,
        compiled = [struct(file = file, **flags) for file in getattr(ctx.rule.files, "srcs", []) if file.extension in CPP],
        files = files,
        linked = [file for file in files if file.extension in _LIBRARY or ".so." in file.basename],
        linkopts = [tuple(getattr(attrs, "linkopts", []))],
        **shared
    )]

deps_aspect = aspect(implementation = _deps_aspect, attr_aspects = ["deps", "implementation_deps"])
