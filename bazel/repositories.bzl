"""What a WORKSPACE calls before it uses defs.bzl."""

load("//bazel/private:environment.bzl", _tfndbg_environment = "tfndbg_environment")

tfndbg_environment = _tfndbg_environment
