"""The public rules. See docs/bazel.md."""

load("//bazel/private:kernels.bzl", _debug_kernels = "debug_kernels")
load("//bazel/private:settings.bzl", _list_flag = "list_flag")

debug_kernels = _debug_kernels
ops_flag = _list_flag
