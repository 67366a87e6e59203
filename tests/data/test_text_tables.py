"""Generic tables in delimited text, as programs and spreadsheets save them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from data.samples import extract_table, get_rejection, make_source
from hypothesis import given
from hypothesis import strategies as st

import hepad
from hepad.data.text_codes import encode_text
from hepad.jets.extraction import extract_features_in_memory

TABLE = pd.DataFrame(
    {"evt": [2**60 + 1, 5], "type": "µ pair", "mass": [3.0625, 91.25], "iso": [-0.5, np.nan]}
)


@given(
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|.", " ."]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    case=st.sampled_from([str.lower, str.upper]),
    title=st.sampled_from(["", "Dimuon mass and iso, run 7\n\n", "2011\n", "# mass in GeV\n"]),
    missing=st.sampled_from(["nan", "NA", "#N/A"]),
)
def test_every_form_gives_the_same_table(tmp_path_factory, marks, encoding, newline, case, title, missing):
    table = TABLE.rename(columns={"mass": "mass [GeV]"}).rename(columns=case)
    text = table.to_csv(sep=marks[0], decimal=marks[1], index=False, na_rep=missing)
    path = tmp_path_factory.mktemp("text") / "x.csv"
    path.write_text(title + text + 3 * marks[0] + "\n", encoding, newline=newline)
    actual = extract_table(path, mass="mass", requested=("iso",)).rename(columns=str.lower)
    pd.testing.assert_frame_equal(actual.drop(columns="event"), TABLE.drop(columns="type"), check_exact=True)


@pytest.mark.parametrize(("encoding", "minus"), [("utf-8", "\N{MINUS SIGN}"), ("cp1252", "-")])
def test_characters_beyond_ascii_are_decoded(tmp_path, encoding, minus):
    (path := tmp_path / "x.csv").write_text("M,µ_eta\n" + 200 * f"3.1,{minus}0.76\n", encoding)
    assert set(extract_table(path, mass="M", requested=("µ_eta",))["µ_eta"]) == {-0.76}


@pytest.mark.parametrize(
    ("text", "names"), [("  53.896\n 105.25\n", ["M"]), ("53.896 1.5\n105.25 2\n", ["M", "x"])]
)
def test_column_names_stand_in_for_a_header(tmp_path, text, names):
    (path := tmp_path / "x.txt").write_text(text)
    assert extract_table(path, mass="M", column_names=names).M.tolist() == [53.896, 105.25]


def test_one_column_name_does_not_join_two_columns(tmp_path):
    (path := tmp_path / "x.txt").write_text("53,896\n105,25\n")
    assert "2 unnamed columns" in get_rejection(path, extract_table, mass="M", column_names=["M"])


def test_text_is_compared_in_any_unicode_form(tmp_path):
    (path := tmp_path / "x.csv").write_text("M,kind\n1,e\u0301\n2, \xe9\n3,\xc9\n", "utf-8")
    table = hepad.features(path, mass="M", select="kind == '\xe9'")
    assert (table.kind == encode_text("\xe9")).tolist() == [True, True, False]


def test_a_single_column_and_booleans(tmp_path):
    (path := tmp_path / "x.txt").write_text("M\n3.1\n\n91\n")
    assert extract_table(path, mass="M").M.tolist() == [3.1, 91]
    path.write_text("M,tight\n3.1,True\n,False\n")
    table = extract_table(path, mass="M", requested=("tight",))
    np.testing.assert_array_equal(table[["M", "tight"]], [[3.1, 1], [np.nan, 0]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("M,x\n1,2\n\n# note\nhigh,3\n", "line 5: M is 'high'"),
        ('M,x\n"1,234",2\n', "line 2: M is '1,234', where ',' may mark decimals or thousands"),
        ("M;weight\n1;1 000,5\n", "line 2: weight is '1 000,5'"),
        ("M,x\n1,2\n1,2,3\n", "line 3: wrong column count: 3 cells, but the header has 2"),
        ('M,x\n1,2\n1,"note\n2,3\n', "line 3: a quote is never closed"),
        ("M,M\n1,2\n", "two columns are named M"),
        ("1,2\n3,4\n", "no header"),
    ],
)
def test_an_invalid_table_is_rejected(tmp_path, text, message):
    (tmp_path / "x.csv").write_text(text)
    assert message in get_rejection(tmp_path / "x.csv", extract_table, mass="M")


@pytest.mark.parametrize(("separator", "bad_line"), [("\n", 80_002), (" ", 40_002)])
def test_parts_of_a_long_file_keep_their_rows_and_line_numbers(tmp_path, separator, bad_line):
    table = pd.DataFrame({"M": np.arange(40_000) + 0.5, "note": f"a note{separator}{100 * 'x'}"})
    table.to_csv(path := tmp_path / "x.csv", index=False)
    source = make_source(path, mass="M")
    parts = pd.concat(extract_features_in_memory(replace(source, part=part, parts=3))[0] for part in range(3))
    assert parts.M.tolist() == (parts.event + 0.5).tolist() == table.M.tolist()
    path.write_text(path.read_text() + "bad,x\n")
    assert get_rejection(path, extract_table, mass="M").startswith(f"line {bad_line}: M is 'bad'")
