"""What the pages of `bumphunt.pdf` say."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from commands import ROOT, read_pages
from hunts import run_hunt
from toy import HEAVY, LIGHT, MASS, make_toy_table

import hepad
from hepad.core.files import load_record
from hepad.report.document import Paragraph
from hepad.report.figures import create_figure
from hepad.report.selection_spectra import plot_leading_spectrum
from hepad.report.significance import compute_local_significances
from hepad.report.verdict import build_verdict_section
from hepad.search.findings import combine_results
from hepad.search.hunt import Hunt
from hepad.search.results import MethodResult
from hepad.stats.checks import Check

MARKUP = r'{x} at 5% of $\alpha$ #import "x"'
MASS_COLUMN, FEATURE_COLUMN = r"$\m$", r"$\undefined$"
PEAKS, MASK = (3.1, 9.46), (5.0, 6.0)


def read_report(hunt, directory):
    hepad.write_report(hunt, directory / "report.pdf")
    return read_pages(directory / "report.pdf")


def extract_record(hunt):
    """The `Hunt` of a result, without its events."""
    return Hunt(**{name: getattr(hunt, name) for name in Hunt.__dataclass_fields__})


@pytest.fixture(scope="module")
def jet_hunt():
    events = make_toy_table(4000, 120).rename(columns={"jet1_pt": "leading_momentum"})
    events = events.assign(run=np.arange(len(events)) // 400, comment=1.0)
    mapping = {"columns": {"jet1_pt": "leading_momentum"}}
    return run_hunt(events, "inclusive", "scan", simulated=True, title=MARKUP, input=mapping)


@pytest.fixture(scope="module")
def jet_pages(jet_hunt, tmp_path_factory):
    return read_report(jet_hunt, tmp_path_factory.mktemp("jets"))


@pytest.fixture(scope="module")
def table_hunt():
    """Two narrow peaks on a spectrum that spans more than a decade, in columns with TeX for names."""
    rng = np.random.default_rng(0)
    mass = np.r_[np.exp(rng.uniform(0, 3.2, 20_000)), *(rng.normal(m, 0.02 * m, 500) for m in PEAKS)]
    noise = rng.normal(size=len(mass))
    events = pd.DataFrame({MASS_COLUMN: mass, FEATURE_COLUMN: noise})
    options = {"resolution": 0.02, "masks": [MASK], "search": {"percentiles": [90]}}
    return run_hunt(
        events,
        "inclusive",
        mass=MASS_COLUMN,
        features=[FEATURE_COLUMN],
        scores=[FEATURE_COLUMN],
        **options,
    )


@pytest.fixture(scope="module")
def table_pages(table_hunt, tmp_path_factory):
    return read_report(table_hunt, tmp_path_factory.mktemp("table"))


def test_the_first_page_gives_the_peak_and_the_numbers_of_the_summary(jet_hunt, jet_pages):
    page, summary = jet_pages[0], jet_hunt.summary()
    mass = re.match(r"Discovery: a peak at mjj = (\d+) GeV", page)[1]
    assert float(mass) == pytest.approx(MASS, rel=0.02)
    observed, expected, error = re.search(
        r"holds (\d+) events, where the side bands predict (\S+) ± (\S+)\.", page
    ).groups()
    assert int(observed) == summary["observed"]
    assert [float(expected), float(error)] == pytest.approx(
        [summary["expected"], summary["expected_error"]], rel=0.05
    )
    jet_masses = re.findall(r"jet mass is (\d+) GeV", page)
    assert list(map(float, jet_masses)) == pytest.approx([HEAVY, LIGHT], rel=0.05)


def test_the_first_page_explains_the_trials_and_the_methods(jet_hunt, jet_pages):
    assert f"this scan alone has {jet_hunt.finding.test.survey.test_count:,} tests" in jet_pages[0]
    assert "That is a conservative bound" in jet_pages[0]
    assert "inclusive tests the spectrum with no cut; scan tests" in jet_pages[0]


def test_a_null_result_says_how_often_background_gives_as_much():
    hunt = run_hunt(make_toy_table(3000), "inclusive")
    title, *blocks = build_verdict_section(hunt)
    text = " ".join(block.text for block in blocks if isinstance(block, Paragraph))
    assert title.text.startswith("No significant excess")
    assert f"at least this significant in {hunt.summary()['global_p']:.0%} of such hunts" in text


def test_a_claim_names_the_detector_checks_that_the_input_does_not_allow(jet_pages, table_pages):
    assert "cannot rule out" not in " ".join(jet_pages)
    for fault in ("one region of the detector", "one period of data taking"):
        assert f"cannot rule out a fault in {fault}" in " ".join(table_pages)


def test_every_page_names_the_simulation_with_the_title_as_text(jet_pages):
    assert all(f"SIMULATED DATA: {MARKUP} hepad, page" in page for page in jet_pages)


def test_the_report_has_what_a_reviewer_asks_for(jet_hunt, jet_pages):
    text = " ".join(jet_pages)
    smooth_test, double_tag_test = jet_hunt.results[1].channels[0].tests
    survey = smooth_test.survey
    expected_phrases = [
        "Local p-value",
        "Light jet mass [GeV]",
        f"{survey.test_count + double_tag_test.double_tag.test_count:,}",
        *(entry.description for entry in survey.runners_up),
        "jet1_tau21",
        "Fullest cell",
        "First run of the group",
        "jet1_pt leading_momentum",
        "Read from columns of the same name: jet1_eta",
        "Ignored columns of the input: comment",
        f"in the input {jet_hunt.cut_flow['in the input']:,}",
    ]
    assert [phrase for phrase in expected_phrases if phrase not in text] == []
    assert not re.search("the talk|pays for", text)


def test_every_check_has_its_value_and_limit(jet_hunt, jet_pages):
    text = re.sub(r"\s", "", "".join(jet_pages))
    checks = [check for result in jet_hunt.results for check in result.channels[0].tests[0].checks]
    assert len(checks) >= 5
    assert all(f"{check.value:.2f}≤{check.limit:.3g}" in text for check in checks)


def test_failures_notes_and_unusable_features_are_explained(jet_hunt, tmp_path):
    (channel,), failure = jet_hunt.results[1].channels, Check("closure", 3.001, 3, "narrow the range")
    channel = replace(
        channel,
        tests=(replace(channel.tests[0], checks=(failure,)),),
        excluded_features={"pt": "reveals mjj"},
    )
    results = (MethodResult("my_plugin", (channel,), {}),)
    hunt = replace(
        extract_record(jet_hunt), results=results, findings=combine_results(results), notes=("a note",)
    )
    pages = read_report(hunt, tmp_path)
    assert pages[0].startswith("Invalid")
    assert all(phrase in pages[0] for phrase in ("narrow the range", "my_plugin", "Note: a note"))
    assert all(phrase in " ".join(pages) for phrase in ("3.001 > 3", "pt reveals mjj"))


def test_a_table_hunt_lists_every_peak_at_its_scale_with_no_unit(table_pages):
    assert table_pages[0].startswith(f"Discovery: 2 peaks, the strongest at {MASS_COLUMN} = ")
    masses = re.findall(r"(\d\.\d{3}) discovery", table_pages[0])
    assert sorted(map(float, masses)) == pytest.approx(PEAKS, rel=0.005)
    assert "Masked: 5.000\N{EN DASH}6.000" in table_pages[0]
    text = " ".join(table_pages)
    assert "GeV" not in text.partition("Versions:")[0]
    assert f"Features used undefined {FEATURE_COLUMN}" in text


def test_nothing_is_drawn_inside_a_mask(table_hunt):
    axes = create_figure()[1][0]
    plot_leading_spectrum(axes, table_hunt)
    assert axes.get_xscale() == "log"
    points = axes.containers[0].lines[0].get_xdata()
    background, edges, _ = axes.patches[0].get_data()
    assert len(points) > 50
    assert not np.any((points > MASK[0]) & (points < MASK[1]))
    assert np.isnan(background[(edges[1:] > MASK[0]) & (edges[:-1] < MASK[1])]).all()


def test_the_local_significance_peaks_at_each_excess(table_hunt):
    edges, z = compute_local_significances(table_hunt.results[0].channels[0])
    assert np.nanmax(z) == pytest.approx(table_hunt.finding.test.hunt.bump.local.z)
    assert (z[np.searchsorted(edges, PEAKS) - 1] > 8).all()
    assert np.isnan(z[np.searchsorted(edges, np.mean(MASK)) - 1])


def test_a_scan_has_no_local_significance_in_the_bins_that_are_only_sidebands(jet_hunt):
    (channel,) = jet_hunt.results[1].channels
    edges, z = compute_local_significances(channel)
    is_sideband = edges[1:] <= channel.tests[0].survey.tomography.low.min()
    assert is_sideband.any()
    assert np.isnan(z[is_sideband]).all()


def test_results_of_format_version_1_give_a_report(tmp_path):
    directory = ROOT / "tests" / "regression" / "format_1" / "records"
    results = tuple(load_record(MethodResult, directory / f"{name}.result.json") for name in ("pae", "scan"))
    hunt = Hunt(
        "box", True, ["box.parquet"], {"in the input": 2410}, {}, {}, results, combine_results(results)
    )
    pages = read_report(hunt, tmp_path)
    assert pages[0].startswith("Discovery:")
    assert "holds 104 events, where the background model gives 55.4" in pages[0]
    assert "constant-cut procedure (arXiv:2305.15179)" in " ".join(pages)
