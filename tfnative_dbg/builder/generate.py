"""Writes the source that rebuilds an op's kernels from the wheel's headers."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from tfnative_dbg.environment.wheel import find_wheel
from tfnative_dbg.kernels.catalog import Registration

_INCLUDE = re.compile(r'^#include "(tensorflow/core/kernels/[^"]+)"', re.MULTILINE)
# A macro's last line has no semicolon, and no backslash either.
_EXTERN_TEMPLATE = re.compile(r"\bextern\s+template\b(?:[^;\n]|\\\n|(?<=[,<(>\w])\n(?=[ \t]))*")
_KERNEL = """
namespace {namespace} {{
using CPUDevice = Eigen::ThreadPoolDevice;
static const bool offer_{index} = tfndbg::OfferKernel(
    {{"{definition}", {size}}}, "",
    [](OpKernelConstruction* context) {{ return new {class_name}(context); }});
}}
"""


def headers_of(registrations: Sequence[Registration]) -> list[str]:
    recipes = [registration.recipe for registration in registrations if registration.recipe]
    return list(dict.fromkeys(header for recipe in recipes for header in recipe.headers))


def source(registrations: Sequence[Registration]) -> str:
    includes = ["native/swap/swap.h", *headers_of(registrations)]
    return "".join(f'#include "{header}"\n' for header in includes) + "".join(
        _KERNEL.format(
            namespace=registration.recipe.namespace,
            index=index,
            definition="".join(f"\\{byte:03o}" for byte in registration.kernel_def),
            size=len(registration.kernel_def),
            class_name=registration.class_name,
        )
        for index, registration in enumerate(registrations)
        if registration.recipe
    )


def without_extern_templates(text: str) -> str:
    """Blanks the declarations that would bind our library to the wheel's optimised instances."""
    return _EXTERN_TEMPLATE.sub(lambda found: re.sub(r"[^\\\n]", " ", found[0]), text)


def kernel_headers(headers: Collection[str]) -> Iterator[tuple[Path, str]]:
    """These headers and the kernel headers that they include, with their text."""
    waiting, seen = list(headers), set()
    while waiting:
        path = find_wheel().include / waiting.pop()
        if path not in seen and path.exists():
            seen.add(path)
            text = path.read_text("utf-8", "surrogateescape")
            waiting += _INCLUDE.findall(text)
            yield path, text
