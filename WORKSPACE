workspace(name = "tfnative_dbg")

load("//bazel:repositories.bzl", "tfndbg_environment")

tfndbg_environment()
