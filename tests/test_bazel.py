"""The rules, through Bazel itself and through Bazelisk."""

import json
import os
import re
import shutil
import sys
import time

import pytest
from commands import BIN, DATA, ROOT, line_of, report, run, script, tfndbg

from tfnative_dbg.builder.launcher import bazel_command
from tfnative_dbg.environment.toolchain import NODE, Tool

BAZEL = BIN / "bazel"


def _workspace_in(parent):
    folder = parent / "workspace"
    folder.mkdir()
    (folder / ".bazelrc").write_text(
        "common --noenable_bzlmod --experimental_repository_disable_download\n"
    )
    yield folder
    run(BAZEL, "clean", "--expunge", cwd=folder)


@pytest.fixture
def workspace(tmp_path):
    yield from _workspace_in(tmp_path)


@pytest.fixture(scope="module")
def checkout():
    """Its tests share a server, and so must stay in one file."""
    yield ROOT
    run(BAZEL, "shutdown", cwd=ROOT)


@pytest.fixture(scope="module")
def demo(checkout):
    return run(checkout / "scripts/demo").stdout


def test_native_unit_tests_pass(checkout):
    command = ["test", "--test_output=errors", "--nocache_test_results", "//tests/native"]
    passed = set(re.findall(r":(\w+) +PASSED", run(BAZEL, *command, cwd=checkout).stdout))
    files = {file.stem for file in checkout.glob("tests/native/*_test.cc")}
    assert passed >= files | {"journal_tsan_test", "ring_tsan_test"}


def test_demo_trains_on_rebuilt_kernels(demo):
    first, last = map(float, re.search(r"loss: (\S+) -> (\S+)", demo).groups())
    assert last < first / 2
    assert re.search(r"dense output +Relu +40 +float32\[64,32\] +\[0+\++\]", demo)
    for op in ("Log", "Relu", "ReluGrad"):
        assert re.search(rf"^  {op} +40 calls$", demo, re.MULTILINE)
    shutil.rmtree(ROOT / re.search(r"recording in (\S+)", demo)[1])


def test_bazelisk_builds_other_ops_with_split_debug_info(demo, tmp_path):
    npm = NODE.require().with_name("npm")
    path = f"{npm.parent}:{os.environ['PATH']}"
    run(npm, "install", "--prefix", tmp_path, "@bazel/bazelisk@1.28.1", PATH=path)
    bazelisk = tmp_path / "node_modules/.bin/bazelisk"
    # Given a path in place of a version, Bazelisk downloads nothing.
    variables = {"PATH": path, "USE_BAZEL_VERSION": BAZEL, "BAZELISK_HOME": tmp_path}
    version = run(bazelisk, "--version", cwd=ROOT, **variables).stdout
    assert (ROOT / ".bazelversion").read_text().strip() in version

    targets = ["//:dbg_kernels", "//:dbg_kernels.dwp"]
    run(bazelisk, "build", *targets, "--//:ops=Rank,Size", cwd=ROOT, **variables)

    built = ROOT / "bazel-bin/dbg_kernels"
    assert json.loads((built / "kernels.json").read_text()) == ["Rank.so", "Size.so"]
    assert (built / "Rank.so.dwp").exists()
    assert [file.name for file in ROOT.glob("bazel-bin/_dbg_kernels/Rank/*.dwo")] == ["Rank.dwo"]
    failed = run(BAZEL, "build", "//:dbg_kernels", "--//:ops=Lgo", cwd=ROOT, status=1)
    assert "has no op named 'Lgo'" in failed.stderr


@pytest.fixture(scope="module")
def dependent(tmp_path_factory):
    """A workspace that uses ours. Its tests share the precompiled header."""
    for folder in _workspace_in(tmp_path_factory.mktemp("dependent")):
        (folder / "WORKSPACE").write_text(
            f'local_repository(name = "tfnative_dbg", path = "{ROOT}")\n'
            'load("@tfnative_dbg//bazel:repositories.bzl", "tfndbg_environment")\n'
            "tfndbg_environment()\n"
        )
        yield folder


def _with_cc_rules(workspace):
    """Adds stand-ins for what Bazel's own C++ rules would download. Returns their compiler."""
    rules = workspace.with_name("rules")
    for package, kinds in (
        ("cc", "cc_binary cc_library cc_toolchain cc_toolchain_suite"),
        ("python", "py_binary py_library py_test"),
    ):
        (rules / package).mkdir(parents=True)
        script(rules / package, "".join(f"{k} = native.{k}\n" for k in kinds.split()), "defs.bzl")
    script(rules, "def bzl_library(**_):\n    pass\n", "bzl_library.bzl")
    for name in ("WORKSPACE", "BUILD", "cc/BUILD", "python/BUILD"):
        (rules / name).touch()
    names = ("rules_cc", "rules_python", "bazel_skylib")
    repositories = (f'local_repository(name = "{name}", path = "{rules}")\n' for name in names)
    with (workspace / "WORKSPACE").open("a") as file:
        file.writelines(repositories)
    # Bazel only needs a compiler to describe.
    return shutil.which("gcc") or pytest.skip("Bazel's C++ rules need a system compiler")


