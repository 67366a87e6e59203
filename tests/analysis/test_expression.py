import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepad.analysis.expression import parse_arithmetic, parse_expression
from hepad.core.errors import InputError

TABLE = pd.DataFrame(np.random.default_rng(0).integers(-3, 4, (200, 3)), columns=["a", "b", "c"])

terms = st.recursive(
    st.sampled_from(["a", "b", "c", "2", "0.5"]),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner),
    max_leaves=3,
)
comparisons = st.builds(
    "a + {} {} {}".format, terms, st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), terms
)
conditions = st.recursive(
    comparisons,
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from(["and", "or", "&", "|"]), inner)
        | st.builds("not ({})".format, inner)
    ),
    max_leaves=4,
)


def compute_mask(text, table=TABLE):
    return parse_expression(text).compute_mask(lambda name: table[name].to_numpy())


@given(conditions)
def test_a_condition_selects_the_same_rows_as_in_pandas(text):
    np.testing.assert_array_equal(compute_mask(text), TABLE.eval(text, engine="python"))


@pytest.mark.parametrize(
    "text",
    ["a > 0 && !(b == 1)", "0 < a < 1e3 AND abs(b - 1) > 0", "`a`>0&~(b==1)", "not(-a >= 0 || b == 1)"],
)
def test_the_spellings_of_root_and_pandas_agree(text):
    np.testing.assert_array_equal(compute_mask(text), (TABLE["a"] > 0) & (TABLE["b"] != 1))


@pytest.mark.parametrize(
    "text",
    ["sqrt(2 * a**2 * (cosh(b - c) - cos(a)))", "-a ** 2 + arctan2(b, c) * tanh(a)", "exp(sin(a)) / 2"],
)
def test_arithmetic_gives_the_same_values_as_pandas(text):
    values = parse_arithmetic(text).compute_values(lambda name: TABLE[name].to_numpy())
    np.testing.assert_allclose(values, TABLE.eval(text, engine="python"))


def test_dotted_and_quoted_names_are_columns():
    assert parse_expression("Muon.pt > `lead pt` + Muon.pt").columns == ("Muon.pt", "lead pt")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a",
        "a = 1",
        "a >",
        "1 < 2",
        "a in b",
        "a > 'x'",
        "a % 9 > 1",
        "sqrt(a, b) > 1",
        "a[0] > 1",
        "open('f') > a",
        "a > 1; b",
        "(" * 999,
    ],
)
def test_anything_else_is_rejected_in_one_line(text):
    with pytest.raises(InputError, match=r"^malformed selection [^\n]*$"):
        parse_expression(text)
