"""What MODULE.bazel uses in place of repositories.bzl."""

load("//bazel/private:environment.bzl", "tfndbg_environment")

tfndbg = module_extension(
    doc = "Declares @tfndbg_environment, which stands for the installed wheel and the compiler.",
    implementation = lambda _: tfndbg_environment(),
)
