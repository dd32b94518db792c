"""Compiler flags, as data. Those that hold a path come from @tfndbg_environment."""

# Class layouts in the wheel's headers depend on these.
WHEEL_ABI = [
    "-std=c++17",
    "-fPIC",
    "-DNDEBUG",
    "-DEIGEN_MAX_ALIGN_BYTES=64",
    "-DEIGEN_USE_THREADS=",
]

# The wheel is built for AVX. Eigen's packets must be as wide, for sums to round alike.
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
    # The wheel's objects and functions lack what these two checks look for.
    "undefined": ["-fsanitize=undefined", "-fno-sanitize=function,vptr"],
}

# In the place of -O0: a fuzzer's worth is its speed, and it needs only lines.
FUZZED = ["-O1", "-gline-tables-only", "-gdwarf-4"]

LINE_COVERAGE = [
    "-fprofile-instr-generate",
    "-fcoverage-mapping",
    # Only the functions that the kernel uses, of all that its headers hold.
    "-mllvm",
    "-limited-coverage-experimental=true",
    # Clang maps no system header, and the wheel's are such.
    "--no-system-header-prefix=tensorflow/core/kernels/",
    "--no-system-header-prefix=tensorflow/core/framework/numeric_op.h",
]

FUZZER_LINK = [
    "-pie",
    # ASAN's own operator new would end the process at an oversized allocation, and not throw.
    "-fno-sanitize-link-c++-runtime",
    "-Wl,--allow-shlib-undefined",
] + ["-Wl,--wrap=__sanitizer_cov_trace_" + hook for hook in ("const_cmp4", "const_cmp8", "switch")]

WARNINGS = ["-Wall", "-Werror"]

HOOK = WHEEL_ABI + WARNINGS + [
    "-O2",
    "-fvisibility=hidden",
    # The wheel's own templates use what it has deprecated.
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
