import numpy as np
import pandas as pd
import pytest
import uproot
from data.samples import get_rejection
from hypothesis import given
from hypothesis import strategies as st

from hepad.data.masterkey import read_masterkey
from hepad.data.spectra import read_spectrum

EDGES = np.array([1000.0, 1100.5, 1250, 1500])


@given(
    counts=st.lists(st.integers(0, 10**9), min_size=1, max_size=6),
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|."]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    index=st.booleans(),
    title=st.sampled_from(["", "Dijets, low and high masses; 37 µb\n\n", "# note\n"]),
)
def test_tables_as_people_save_them(tmp_path_factory, counts, marks, encoding, newline, case, index, title):
    edges, expected = 1000 + 12.25 * np.arange(len(counts) + 1), np.array(counts) / 3 + 1 / 7
    table = pd.DataFrame(
        {"low [GeV]": edges[:-1], "high": edges[1:], "expected": expected, "observed": counts}
    )
    text = (
        title + table.rename(columns=case).to_csv(sep=marks[0], decimal=marks[1], index=index) + 3 * marks[0]
    )
    path = tmp_path_factory.mktemp("spectrum") / "x.csv"
    path.write_text(text + "\n\n", encoding, newline=newline)
    spectrum = read_spectrum(path)
    assert spectrum.observed.dtype == np.int64
    assert spectrum.observed.tolist() == counts
    assert (spectrum.edges.tolist(), spectrum.expected.tolist()) == (edges.tolist(), expected.tolist())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,3,5\n2,4,5", "line 3: low is 2, inside the previous bin: the bins overlap"),
        ("1,2,5\n3,4,5\n2,3,5", "line 4: low is 2, below the previous bin's: the bins are unsorted"),
        ("1,2,5\n\n3,4,5", "line 4: low is 3, beyond the previous bin's end"),
        ("2,2,5", "line 2: high is 2, but must lie above low"),
        ("1,inf,5", "line 2: high is inf"),
        ("1,2,-5", "line 2: observed is -5, but counts cannot be negative"),
        ("1,2,2.5", "line 2: observed is 2.5, but must be a whole number"),
        ("1,2,nan", "line 2: observed is nan"),
        ("1,2,", "line 2: observed is empty"),
        ("1,2,2e9", "up to 1,000,000,000"),
        ("1,2", "line 2: wrong column count"),
        ("1,5,2,5,7", "line 2: wrong column count"),
        ('1,2,"1,000"', "line 2: observed is '1,000', where ',' may mark decimals or thousands"),
        ("", "no bins"),
        pytest.param("\n".join(f"{i},{i + 1},1" for i in range(2001)), "limit of 2000 bins", id="2001 bins"),
    ],
)
def test_bad_spectra(tmp_path, rows, message):
    (tmp_path / "x.csv").write_text("low,high,observed\n" + rows)
    assert message in get_rejection(tmp_path / "x.csv", read_spectrum)


def test_a_missing_column(tmp_path):
    (tmp_path / "x.csv").write_text("low,high,rate\n1,2,3")
    assert "no column observed; found low, high, rate" in get_rejection(tmp_path / "x.csv", read_spectrum)


@pytest.mark.parametrize("header", ["mass,counts", "Centre [GeV],Observed"])
def test_equally_spaced_bin_centres_give_the_edges(tmp_path, header):
    (tmp_path / "x.csv").write_text(f"{header}\n55,848\n65,623\n75,433\n")
    spectrum = read_spectrum(tmp_path / "x.csv")
    assert spectrum.edges.tolist() == [50, 60, 70, 80]
    assert spectrum.observed.tolist() == [848, 623, 433]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mass,counts\n55,9\n65,8\n75,7\n95,6", "line 5: the bin centre is 95, so the bins are unequal"),
        ("mass,counts\n65,9\n55,8", "line 3: the bin centre is 55, but must be above"),
        ("mass,counts,events\n55,9,8\n65,8,7", "observed could be any of counts, events"),
    ],
)
def test_bin_centres_that_leave_a_choice_are_rejected(tmp_path, text, message):
    (tmp_path / "x.csv").write_text(text)
    assert message in get_rejection(tmp_path / "x.csv", read_spectrum)


@pytest.fixture
def histograms(tmp_path):
    with uproot.recreate(path := tmp_path / "a: b*.root") as file:
        file["data"] = np.array([9.0, 4, 0]), EDGES
        file["fit/background"] = np.array([8.5, 4.25, 1]), EDGES
        file["shifted"] = np.array([9.0, 4, 0]), EDGES + 5
    return path


def test_root_histograms(histograms):
    spectrum = read_spectrum(f"{histograms}:data,fit/background")
    assert spectrum.edges.tolist() == EDGES.tolist()
    assert (spectrum.observed.tolist(), spectrum.expected.tolist()) == ([9, 4, 0], [8.5, 4.25, 1])
    assert read_spectrum(f"{histograms}:data").expected is None


def test_a_single_histogram_needs_no_name(tmp_path):
    with uproot.recreate(tmp_path / "x.root") as file:
        file["mjj"] = np.array([9.0, 4, 0]), EDGES
    assert read_spectrum(tmp_path / "x.root").observed.tolist() == [9, 4, 0]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("", "name FILE:DATA or FILE:DATA,BACKGROUND"),
        (":mjj", "no one-dimensional histogram named mjj"),
        (":data,shifted", "different bins"),
        (":fit/background", "bin 1: observed is 8.5"),
    ],
)
def test_bad_histograms(histograms, names, message):
    assert message in get_rejection(histograms, lambda path: read_spectrum(f"{path}{names}"))


def test_published_spectra(shared):
    atlas, cms = (read_spectrum(shared / name) for name in ("atlas_dijet_37fb.csv", "cms_dijet_137fb.csv"))
    assert (atlas.edges[0], atlas.observed[0], atlas.expected[0]) == (1100, 1070590, 1070121)
    assert (cms.observed[0], cms.expected) == (1580500, None)
    assert "no one-dimensional histogram" in get_rejection(
        shared / "pybumphunter_example.root", read_spectrum
    )


def test_a_masterkey(tmp_path):
    (tmp_path / "key").write_text("0.0\r\n1.0\r\n2\r\n\r\n", "utf-8-sig")
    labels = read_masterkey(tmp_path / "key", 3)
    assert (labels.dtype, labels.tolist()) == (np.int8, [0, 1, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0\n1", "2 entries, but the data set has 3 events"),
        ("0\n1\n0\n0", "4 entries"),
        ("0\n3\n0", "line 2: the entry is 3"),
        ("0\n0\n0.5", "line 3: the entry is 0.5"),
        ("<html>", "line 1: the entry is '<html>'"),
    ],
)
def test_bad_masterkeys(tmp_path, text, message):
    (tmp_path / "key").write_text(text)
    assert message in get_rejection(tmp_path / "key", read_masterkey, event_count=3)