def test_another_workspace_uses_the_macro(dependent):
    workspace = dependent
    (workspace / "tensorflow").mkdir()
    script(workspace / "tensorflow", "# Not the wheel.", "__init__.py")
    source = shutil.copy(DATA / "planted.cc", workspace)
    line = line_of(source, "// overflow")
    (workspace / "BUILD").write_text(
        'load("@tfnative_dbg//bazel:defs.bzl", "debug_kernels")\n'
        'debug_kernels(name = "mine", srcs = ["planted.cc"],\n'
        f'              printf = ["planted.cc:{line}=é{{size}}"])\n'
    )
    # Without the shim, nothing says which Python has the package.
    command, variables = bazel_command()
    alone = {"JAVA_HOME": variables["JAVA_HOME"], "PATH": "/usr/bin:/bin"}
    failed = run(*command, "build", "//:mine", cwd=workspace, status=1, **alone)
    assert "next: run scripts/setup, or set TFNDBG_PYTHON" in failed.stderr

    run(BAZEL, "build", "//:mine", "--@tfnative_dbg//bazel:sanitize=address", cwd=workspace)
    arguments = ["--debug", "bazel-bin/mine", "--out", "out", DATA / "plant.py", source, "overflow"]
    ran = tfndbg("run", *arguments, cwd=workspace, status=1)

    assert re.search(rf"\[planted.cc:{line} suspect step 1 thread \d+\] é4096", ran.stderr)
    assert report(workspace / "out")["outcome"] == "sanitizer"
    commands = json.loads((workspace / "bazel-bin/mine/compile_commands.json").read_text())
    assert [command["file"] for command in commands] == [source]


def test_the_macro_takes_libraries_and_a_file_of_tensorflows(dependent, tmp_path):
    workspace = dependent
    compiler = _with_cc_rules(workspace)
    for name in ("tensorflow/core/util", "lib/include", "copy/tensorflow/core/framework"):
        (workspace / name).mkdir(parents=True)
    shutil.copy(DATA / "tree/tensorflow/tf_version.bzl", workspace / "tensorflow")
    files = {
        "tensorflow/core/util/port.cc": """
            #include "expected.h"
            #include "sum.h"
            namespace tensorflow { bool IsGoogleCudaEnabled() { return Sum() == kExpected; } }""",
        "expected.h": "constexpr int kExpected = SHARED + 2 + 4;",
        "lib/include/sum.h": "int Sum();",
        "lib/sum.cc": '#include "sum.h"\nint Four(); int Sum() { return SHARED + LOCAL + Four(); }',
        "lib/four.cc": "int Four() { return 4; }",
        "copy/tensorflow/core/framework/op_kernel.h": "#error not the wheel's",
        "BUILD": """
            load("@tfnative_dbg//bazel:defs.bzl", "debug_kernels")
            cc_library(name = "tf", hdrs = glob(["copy/**"]), includes = ["copy"])
            cc_library(name = "four", srcs = ["lib/four.cc"], defines = ["SHARED=1"])
            cc_library(name = "sum", srcs = ["lib/sum.cc"], hdrs = ["lib/include/sum.h"],
                       includes = ["lib/include"], local_defines = ["LOCAL=2"], deps = [":four"])
            debug_kernels(name = "mine", srcs = ["tensorflow/core/util/port.cc", "expected.h"],
                          deps = [":sum", ":tf"])
        """,
    }
    for name, text in files.items():
        script(workspace, text, name)
    run(BAZEL, "build", "//:mine", cwd=workspace, CC=compiler)

    asks = script(tmp_path, "import tensorflow as tf; print(tf.test.is_built_with_cuda())")
    ran = tfndbg("run", "--debug", "bazel-bin/mine", "--watch=off", asks, cwd=workspace)
    assert ran.stdout == "True\n"
    assert "copy" not in (workspace / "bazel-bin/mine/compile_commands.json").read_text()


