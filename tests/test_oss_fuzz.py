"""build.sh under OSS-Fuzz's contract, then the checks of its check_build. No container is run."""

import json
import os
import re
import shutil
import sys
import zipfile

import pytest
import tensorflow as tf
from commands import BIN, ROOT, run, stop_cached_bazel
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.node_def_pb2 import NodeDef

CXX = "clang++-22"
_FLAGS = "-O1 -fno-omit-frame-pointer -gline-tables-only -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION"
_SANITIZERS = {
    "address": "-fsanitize=address -fsanitize-address-use-after-scope",
    "undefined": "-fsanitize=array-bounds,bool,builtin,enum,function,integer-divide-by-zero,null,"
    "object-size,return,shift,signed-integer-overflow,unsigned-integer-overflow,unreachable,vptr "
    "-fno-sanitize-recover=all -fsanitize-recover=unsigned-integer-overflow",
}
_COVERAGE = "-fprofile-instr-generate -fcoverage-mapping -pthread -Wno-unused-command-line-argument"
_RUNNER = {
    "ASAN_OPTIONS": "alloc_dealloc_mismatch=0:allocator_may_return_null=1:detect_leaks=1:"
    "detect_container_overflow=1:detect_stack_use_after_return=1:handle_abort=1:strict_memcmp=1",
    "UBSAN_OPTIONS": "print_stacktrace=1:silence_unsigned_overflow=1",
}
# Set it to check the whole list, under both sanitizers.
_WHOLE = bool(os.environ.get("TFNDBG_TEST_ALL_FUZZERS"))


def _build(folder, listing, sanitizer="address", status=0, copy="oss-fuzz"):
    """`listing` is the targets.txt in `copy`, a copy of our folder."""
    project = folder / "src/tfnative_dbg"
    for source, name in (("examples", "examples"), ("oss-fuzz", "oss-fuzz"), ("oss-fuzz", copy)):
        shutil.copytree(ROOT / source, project / name, dirs_exist_ok=True)
    (project / copy / "targets.txt").write_bytes(listing.encode())
    (folder / "out").mkdir()
    if sanitizer == "coverage":
        flags = f"{_FLAGS} {_COVERAGE}"
    else:
        flags = f"{_FLAGS} {_SANITIZERS[sanitizer]} -fsanitize=fuzzer-no-link"
    variables = {"SRC": folder / "src", "OUT": folder / "out", "WORK": folder, "CXX": CXX}
    variables |= {"CFLAGS": flags, "CXXFLAGS": f"{flags} -stdlib=libc++", "SANITIZER": sanitizer}
    variables |= {"LIB_FUZZING_ENGINE": "-fsanitize=fuzzer", "PATH": f"{BIN}:{os.environ['PATH']}"}
    # The Dockerfile's last two lines put build.sh where OSS-Fuzz runs it.
    last_lines = (project / copy / "Dockerfile").read_text().splitlines()[-2:]
    commands = "\n".join(line.partition(" ")[2] for line in last_lines)
    run("sh", "-c", commands, cwd=project, **variables)
    return run("bash", "-eu", folder / "src/build.sh", cwd=project, status=status, **variables)


@pytest.fixture(autouse=True, scope="module")
def compiler():
    if not shutil.which(CXX):
        pytest.skip(f"needs {CXX}, which .ci/run installs from Debian")
    yield
    stop_cached_bazel(sys.executable, TFNDBG_CLANG=CXX)


