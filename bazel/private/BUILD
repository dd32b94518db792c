load(":fuzzers.bzl", "harness")
load(":hooks.bzl", "hooks_module")
load(":runtime.bzl", "kernel_runtime", "races_library")

package(default_visibility = ["//visibility:public"])

hooks_module(
    name = "_hooks",
    srcs = ["//native:watch"],
    bindings = ["//native:bindings"],
)

harness(
    name = "harness",
    srcs = ["//native:harness"],
    hdrs = ["//native:harness_headers"],
)

kernel_runtime(
    name = "runtime",
    srcs = ["//native:runtime"],
    prelude = "//native:swap/prelude.h",
)

races_library(
    name = "races",
    srcs = ["//native:races"],
)
