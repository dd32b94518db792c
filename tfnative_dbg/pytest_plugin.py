"""Fails a test in which a NaN or an infinity is born.

Every pytest run in the environment loads this, so it must work with old versions of pytest too.
"""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from typing import Any

import pytest

_NAME = "tfndbg"
_FINDINGS = "_tfndbg_findings"


def pytest_addoption(parser: pytest.Parser) -> None:
    text = "watch TensorFlow in every test, and fail those in which a NaN or an infinity is born"
    parser.getgroup(_NAME).addoption(f"--{_NAME}", action="store_true", help=text)


def pytest_configure(config: pytest.Config) -> None:
    text = "fail the test if a NaN or an infinity is born; takes the arguments of dbg.watch()"
    config.addinivalue_line("markers", f"{_NAME}(...): {text}")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    marker = item.get_closest_marker(_NAME)
    args, kwargs = (marker.args, marker.kwargs) if marker else ((), {})
    if not (marker or item.config.getoption(_NAME)) or args == ("off",):
        yield
        return
    from tfnative_dbg import NonFiniteError, watch

    run = watch(*args, **kwargs)
    with contextlib.suppress(NonFiniteError), run:
        yield
    findings = run.findings()
    errors = findings[(findings["severity"] == "error") & (findings["kind"] == "nonfinite")]
    setattr(item, _FINDINGS, str(errors) if len(errors) else "")


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if findings := vars(item).pop(_FINDINGS, ""):
        if report.passed:
            report.outcome, report.longrepr = "failed", findings
        else:
            report.sections.append((_NAME, findings))
