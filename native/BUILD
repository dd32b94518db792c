package(default_visibility = ["//visibility:public"])

exports_files([
    "fuzz/exports.lds",
    "fuzz/libraries.txt",
    "health/scan.cc",
    "swap/exports.lds",
    "swap/prelude.h",
])

filegroup(
    name = "headers",
    srcs = glob(
        ["**/*.h"],
        exclude = ["fuzz/*"],
    ),
)

filegroup(
    name = "harness",
    srcs = glob(["fuzz/*.cc"]),
)

filegroup(
    name = "harness_headers",
    srcs = glob(["fuzz/*.h"]),
)

# For the hooks module.
filegroup(
    name = "watch",
    srcs = glob([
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
