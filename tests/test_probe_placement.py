"""A probe's spelling, and where it may go."""

import re

import pytest
from commands import run
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tfnative_dbg import Error
from tfnative_dbg.environment import compiler
from tfnative_dbg.probes.placement import Source
from tfnative_dbg.probes.syntax import parse

_EXPRESSIONS = st.sampled_from(["x", "f(a, b)", "T{1, 2}", '"}{"', "'}'", "1'000", "first", "iff"])
_WORDS = st.text('ab=:%é"\\{}', min_size=1, max_size=4)


@given(st.lists(st.tuples(_WORDS, _EXPRESSIONS), max_size=4), st.integers(1, 10**6))
def test_a_spelling_reads_back(pieces, limit):
    words = [word.replace("{", "{{").replace("}", "}}") for word, _ in pieces]
    text = "".join(f"{word}{{{code}}}" for word, (_, code) in zip(words, pieces, strict=True))
    probe = parse(f"a dir/é.cc:12={text} {{if n > 1}} {{first {limit}}} {{every 3}}")
    assert (probe.file, probe.line, probe.first, probe.every) == ("a dir/é.cc", 12, limit, 3)
    assert probe.expressions == tuple(code for _, code in pieces)
    assert (probe.format, probe.conditions) == (
        "".join(f"{word}{{}}" for word in words),
        ("n > 1",),
    )


@given(st.text("{}()\"'\\/*#\n if1", max_size=12))
def test_any_text_is_read_or_refused(text):
    try:
        definition = parse(f"a.cc:1={text}").definition()
    except Error as error:
        assert "\nnext: " in str(error)
    else:
        assert definition.count("\n") == 2


@pytest.mark.parametrize(
    "text", ["a.cc=x", "a.cc:1={}", "a.cc:1={x)}", "a.cc:1=}", "a.cc:1={first 0}", "a.cc:1={x//}"]
)
def test_bad_spellings(text):
    with pytest.raises(Error, match=r"the probe .* has "):
        parse(text)


# A line that ends in "no" must be refused, and one that ends in "yes" accepted.
_PLACES = """\
#define BODY(x) \\
  do { \\
    x++; /* no */ \\
  } while (0)
struct S {
  int member; // no
  EIGEN_DEVICE_FUNC EIGEN_STRONG_INLINE int f(int a) const TF_LOCKS_EXCLUDED(mu_) {
    int b = a + // yes
            1; // no
    int list[] = { // yes
        g(a), // no
    }; // no
    // a comment yes
    if (a) // yes
      b++; // yes
    else // no
      b--; // yes
    for (int i = 0; // yes
         i < a; // no
         i++) // no
    { // yes
      b++; // yes
    } // yes
    switch (a) { // yes
      case 1: // no
        b++; // yes
      default: // no
        break; // yes
    }
    FOR_EACH(a)
      b++; // no
    if (a)
#if A
      b++;
#else
      b--; // no
#endif
#if B
    b++; // yes
#endif
#pragma unroll
    for (;;) {} // no
    auto text = R"(
      b++; // no
    )";
    run([&] {
      b++; // yes
    });
    do {
    }
    while (a); // no
    return b; // yes
  }
};
"""


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_places(start, newline):
    source = Source((start + _PLACES.replace("\n", newline)).encode())
    for number, line in enumerate(_PLACES.splitlines(), 1):
        if verdict := re.search(r" (yes|no)\b", line):
            assert (source.insertion(number) is not None) == (verdict[1] == "yes"), line


def _statements(inner):
    forms = [
        "if (odd())\n{0}",
        "if (odd())\n{0}else\n{1}",
        "for (int i = 0;\ni < 2; ++i)\n{0}",
        "do\n{0}while (odd());\n",
        "{{\n{0}{1}}}\n",
        "REPEAT\n{0}",
        "switch (odd()) {{\ncase 0:\n{0}default:\n{1}}}\n",
        "[&] {{\n{0}}}();\n",
        "\n#ifdef UNSET\n{0}#else\n{1}#endif\n",
    ]
    return st.builds(str.format, st.sampled_from(forms), inner, inner)


_SIMPLE = st.sampled_from(["mix(1);\n", "mix(2 +\n3);\n", "TWO;\n", "/* a\n; */ mix(4);\n"])
_PROGRAM = """\
extern "C" int printf(const char*, ...);
unsigned state, turns;
void mix(unsigned n) {{ state = state * 31 + n; }}
bool odd() {{ mix(9); return ++turns % 3 == 1; }}
#define TWO mix(5); mix(6)
#define REPEAT for (int j = 0; j < 2; ++j)
int main() {{
{}printf("%u", state);
}}
"""


@settings(max_examples=12, phases=[Phase.generate])
@given(st.lists(st.recursive(_SIMPLE, _statements, max_leaves=6), min_size=12, max_size=12))
def test_probes_on_every_accepted_line_change_no_result(tmp_path_factory, statements):
    # After `do`, a macro of two statements would not compile, with or without a probe.
    body = "".join(
        s.replace("TWO;", "{ TWO; }") if "do\n" in s or "else\n" in s else s for s in statements
    )
    text = _PROGRAM.format(body).encode()
    source = Source(text)
    probes = [parse(f"a.cc:{n}=") for n in range(1, text.count(b"\n") + 1) if source.insertion(n)]
    probed = source.with_probes(probes)
    assert len(probes) >= 6 and probed.count(b"\n") == text.count(b"\n")

    def result(code):
        folder = tmp_path_factory.mktemp("program")
        (folder / "a.cc").write_bytes(re.sub(rb"TFNDBG_SITE_\w+", b"(void)0", code))
        run(*compiler.clang_command(), "-w", "-nostdlib++", "-fuse-ld=lld", "a.cc", cwd=folder)
        return run(folder / "a.out").stdout

    assert result(probed) == result(text)
