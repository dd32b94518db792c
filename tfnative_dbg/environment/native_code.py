"""Tells whose a C++ frame is. Debuggers import this, so it uses only the standard library."""

import re

_LIBRARY_CODE = re.compile(
    r"/(Eigen|include/c\+\+|absl|google/protobuf|compiler-rt|native/(swap|probe))/"
    r"|/tensorflow/include/external/"
    r"|/(tsl|tensorflow/core/(framework|platform|lib))/.*\.h$"
    # The C library's paths are relative, and those of what we build never are.
    r"|^[^/]"
)


def is_library_code(file: str) -> bool:
    """Whether a failure at a line of this file is more likely its caller's fault."""
    return bool(_LIBRARY_CODE.search(file))


def is_wheel_header(file: str) -> bool:
    return "/tensorflow/include/" in file


def qualified_name(function: str) -> str:
    """A demangled name without its return type, template arguments and parameters."""
    text = re.sub(r"\(anonymous namespace\)::| const\b|\[abi:\w+\]| \[clone .*", "", function)
    text = re.sub(r"operator ?(\(\)|[<>=-]+)", "operator", text)
    for pattern in (r"<[^<>]*>", r"\([^()]*\)"):
        while (shorter := re.sub(pattern, "", text)) != text:
            text = shorter
    return text.rstrip(" &").rpartition(" ")[2]
