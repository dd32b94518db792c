load("//bazel/private:hooks.bzl", "hooks_module")
load("//bazel/private:runtime.bzl", "kernel_runtime")

package(default_visibility = ["//visibility:public"])

exports_files([
    "health/scan.cc",
    "swap/exports.lds",
])

filegroup(
    name = "headers",
    srcs = glob(["**/*.h"]),
)

hooks_module(
    name = "_hooks",
    srcs = glob([
        "hook/*.cc",
        "recorder/*.cc",
    ]) + ["health/dispatch.cc"],
    bindings = "python/module.cc",
)

kernel_runtime(
    name = "runtime",
    srcs = glob([
        "probe/*.cc",
        "swap/*.cc",
    ]),
    prelude = "swap/prelude.h",
)
