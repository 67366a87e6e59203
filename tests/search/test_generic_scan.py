"""The generic scan: its trials, its decorrelation, and what it finds."""

import math
from functools import partial
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from feature_tables import add_signal, make_background
from hunts import run_hunt
from scipy import special, stats

import hepad
from hepad.analysis.channel import select_channel
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Region
from hepad.analysis.variable import Variable
from hepad.core.files import load_record, save_record
from hepad.report.peak_origins import build_peak_origins_section
from hepad.scoring.quantiles import apply_rank_steps, fit_rank_steps
from hepad.search.boxes.cuts import COMBINATION, Box
from hepad.search.boxes.priors import compute_log_prior, get_cut_log_priors
from hepad.search.hunt import Hunt
from hepad.search.scanning.ranks import compute_column_ranks, fit_column_ranks
from hepad.stats.significance import compute_count_significance

CMS_SETTINGS = {"mass": "msd", "resolution": 0.08, "threads": 1}
CMS_FEATURES = ["tau21", "tau32", "nconst", "btag", "xqq", "xbb"]


def run_scan(table, **settings):
    return run_hunt(
        table, "scan", mass="m", features=[name for name in table if name != "m"], threads=1, **settings
    )


def sum_priors(base, features, feature_count):
    """The total prior of `base` with any cut on each of `features`. It factorises, except in a pair."""
    pair = [feature for feature in features if feature in base.unordered_pair]
    for feature in features:
        base = base.add_cut(feature, 0)
    log_priors = [get_cut_log_priors(base, feature) for feature in features if feature not in pair]
    factor = math.prod(np.exp(values - values[0]).sum() for values in log_priors)
    boxes = [base]
    for feature in pair:
        boxes = [
            box.add_cut(feature, cut)
            for box in boxes
            for cut in range(len(get_cut_log_priors(base, feature)))
        ]
    return factor * sum(math.exp(compute_log_prior(box, feature_count)) for box in boxes)


def test_the_priors_of_all_boxes_sum_to_at_most_1():
    total = 0.0
    for cut_count in range(4):
        for features in combinations(range(3), cut_count):
            others = [feature for feature in range(3) if feature not in features]
            for pair, signs in product(
                [(), *combinations(features, 2)], product((-1, 0, 1), repeat=len(others))
            ):
                terms = tuple((feature, sign) for feature, sign in zip(others, signs, strict=True) if sign)
                if terms or features:
                    total += sum_priors(Box((), pair, terms), [*features, *[COMBINATION] * bool(terms)], 3)
    assert 0.9 < total <= 1 + 1e-9


def test_a_feature_loses_its_trends_in_the_mass_and_in_a_named_column():
    table = make_background(columns=("x", "pileup"))
    table["x"] = np.exp(table.x * np.log(table.m / 50) + table.m / 40 + table.pileup)
    variable = Variable("m")
    region = Region("table", (variable,), user_features=("x",), decorrelation_columns=("pileup",))
    channel = select_channel(Dataset.from_frame(table), region, variable)
    (ranks,) = compute_column_ranks(channel, ["x"], fit_column_ranks(channel, ["x"])).T
    for column in ("m", "pileup"):
        efficiencies = pd.Series(ranks > special.ndtri(0.9)).groupby(pd.qcut(table[column], 5)).mean()
        assert efficiencies.to_numpy() == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(("count", "min_z"), [(100, 5), (200, 10), (400, 15)])
def test_a_stronger_signal_is_more_significant_and_its_counts_show_it(count, min_z):
    summary = run_scan(add_signal(make_background(), count, x=1.8, y=1.8)).summary()
    assert (summary["verdict"], summary["mass"]) == ("discovery", pytest.approx(160, rel=0.02))
    assert summary["global_z"] > min_z
    z = compute_count_significance(summary["observed"], summary["expected"], summary["expected_error"])
    assert z == pytest.approx(summary["local_z"], abs=0.05)


def test_a_signal_is_found_in_features_that_follow_the_mass():
    table = add_signal(make_background(), 150, x=1.8, y=1.8)
    summary = run_scan(table.assign(x=table.x + table.m / 20, y=table.y * table.m - 2 * table.m)).summary()
    assert (summary["verdict"], summary["excluded_features"]) == ("discovery", {})


