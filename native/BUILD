package(default_visibility = ["//visibility:public"])

exports_files([
    "health/scan.cc",
    "swap/exports.lds",
    "swap/prelude.h",
])

filegroup(
    name = "headers",
    srcs = glob(["**/*.h"]),
)

# For the hooks module.
filegroup(
    name = "watch",
    srcs = glob([
        "hook/*.cc",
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
