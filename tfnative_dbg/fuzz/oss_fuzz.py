"""Fills $OUT as OSS-Fuzz's build contract asks: python -m tfnative_dbg.fuzz.oss_fuzz LIST"""

import argparse
import dataclasses
import json
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tfnative_dbg.builder.builds import build_fuzzers
from tfnative_dbg.builder.unit import Fuzzing, Target, plain_name
from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.errors import Error
from tfnative_dbg.fuzz import plan
from tfnative_dbg.fuzz.coverage import llvm
from tfnative_dbg.kernels.arguments import add_kernels, choice

# The runner's own options would win over the harness's defaults.
_OPTIONS = "[libfuzzer]\nmax_len = 65536\n\n[asan]\ndetect_container_overflow = 0\n"
# For a coverage build. LINE_COVERAGE in bazel/private/flags.bzl explains these.
_STOCK_LINES = (
    *("-mllvm", "-limited-coverage-experimental=true", "-fprofile-list=native/fuzz/libraries.txt"),
    "--no-system-header-prefix=tensorflow/core/kernels/",
    "--no-system-header-prefix=tensorflow/core/framework/numeric_op.h",
)


def _is_coverage_build() -> bool:
    return os.environ.get("SANITIZER") == "coverage"


def _variable(name: str) -> str:
    if name not in os.environ:
        raise Error(f"${name} is not set", "run this under OSS-Fuzz's `compile`, or oss-fuzz/run")
    return os.environ[name]


def _target(words: list[str]) -> Target:
    parser = argparse.ArgumentParser(allow_abbrev=False, add_help=False, exit_on_error=False)
    parser.add_argument("op", nargs="?")
    parser.add_argument("--allow-effects", action="store_true")
    add_kernels(parser)
    arguments, unknown = parser.parse_known_args(words)
    if unknown or not arguments.op or arguments.sanitize:
        raise Error(f"cannot use {shlex.join(words)}", "write an op, then flags such as --debug")
    # The wheel is built with libstdc++, and its objects lack the metadata that these checks need.
    flags = [flag for flag in shlex.split(_variable("CXXFLAGS")) if flag != "-stdlib=libc++"]
    flags.append("-fno-sanitize=function,vptr")
    arguments.copt += [*flags, *_STOCK_LINES] if _is_coverage_build() else flags
    arguments.linkopt += [*flags, *shlex.split(_variable("LIB_FUZZING_ENGINE"))]
    kernels = choice(arguments)
    op = plan.op_of(arguments.op, kernels)
    target = plan.fuzzer_for(op, kernels, arguments.allow_effects)
    return dataclasses.replace(target, name=f"{plain_name(op)}_fuzzer", fuzzing=Fuzzing(op))


def _targets(listing: Path) -> Iterator[Target]:
    names = set()
    try:
        lines = listing.read_text("utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        raise Error(f"cannot read {listing}: {error}", "save the list as UTF-8") from error
    for number, line in enumerate(lines, 1):
        try:
            if words := shlex.split(line, comments=True):
                if (target := _target(words)).name in names:
                    raise Error(f"{words[0]} is listed twice", "remove one of its lines")
                names.add(target.name)
                yield target
        except Error as error:
            raise Error(f"{listing}:{number}: {error}") from error
        except (ValueError, argparse.ArgumentError) as error:
            raise Error(f"{listing}:{number}: {error}", "correct that line") from error
    if not names:
        raise Error(f"{listing} lists no op", "add one, such as Reshape")


def _keep_sources(program: Path, out: Path) -> None:
    """The coverage report reads each source from $OUT/its/absolute/path.

    OSS-Fuzz copies those in $SRC there, but a stock kernel's are in the wheel and in the cache.
    """
    # llvm-cov lists the sources only when it is given a profile, but an empty one will do.
    with tempfile.NamedTemporaryFile() as text, tempfile.NamedTemporaryFile() as profile:
        llvm("llvm-profdata", "merge", "-o", profile.name, text.name)
        summary = llvm(
            "llvm-cov", "export", "-summary-only", "-instr-profile", profile.name, program
        )
    for file in json.loads(summary)["data"][0]["files"]:
        kept = out / file["filename"].lstrip("/")
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file["filename"], kept)


def main(listing: Path) -> None:
    out = Path(_variable("OUT")).absolute()
    os.chdir(listing.parent)
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
    programs = build_fuzzers(list(_targets(listing)))
    (out / "lib").mkdir(exist_ok=True)
    for library in find_wheel().libraries:
        shutil.copyfile(library, out / "lib" / library.name)
    for program in programs:
        shutil.copy(program, out)
        (out / f"{program.name}.options").write_text(_OPTIONS)
        if _is_coverage_build():
            _keep_sources(program, out)
        if (corpus := Path("corpus", program.name.removesuffix("_fuzzer"))).is_dir():
            shutil.make_archive(str(out / f"{program.name}_seed_corpus"), "zip", corpus)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]).absolute())
    except Error as error:
        sys.exit(f"tfndbg: {error}")