@pytest.mark.parametrize("sanitizer", [*_SANITIZERS] if _WHOLE else ["address"])
def test_the_build_passes_check_build(sanitizer, tmp_path):
    lines = (ROOT / "oss-fuzz/targets.txt").read_text().splitlines()
    lines = [line for line in lines if _WHOLE or line.startswith(("#", "Reshape", "TakeRows"))]
    (corpus := tmp_path / "src/tfnative_dbg/oss-fuzz/corpus/Reshape").mkdir(parents=True)
    (corpus / "entry").write_text("not a call")
    _build(tmp_path, "\ufeff" + "\r\n".join(lines), sanitizer)
    out = (tmp_path / "out").rename(tmp_path / "moved")

    targets = [file for file in out.iterdir() if file.is_file() and os.access(file, os.X_OK)]
    listed = {f"{line.split()[0]}_fuzzer" for line in lines if line[0] != "#"}
    assert {target.name for target in targets} == listed
    assert zipfile.ZipFile(out / "Reshape_fuzzer_seed_corpus.zip").namelist() == ["entry"]
    for target in targets:
        assert b"LLVMFuzzerTestOneInput" in target.read_bytes()
        assert f"{out}/lib/libtensorflow_cc.so.2" in run("ldd", target).stdout
        limits = ["-rss_limit_mb=2560", "-timeout=25", "-seed=1337"]
        said = run(target, *limits, "-runs=4", cwd=tmp_path, **_RUNNER).stderr
        assert "Done 4 runs" in said
        assert int(re.search(r"Loaded 1 modules +\((\d+) inline", said)[1]) >= 100
        code = run("llvm-objdump-22", "--disassemble", "-C", "--no-show-raw-insn", target).stdout
        calls = re.findall(r"call\w*\s+\w+ <__(asan|ubsan)", code)
        if sanitizer == "address":
            assert calls.count("asan") >= 1000 and calls.count("ubsan") <= 200
        else:
            assert calls.count("asan") == 0 and calls.count("ubsan") >= 168
    longer = run(out / "TakeRows_fuzzer", *limits, "-runs=20000", cwd=tmp_path, **_RUNNER).stderr
    assert int(re.findall(r"cov: (\d+)", longer)[-1]) > 50
    shutil.rmtree(out)


def test_a_coverage_build_shows_the_lines_of_a_stock_kernel(tmp_path):
    _build(tmp_path, "Reshape\n", "coverage")
    out, corpus, profile = tmp_path / "out", tmp_path / "corpus", tmp_path / "merged.profdata"
    # All that OSS-Fuzz itself keeps of our sources.
    run("cp", "-rL", "--parents", tmp_path / "src", out)
    corpus.mkdir()
    types = {"T": AttrValue(type="DT_FLOAT"), "Tshape": AttrValue(type="DT_INT32")}
    call = AttrValue.ListValue(
        s=[NodeDef(op="Reshape", attr=types).SerializeToString()],
        tensor=[tf.make_tensor_proto([1.0, 2.0]), tf.make_tensor_proto([2, -1])],
    )
    (corpus / "entry").write_bytes(call.SerializeToString())
    (tmp_path / "empty").mkdir()
    raw = tmp_path / "%1m.profraw"
    run(out / "Reshape_fuzzer", "-merge=1", tmp_path / "empty", corpus, LLVM_PROFILE_FILE=raw)
    run("llvm-profdata-22", "merge", "-sparse", *tmp_path.glob("*.profraw"), "-o", profile)
    objects = [out / "Reshape_fuzzer", *(f"-object={each}" for each in (out / "lib").iterdir())]
    options = [f"-instr-profile={profile}", f"-path-equivalence=/,{out}"]

    # llvm-cov falls back on a source's own path, which the runner's container does not have.
    summary = json.loads(run("llvm-cov-22", "export", "-summary-only", *objects, *options).stdout)
    files = [file["filename"] for file in summary["data"][0]["files"]]
    assert [file for file in files if not os.path.isfile(f"{out}{file}")] == []
    shown = run("llvm-cov-22", "show", *objects, *options)
    assert "error" not in shown.stderr
    kernel = shown.stdout.partition("/kernels/reshape_op.h:\n")[2]
    assert re.search(r"\| +[1-9]\S*\| +const Tensor& sizes = context->input\(1\);", kernel)
    shutil.rmtree(out)


def test_a_copy_for_clusterfuzzlite_reads_its_own_list(tmp_path):
    said = _build(tmp_path, "# nothing\n", status=1, copy=".clusterfuzzlite").stderr
    assert ".clusterfuzzlite/targets.txt lists no op" in said


@pytest.mark.parametrize(
    ("listing", "problem"),
    [
        ("Log\n\nWriteFile\n", "targets.txt:3: WriteFile is not fuzzed"),
        ("Log\nlog\n", "targets.txt:2: log is listed twice"),
        ("Log --debug 'open\n", "targets.txt:1: No closing quotation"),
        ("Log --fast\n", "targets.txt:1: cannot use Log --fast"),
    ],
)
def test_a_bad_list(listing, problem, tmp_path):
    assert problem in _build(tmp_path, listing, status=1).stderr


def test_the_container_command_says_when_there_is_no_docker(tmp_path):
    refused = run(ROOT / "oss-fuzz/run", status=2, PATH=tmp_path)
    assert "no Docker engine answers" in refused.stderr
