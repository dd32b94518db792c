"""A C++ test of code that needs no TensorFlow, made of the product's own actions."""

# buildifier: disable=bzl-visibility
load("//bazel/private:actions.bzl", "ACTION_ATTRS", "compile_scan", "compile_together", "run_clang")

# buildifier: disable=bzl-visibility
load("//bazel/private:flags.bzl", "SCAN_TARGETS", "WARNINGS", "WHEEL_ABI")

_FLAGS = WHEEL_ABI + WARNINGS + ["-O1", "-gline-tables-only"]

# TSAN cannot start where addresses have more than 28 random bits, as on Ubuntu 24.04. Docker
# forbids turning that off, so the test also runs without.
_SCRIPT = """\
#!/bin/sh
export TSAN_OPTIONS=halt_on_error=1
for library in {libraries}; do
  export LD_LIBRARY_PATH="$(dirname "$(readlink -f "$library")")"
done
if setarch -R true 2>/dev/null; then exec setarch -R {program}; fi
exec {program}
"""

def _program_test(ctx):
    flags = ["-fsanitize=thread"] if ctx.attr.tsan else []
    objects = [compile_together(ctx, "test", ctx.files.srcs, _FLAGS + flags, ctx.files._test_headers)]
    if ctx.attr.scan:
        objects += [compile_scan(ctx, target) for target in SCAN_TARGETS]
    libraries = [file for file in ctx.files._environment if ctx.attr.abseil and file.extension == "so"]
    if libraries:
        # The wheel must keep to the shared libstdc++, and not bind to the program's static one.
        flags = flags + ["-Wl,--allow-shlib-undefined,--exclude-libs=libstdc++.a"]

    program = ctx.actions.declare_file("_{}/test".format(ctx.label.name))
    linked = objects + libraries
    run_clang(ctx, flags + ["-fuse-ld=lld", "-pthread"] + [file.path for file in linked], linked, program)

    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    text = _SCRIPT.format(program = program.short_path, libraries = " ".join([file.short_path for file in libraries]))
    ctx.actions.write(script, text, is_executable = True)
    return [DefaultInfo(executable = script, runfiles = ctx.runfiles([program] + libraries))]

program_test = rule(
    implementation = _program_test,
    attrs = ACTION_ATTRS | {
        "abseil": attr.bool(doc = "Links the wheel, which has the only copy of Abseil."),
        "scan": attr.bool(doc = "Links the scan for each instruction set, compiled as it ships."),
        "srcs": attr.label_list(allow_files = [".cc"]),
        "tsan": attr.bool(),
        "_test_headers": attr.label(default = "//tests/native:headers"),
    },
    test = True,
)

def native_test(name, srcs, tsan = False, **attributes):
    # NAME_test, from NAME_test.cc and `srcs`. Manual, so that `bazel build //...` skips it.
    attributes |= {"size": "small", "srcs": [name + "_test.cc"] + srcs, "tags": ["manual"]}
    program_test(name = name + "_test", **attributes)
    if tsan:
        program_test(name = name + "_tsan_test", tsan = True, **attributes)

def all_tests(name):
    """A suite of the tests above it. Left to itself, a suite would skip the manual ones."""
    tests = [target for target, rule in native.existing_rules().items() if rule["kind"] == "program_test"]
    native.test_suite(name = name, tests = tests, tags = ["manual"])
