load("//bazel/private:settings.bzl", "list_flag")

# Adds to the `sanitize` of every debug_kernels target.
list_flag(
    name = "sanitize",
    build_setting_default = [],
    visibility = ["//visibility:public"],
)
