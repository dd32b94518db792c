"""Rebuilds kernels with debug info, into small libraries."""

load(":actions.bzl", "link", "run_helper")
load(":flags.bzl", "DEBUG_INFO", "REGISTRAR")
load(":fuzzers.bzl", "corpus_test", "fuzzer")
load(":runtime.bzl", "RuntimeInfo")
load(":settings.bzl", "ListInfo")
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

_LIBRARY_ATTRS = UNIT_ATTRS | {
    "_races": attr.label(default = "//bazel/private:races", allow_single_file = True),
    "_sanitize": attr.label(default = "//bazel:sanitize"),
}

def _library(ctx, name, descriptions, sources = []):
    stem = "{}/{}".format(ctx.label.name, name)
    sanitizers = sorted(depset(ctx.attr.sanitize + ctx.attr._sanitize[ListInfo].values).to_list())
    units = [
        compile_unit(ctx, "_{}/{}".format(stem, unit), description, sources, sanitizers, DEBUG_INFO)
        for unit, description in descriptions.items()
    ]
    objects = [unit.object for unit in units] + ctx.attr._runtime[RuntimeInfo].objects
    prepared, split = [unit.prepared for unit in units], [unit.split for unit in units]
    flags = ["-Wl,--wrap=" + REGISTRAR] + sanitizer_flags(sanitizers)
    flags += ["--unit=" + folder.path for folder in prepared]
    beside = []
    if "thread" in sanitizers:
        objects.append(ctx.file._races)
        beside.append(ctx.actions.declare_file(stem + ".so.races"))
        ctx.actions.symlink(output = beside[0], target_file = ctx.file._races)
    library, manifest = link(ctx, stem, objects, flags, prepared + sources)

    # Always built: a debugger would prefer a stale package to the fresh .dwo files.
    package = ctx.actions.declare_file(stem + ".so.dwp")
    run_helper(ctx, "package", [package.path] + [file.path for file in split], split, [package])
    return struct(manifest = manifest, package = package, files = [library, manifest, package] + beside)

def _debug_kernels(ctx):
    ops = ctx.attr.ops + (ctx.attr.ops_from[ListInfo].values if ctx.attr.ops_from else [])
    libraries = [
        _library(ctx, op, {op: described(ctx, op, op = op, dtypes = ctx.attr.dtypes)})
        for op in depset(ops).to_list()
    ]
    if ctx.files.srcs or ctx.attr.deps:
        descriptions = described_sources(ctx) or fail("srcs and deps have no C++ file to compile")
        libraries.append(_library(ctx, ctx.label.name, descriptions, source_files(ctx)))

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
    attrs = _LIBRARY_ATTRS | SOURCE_ATTRS | {
        "ops": attr.string_list(),
        "ops_from": attr.label(providers = [ListInfo]),
        "_hooks": attr.label(default = "//bazel/private:_hooks"),
    },
)

def debug_kernels(name, fuzz = [], fuzz_corpus = [], fuzz_allow_effects = False, **kwargs):
    """Builds the folder `name`, which `tfndbg run --debug` and `dbg.swap()` take.

    Args:
      name: the target. `name`.dwp is its packaged debug info alone.
      fuzz: ops of `srcs`, or stock ones, that get `name`.OP_fuzzer and `name`.OP_corpus_test, as
        all of `ops` do.
      fuzz_corpus: the files that those tests replay.
      fuzz_allow_effects: as `tfndbg fuzz --allow-effects`.
      **kwargs: the attributes in docs/bazel.md.
    """
    _debug_kernels_rule(name = name, **kwargs)
    native.filegroup(name = name + ".dwp", srcs = [name], output_group = "dwp")

    # A macro cannot read a select(), so ops given that way get no fuzzer targets.
    stock = kwargs["ops"] if type(kwargs.get("ops")) == "list" else []
    for op in depset(stock + fuzz).to_list():
        shared = ["dtypes", "visibility", "testonly"] + ([] if op in stock else SOURCE_ATTRS.keys())
        prefix = "{}.{}".format(name, op)
        fuzzer(
            name = prefix + "_fuzzer",
            op = op,
            allow_effects = fuzz_allow_effects,
            # Slow to build, so //... leaves them out.
            tags = ["manual"],
            **{key: kwargs[key] for key in shared if key in kwargs}
        )
        corpus_test(
            name = prefix + "_corpus_test",
            fuzzer = prefix + "_fuzzer",
            corpus = fuzz_corpus,
            tags = ["local"] + ([] if fuzz_corpus else ["manual"]),
        )

def _described_library(ctx):
    return [DefaultInfo(files = depset(_library(ctx, ctx.attr.library, described_in_files(ctx)).files))]

described_library = rule(
    implementation = _described_library,
    attrs = _LIBRARY_ATTRS | {
        "library": attr.string(),
        "units": attr.label_list(allow_files = [".json"]),
    },
)
