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

# Also defines :dbg_kernels.dwp, :dbg_kernels.Log_fuzzer and :dbg_kernels.Log_corpus_test.
debug_kernels(
    name = "dbg_kernels",
    fuzz = ["Log"],
    ops_from = ":ops",
)
