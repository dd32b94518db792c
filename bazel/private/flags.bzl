"""Compiler flags, as data. Flags that contain a path come from @tfndbg_environment."""

# Class layouts in the wheel's headers depend on these.
WHEEL_ABI = [
    "-std=c++17",
    "-fPIC",
    "-DNDEBUG",
    "-DEIGEN_MAX_ALIGN_BYTES=64",
    "-DEIGEN_USE_THREADS=",
]

# The wheel is built for AVX. Eigen needs the same packet width for sums to round the same.
KERNEL = WHEEL_ABI + [
    "-mavx",
    "-O0",
    "-fno-omit-frame-pointer",
]

DEBUG_INFO = [
    # gdb 13 crashes on a DWARF 5 package.
    "-gdwarf-4",
    "-gsplit-dwarf",
    # Without it, Tensor is an incomplete type in the debugger.
    "-fstandalone-debug",
    "-gno-pubnames",
]

SANITIZERS = {
    "address": ["-fsanitize=address"],
    "eigen": ["-fsanitize=unreachable"],
    "thread": ["-fsanitize=thread"],
    # The function and vptr checks need type information that the wheel's code lacks.
    "undefined": ["-fsanitize=undefined", "-fno-sanitize=function,vptr"],
}

# Overrides -O0. A fuzzer needs speed, and no debug info beyond line tables.
FUZZED = ["-O1", "-gline-tables-only", "-gdwarf-4"]

LINE_COVERAGE = [
    "-fprofile-instr-generate",
    "-fcoverage-mapping",
    # Count only the functions that the kernel uses, not everything in its headers.
    "-mllvm",
    "-limited-coverage-experimental=true",
    # Clang emits no coverage for system headers, and the wheel's are included as such.
    "--no-system-header-prefix=tensorflow/core/kernels/",
    "--no-system-header-prefix=tensorflow/core/framework/numeric_op.h",
]

FUZZER_LINK = [
    "-pie",
    # ASAN's own operator new would abort on an oversized allocation instead of throwing.
    "-fno-sanitize-link-c++-runtime",
    "-Wl,--allow-shlib-undefined",
] + ["-Wl,--wrap=__sanitizer_cov_trace_" + hook for hook in ("const_cmp4", "const_cmp8", "switch")]

WARNINGS = ["-Wall", "-Werror"]

HOOK = WHEEL_ABI + WARNINGS + [
    "-O2",
    "-fvisibility=hidden",
    # The wheel's own templates use deprecated declarations.
    "-Wno-deprecated-declarations",
    # The hook reads a few private fields, at the offsets that the wheel's own headers give.
    "-fno-access-control",
]

SCAN = ["-std=c++17", "-fPIC", "-O3", "-fno-math-errno"] + WARNINGS

SCAN_TARGETS = {
    "avx2": ["-DSCAN_VECTOR_BYTES=32", "-mavx2", "-mfma"],
    "avx512": ["-DSCAN_VECTOR_BYTES=64", "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"],
    "baseline": ["-DSCAN_VECTOR_BYTES=16"],
}

# OpKernelRegistrar::InitInternal
REGISTRAR = (
    "_ZN10tensorflow14kernel_factory17OpKernelRegistrar12InitInternalEPKNS_9KernelDefE" +
    "St17basic_string_viewIcSt11char_traitsIcEESt10unique_ptrINS0_15OpKernelFactoryE" +
    "St14default_deleteISA_EE"
)
