load(":native_test.bzl", "all_tests", "native_test")

filegroup(
    name = "headers",
    srcs = glob(["*.h"]),
)

native_test(
    name = "bad_buffers",
    srcs = ["//native:hook/nonfinite/bad_buffers.cc"],
    abseil = True,
    tsan = True,
)

native_test(
    name = "float_flags",
    srcs = ["//native:hook/watch/float_flags.cc"],
)

native_test(
    name = "heap",
    srcs = [
        "//native:guard/heap.cc",
        "//native:guard/pattern.cc",
    ],
    tsan = True,
)

native_test(
    name = "journal",
    srcs = ["//native:recorder"],
    tsan = True,
)

native_test(
    name = "mapped_file",
    srcs = ["//native:recorder"],
)

native_test(
    name = "op_table",
    srcs = ["//native:hook/watch/op_table.cc"],
)

native_test(
    name = "pattern",
    srcs = ["//native:guard/pattern.cc"],
)

native_test(
    name = "recent_health",
    srcs = ["//native:hook/watch/recent_health.cc"],
    tsan = True,
)

native_test(
    name = "ring",
    srcs = ["//native:recorder"],
    tsan = True,
)

native_test(
    name = "scan",
    srcs = ["//native:health/dispatch.cc"],
    scan = True,
)

native_test(
    name = "snapshots",
    srcs = ["//native:hook/watch/snapshots.cc"],
    tsan = True,
)

# bazel test //tests/native
all_tests(name = "native")
