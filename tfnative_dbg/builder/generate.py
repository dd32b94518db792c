"""Writes the source that rebuilds an op's kernels from the wheel's headers."""

import re
from collections.abc import Sequence

from tfnative_dbg.catalog.registrations import Registration
from tfnative_dbg.probes.syntax import c_string

# In the last line of a macro, the declaration ends with neither a semicolon nor a backslash.
_EXTERN_TEMPLATE = re.compile(
    rb"(?m)(?:^|(?<=[;)]))[ \t]*extern\s+template\b(?:\\\r?\n|[^;\r\n]|\r?\n(?=[ \t]))*"
)
_KERNEL = """
namespace {namespace} {{
using CPUDevice = Eigen::ThreadPoolDevice;
static const bool offer_{index} = tfndbg::OfferKernel(
    {{{definition}, {size}}}, "",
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
            definition=c_string(registration.kernel_def),
            size=len(registration.kernel_def),
            class_name=registration.class_name,
        )
        for index, registration in enumerate(registrations)
        if registration.recipe
    )


def without_extern_templates(text: bytes) -> bytes:
    """Blanks the declarations that would bind our library to the wheel's optimised instances."""
    return _EXTERN_TEMPLATE.sub(lambda found: re.sub(rb"[^\\\r\n]", b" ", found[0]), text)