def test_a_named_column_uncovers_a_signal_that_its_effect_hides():
    table = add_signal(make_background(columns=("x", "pileup")), 100, x=3)
    table["x"] += 3 * table.pileup
    hunt = partial(run_hunt, table, "scan", mass="m", features="x", threads=1)
    assert [hunt().finding.verdict, hunt(decorrelate="pileup").finding.verdict] == ["none", "discovery"]


def test_a_slight_shift_in_five_features_is_found():
    table = add_signal(make_background(columns="abcdef"), 130, a=1.1, b=-1.1, c=1.1, d=1.1, e=-1.1)
    finding = run_scan(table).finding
    assert finding.verdict == "discovery"
    assert len(finding.test.definition.columns) > 3


def test_a_selection_has_no_largest_size():
    table = add_signal(make_background(row_count=600_000), 2500, width=0.04, x=1.2)
    finding = run_scan(table).finding
    assert finding.verdict == "discovery"
    assert len(finding.test.rows) > 20_000


def test_a_stored_selection_keeps_the_events_that_its_words_describe(tmp_path):
    table = add_signal(make_background(), 100, x=3).assign(x=lambda table: 50 + 10 * table.x)
    hunt = run_scan(table, mass_unit="GeV")
    name, relation, threshold = hunt.finding.test.selection.split()
    is_passing = hunt.apply_selection(table)["passed"]
    assert (name, relation, is_passing.sum()) == ("x", "≥", len(hunt.finding.test.rows))
    assert table.x[is_passing].min() == pytest.approx(float(threshold), abs=0.2)
    save_record(
        Hunt(**{key: getattr(hunt, key) for key in Hunt.__dataclass_fields__}), tmp_path / "hunt.json"
    )
    stored = load_record(Hunt, tmp_path / "hunt.json").finding.test.definition
    assert (stored.compute_mask(hunt.hunted.channels["table"]) == is_passing).all()


def test_the_cms_jets_hold_the_bosons_and_the_top(shared):
    jets = pd.read_parquet(shared / "cms_jets_2016.parquet")[:200_000]
    hunt = hepad.hunt(jets, methods="scan", features=CMS_FEATURES, mass_unit="GeV", **CMS_SETTINGS)
    found = sorted((excess.test.peak_mass, excess.verdict) for excess in hunt.excesses)
    assert found == [(pytest.approx(90, abs=5), "discovery"), (pytest.approx(185, abs=5), "discovery")]
    assert not hunt.excluded_features
    text = " ".join(paragraph.text for paragraph in build_peak_origins_section(hunt))
    assert "the top quark" in text
    assert "the Z boson" in text


def test_the_simulated_cms_qcd_holds_no_peak(shared):
    jets = pd.read_parquet(shared / "cms_jets_2016_qcd_simulation.parquet")[:200_000]
    hunt = hepad.hunt(jets, methods=["inclusive", "scan"], features=CMS_FEATURES, **CMS_SETTINGS)
    assert [finding.verdict for finding in hunt.method_findings.values()] == ["none", "none"]


def test_a_score_and_an_estimator_enter_the_comparison_of_methods(tmp_path):
    from sklearn.mixture import GaussianMixture

    signal = add_signal(make_background(row_count=0), 1000, x=3)
    comparison = hepad.compare_methods(
        make_background(row_count=8000),
        signal,
        mass="m",
        features=["x", "y"],
        scores="x",
        methods=["inclusive", GaussianMixture()],
        signal_counts=[120],
        injections=1,
        threads=1,
    )
    summary = comparison.summary()
    areas = {
        name: rows["as configured"]["signals"]["signal"]["auc"]
        for name, rows in summary["performance"].items()
    }
    assert areas["x"] == pytest.approx(special.ndtr(3 / math.sqrt(2)), abs=0.01)
    assert 0.85 < areas["GaussianMixture"] < areas["x"]
    assert summary["global_z"]["x"][120][0] > 5 > summary["global_z"]["inclusive"][120][0]
    assert "GaussianMixture" in summary["global_z"]
    comparison.write_report(tmp_path / "comparison.pdf")
    assert (tmp_path / "comparison.pdf").stat().st_size > 10_000


@pytest.mark.parametrize("width", [3, 19, 60])
def test_the_ranks_of_a_discrete_feature_are_uniform(width):
    rng = np.random.default_rng(0)
    values = rng.normal(0, width, 400_000).round()
    ranks = apply_rank_steps(values, fit_rank_steps(values), rng.random(len(values)))
    counts = np.histogram(special.ndtr(ranks), 200, (0, 1))[0]
    assert stats.chisquare(counts).pvalue > 0.01
