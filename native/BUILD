package(default_visibility = ["//visibility:public"])

exports_files([
    "fuzz/exports.lds",
    "fuzz/libraries.txt",
    "guard/heap.cc",
    "guard/pattern.cc",
    "health/dispatch.cc",
    "health/scan.cc",
    "hook/nonfinite/bad_buffers.cc",
    "hook/watch/float_flags.cc",
    "hook/watch/op_table.cc",
    "hook/watch/recent_health.cc",
    "hook/watch/snapshots.cc",
    "swap/exports.lds",
    "swap/prelude.h",
])

filegroup(
    name = "headers",
    srcs = glob(
        ["**/*.h"],
        exclude = [
            "fuzz/*",
            "swap/races/*",
        ],
    ),
)

filegroup(
    name = "harness",
    srcs = glob([
        "fuzz/*.cc",
        "guard/*.cc",
    ]),
)

filegroup(
    name = "harness_headers",
    srcs = glob(["fuzz/*.h"]),
)

filegroup(
    name = "recorder",
    srcs = glob(["recorder/*.cc"]),
)

# For the hooks module.
filegroup(
    name = "watch",
    srcs = glob([
        "guard/*.cc",
        "hook/**/*.cc",
        "recorder/*.cc",
    ]) + ["health/dispatch.cc"],
)

filegroup(
    name = "bindings",
    srcs = glob(["python/*.cc"]),
)

# For every rebuilt library.
filegroup(
    name = "runtime",
    srcs = glob([
        "probe/*.cc",
        "swap/*.cc",
    ]),
)

# Shared by the libraries that are built with TSAN.
filegroup(
    name = "races",
    srcs = glob(["swap/races/*"]),
)
