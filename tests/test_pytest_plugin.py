import sys

from commands import run, script

TESTS = """
    import pytest, tensorflow as tf

    @pytest.mark.tfndbg
    def test_marked():
        tf.math.log(0.0)  # in the marked test

    def test_plain():
        tf.sqrt(-1.0)

    @pytest.mark.tfndbg(allow="Log")
    def test_allowed():
        tf.math.log(0.0)

    @pytest.mark.tfndbg("off")
    def test_left_out():
        tf.sqrt(-1.0)

    @pytest.mark.tfndbg
    def test_fails_by_itself():
        assert tf.acos(2.0) > 0
"""
UNKNOWN = """
    import pytest, tensorflow as tf

    def test_healthy():
        tf.sqrt(4.0)

    def test_no_kernel():
        pass

    @pytest.mark.tfndbg(allow="Sqrt")
    def test_weights():
        tf.Variable(tf.sqrt(-1.0))
"""


def test_the_marker_and_the_flag(tmp_path):
    script(tmp_path, TESTS, "test_it.py")
    command = sys.executable, "-m", "pytest", "--strict-markers", "-rf"
    marked = run(*command, cwd=tmp_path, status=1).stdout
    assert "2 failed, 3 passed" in marked
    assert "test_it.py:6  tf.math.log(0.0)  # in the marked test" in marked
    assert "NaN born in Acos" in marked
    flagged = run(*command, "--tfndbg", cwd=tmp_path, status=1).stdout
    assert "3 failed, 2 passed" in flagged and "NaN born in Sqrt" in flagged


def test_an_unknown_verdict_is_listed_and_fails_nothing(tmp_path):
    script(tmp_path, UNKNOWN, "test_it.py")
    shown = run(sys.executable, "-m", "pytest", "--tfndbg", cwd=tmp_path).stdout
    assert "3 passed" in shown and "test_healthy" not in shown
    assert "unknown: no kernel ran\n  test_it.py::test_no_kernel\n" in shown
    assert "let pass reached a variable\n  test_it.py::test_weights\n" in shown
