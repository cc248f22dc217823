import runpy
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

policy = runpy.run_path(str(Path(__file__).parents[2] / "examples/licence_policy.py"))
judge, is_allowed = policy["judge"], policy["is_allowed"]
TEXTS = {"LICENSE": "Do as you please."}
AS_PYTHON = {
    "MIT": "True",
    "Apache-2.0 WITH LLVM-exception": "True",
    "GPL-3.0-or-later": "False",
    "Apache-2.0 WITH Commons-Clause": "False",
    "AND": "and",
    "OR": "or",
}
expressions = st.recursive(
    st.sampled_from(list(AS_PYTHON)[:4]).map(lambda name: [name]),
    lambda part: st.one_of(
        st.builds(lambda a, op, b: [*a, op, *b], part, st.sampled_from(["AND", "OR"]), part),
        part.map(lambda inner: ["(", *inner, ")"]),
    ),
)


@given(expressions)
def test_operators_bind_as_pythons_do(tokens):
    expected = eval(" ".join(AS_PYTHON.get(token, token) for token in tokens))
    assert is_allowed(" ".join(tokens)) is expected


@pytest.mark.parametrize(
    "expression",
    ["MIT OR", "(MIT", "MIT)", "MIT ISC", "MIT OR (", "MIT WITH", "(MIT) WITH x", "(" * 5000],
    ids=lambda text: text[:12],
)
def test_a_malformed_expression_is_unclear(expression):
    assert judge(expression, "MIT", [], TEXTS).doubts


@pytest.mark.parametrize(
    ("field", "classifiers", "is_clear"),
    [
        ("", [], False),
        ("UNKNOWN", ["OSI Approved"], False),
        ("BSD", [], False),
        ("", ["BSD License"], False),
        ("BSD", ["BSD License"], False),
        ("BSD-4-Clause", ["BSD License"], False),
        ("MIT", ["BSD License"], False),
        ("", ["Apache Software License"], False),
        ("MIT, but not for resale", ["MIT License"], False),
        ("MIT", ["GNU General Public License v3 (GPLv3)"], False),
        ("", ["MIT License", "Other/Proprietary License"], False),
        ("BSD 2-Clause License", ["BSD License"], True),
        ("Apache 2.0", ["Apache Software License"], True),
        ("UNKNOWN", ["ISC License (ISCL)"], True),
        ("MIT OR GPL-2.0-only", [], True),
    ],
)
def test_older_metadata(field, classifiers, is_clear):
    verdict = judge("", field, [f"License :: {name}" for name in classifiers], TEXTS)
    assert (not verdict.doubts) is is_clear


def test_the_texts_must_bear_the_metadata_out():
    bundled = TEXTS | {"vendor/COPYING": "GNU LESSER GENERAL\n PUBLIC LICENSE"}
    assert judge("MIT", "", [], {}).doubts == ["it ships no licence text"]
    assert "vendor/COPYING mentions" in judge("MIT", "", [], bundled).doubts[0]
    assert judge("MIT OR LGPL-3.0-only", "", [], bundled).doubts == []