def test_bazel_9_finds_the_rules_through_the_module(tmp_path):
    bazel = Tool("bazel9", "TFNDBG_TEST_BAZEL9", "bin/bazel-real", ("bazel ==9.0.0",))
    prefix = bazel.require().parent.parent
    install = next(prefix.glob("share/bazel/install/*/embedded_tools")).parent
    # Bazel treats its installed files as corrupt unless their mtimes are years in the future.
    for file in install.rglob("*"):
        os.utime(file, (time.time() + 10 * 365 * 24 * 3600,) * 2)

    # Empty stand-ins for Bazel's own dependencies, so that no registry is asked.
    own = (install / "embedded_tools/MODULE.bazel").read_text()
    flags = [f"--registry={tmp_path.as_uri()}", "--host_platform=//:host", "--platforms=//:host"]
    for name in re.findall(r'bazel_dep\(name = "([^"]+)"(?!.*None)', own):
        (tmp_path / name).mkdir()
        script(tmp_path / name, f'module(name = "{name}")', "MODULE.bazel")
        flags.append(f"--override_module={name}={tmp_path / name}")

    (workspace := tmp_path / "workspace").mkdir()
    (workspace / "MODULE.bazel").write_text(
        'bazel_dep(name = "tfnative_dbg")\n'
        f'local_path_override(module_name = "tfnative_dbg", path = "{ROOT}")\n'
    )
    (workspace / "BUILD").write_text(
        'load("@tfnative_dbg//bazel:defs.bzl", "debug_kernels")\n'
        'platform(name = "host")\n'
        'debug_kernels(name = "mine", ops = ["Log"])\n'
    )
    startup = ["--batch", f"--install_base={install}", f"--output_user_root={tmp_path / 'out'}"]
    variables = {"JAVA_HOME": prefix / "lib/jvm", "TFNDBG_PYTHON": sys.executable}
    command = [bazel.require(), *startup, "aquery", *flags, "//:mine"]
    actions = run(*command, cwd=workspace, **variables).stdout
    assert "mine/Log.so" in actions and "+tfndbg+tfndbg_environment/clang" in actions


def test_the_macro_makes_a_fuzzer_and_a_test_of_its_corpus(dependent):
    workspace = dependent
    shutil.copy(ROOT / "examples/custom_op/moving_sum.cc", workspace)
    (workspace / "BUILD").write_text(
        'load("@tfnative_dbg//bazel:defs.bzl", "debug_kernels")\n'
        'debug_kernels(name = "mine", srcs = ["moving_sum.cc"], fuzz = ["MovingSum"],\n'
        '              fuzz_corpus = glob(["my corpus/*"]))\n'
    )
    (corpus := workspace / "my corpus").mkdir()
    fuzz = [
        "//:mine.MovingSum_fuzzer",
        "--",
        "-seed=1",
        "-runs=1000",
        f"-artifact_prefix={corpus}/",
    ]
    assert "moving_sum.cc:31" in run(BAZEL, "run", *fuzz, cwd=workspace, status=1).stderr

    test = ["test", "--test_output=errors", "//:mine.MovingSum_corpus_test"]
    assert "heap-buffer-overflow" in run(BAZEL, *test, cwd=workspace, status=3).stdout
    source = workspace / "moving_sum.cc"
    source.write_text(
        source.read_text().replace("i < start + window_ && i <=", "i - start < window_ && i <")
    )
    assert "PASSED" in run(BAZEL, *test, cwd=workspace).stdout


def test_configs_choose_sanitizers(demo):
    query = 'mnemonic("Prepare", //:dbg_kernels)'
    shown = run(BAZEL, "aquery", "--config=asan", "--config=ubsan", query, cwd=ROOT).stdout
    assert "-fsanitize=address" in shown and "-fsanitize=undefined" in shown
    assert "-fsanitize=thread" in run(BAZEL, "aquery", "--config=tsan", query, cwd=ROOT).stdout
    both = run(BAZEL, "aquery", "--config=asan", "--config=tsan", query, cwd=ROOT, status=1)
    assert "cannot be used together" in both.stderr


def test_bazelrc_gives_debug_info_to_the_named_files_only(workspace):
    compiler = _with_cc_rules(workspace)
    (workspace / "BUILD").write_text('cc_library(name = "all_of", srcs = glob(["**/*.cc"]))')
    chosen = ["cwise_op_log.cc", "core/executor.cc", "core/a,b@c.cc", "util/x_impl.cc"]
    others = ["not_cwise_op_log.cc", "cwise_op_log1p.cc", "executor.cc", "util/x.cc"]
    for name in chosen + others:
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).touch()
    flags = tfndbg("bazelrc", "Log", *chosen[1:3], "util/*_impl.cc", "--sanitize", "address").stdout
    with (workspace / ".bazelrc").open("a") as bazelrc:
        bazelrc.write(flags)

    query = ["aquery", "--output=jsonproto", 'mnemonic("CppCompile", //:all_of)']
    actions = json.loads(run(BAZEL, *query, cwd=workspace, CC=compiler).stdout)["actions"]

    debug = {"-g", "-O0", "-gsplit-dwarf", "-fsanitize=address"}
    given = {
        a["arguments"][a["arguments"].index("-c") + 1]: debug & {*a["arguments"]} for a in actions
    }
    assert given == dict.fromkeys(chosen, debug) | {name: set() for name in others}
    assert "build --strip=never" in flags
