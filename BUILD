load("//bazel:defs.bzl", "debug_kernels", "ops_flag")

# What a small dense network runs. Choose others with --//:ops=Log,Relu.
ops_flag(
    name = "ops",
    build_setting_default = [
        "Log",
        "Relu",
        "ReluGrad",
        "Sqrt",
    ],
)

# Also defines :dbg_kernels.dwp.
debug_kernels(
    name = "dbg_kernels",
    ops_from = ":ops",
)
