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
# An attribute of a report, which pytest-xdist sends along with it.
_VERDICT = "tfndbg_verdict"
_SHOWN_TESTS = 5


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
    from tfnative_dbg import Error, NonFiniteError, watch
    from tfnative_dbg.recording.folder import Folder
    from tfnative_dbg.report import summary, verdict
    from tfnative_dbg.report.findings import finding_text

    run = watch(*args, **kwargs)
    with contextlib.suppress(NonFiniteError), run:
        yield
    try:
        folder = Folder(run.path)
    except Error:
        setattr(item, _VERDICT, "unknown: the recording is gone")
        return
    findings = summary.findings(folder)
    errors = [f for f in findings if (f["severity"], f["kind"]) == ("error", "nonfinite")]
    decided = verdict.decide(folder, findings)
    if errors:
        setattr(item, _FINDINGS, "\n\n".join(map(finding_text, errors)))
    elif decided.outcome != "ok":
        setattr(item, _VERDICT, f"{decided.outcome}: {decided.reason or findings[0]['message']}")


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if findings := vars(item).pop(_FINDINGS, ""):
        if report.passed:
            report.outcome, report.longrepr = "failed", findings
        else:
            report.sections.append((_NAME, findings))
    if verdict := vars(item).pop(_VERDICT, ""):
        setattr(report, _VERDICT, verdict)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """Not a warning, which `-W error` would turn into a failure."""
    tests: dict[str, list[str]] = {}
    for report in terminalreporter.stats.get("passed", []):
        if verdict := getattr(report, _VERDICT, ""):
            tests.setdefault(verdict, []).append(report.nodeid)
    if tests:
        terminalreporter.section(f"{_NAME} cannot vouch for these tests", yellow=True)
    for verdict, names in tests.items():
        shown = names if terminalreporter.verbosity > 0 else names[:_SHOWN_TESTS]
        terminalreporter.line(verdict)
        for name in shown:
            terminalreporter.line(f"  {name}")
        if hidden := len(names) - len(shown):
            terminalreporter.line(f"  and {hidden} more, which -v lists")
