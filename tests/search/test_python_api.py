"""`hepad.hunt` in a notebook: other detectors, the event list, and the stored selection."""

import awkward as ak
import numpy as np
import pytest
from hunts import run_hunt
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor
from toy import make_toy_table

import hepad
from hepad.core.errors import InputError
from hepad.core.files import load_record, save_record
from hepad.core.settings import Settings
from hepad.scoring.scorer import Scorer
from hepad.search.hunt import Hunt


class TwoProng(Scorer[Settings]):
    """Low tau21 in both jets: columns 4 and 11 of the toy features, which are in alphabetical order."""

    def fit(self, sample):
        self.scale = sample.features[:, [4, 11]].std(axis=0)
        return self

    def score(self, features):
        return -(features[:, [4, 11]] / self.scale).sum(axis=1)


@pytest.fixture(scope="module")
def table():
    return make_toy_table(6000, 250).assign(run=7, eventNumber=2**60 + np.arange(6250))


def test_scorers_and_estimators_are_methods(table):
    detectors = TwoProng, TwoProng(Settings()), IsolationForest(n_estimators=20), LocalOutlierFactor()
    summary = run_hunt(table, *detectors).summary()
    assert list(summary["methods"]) == ["TwoProng", "TwoProng_2", "IsolationForest", "LocalOutlierFactor"]
    assert summary["methods"]["TwoProng"]["verdict"] == "discovery"
    assert run_hunt(table, *detectors).summary() == summary


def test_an_estimators_outliers_get_the_high_scores(table):
    events = run_hunt(table, IsolationForest()).events
    assert events["IsolationForest"][table["label"] == 1].median() > 0.6


def test_an_object_that_is_no_detector_is_rejected(table):
    with pytest.raises(InputError, match="dict is neither"):
        run_hunt(table, {})


def test_the_event_list_has_identifiers_scores_and_the_selection(table):
    result = run_hunt(table, "inclusive", "scan", "knn")
    events = result.events
    assert list(events) == [
        "event",
        "run",
        "eventNumber",
        "mjj",
        "channel",
        "mass",
        "scan",
        "knn",
        "selected",
    ]
    assert list(events["eventNumber"]) == list(table["eventNumber"])
    assert events["selected"].sum() == result.summary()["observed"]
    assert table["label"][events["selected"]].mean() > 0.8


@pytest.mark.parametrize("method", ["inclusive", "scan", "gan_ae", "cwola", TwoProng])
def test_a_stored_selection_reproduces_the_hunt_and_applies_to_other_events(table, method, tmp_path):
    result = run_hunt(table, method)
    save_record(result, tmp_path / "hunt.json")
    object.__setattr__(result, "results", load_record(Hunt, tmp_path / "hunt.json").results)
    reapplied = result.apply_selection(table)["selected"]
    hunted = result.events["selected"]
    assert reapplied[hunted].mean() > 0.98
    fold_count = 2 if method == "cwola" else 1  # its hunt tests one fold at a time
    assert reapplied.sum() == pytest.approx(fold_count * hunted.sum(), rel=0.25 if fold_count > 1 else 0.02)
    is_signal = table["label"] == 1
    efficiency = result.apply_selection(make_toy_table(0, 1000, seed=5))["selected"].mean()
    assert efficiency == pytest.approx(reapplied[is_signal].mean(), abs=0.1)


def test_an_awkward_array_gives_the_same_result_as_a_dataframe(table):
    array = ak.Array({name: table[name].to_numpy() for name in table})
    expected = run_hunt(table, "inclusive", title="toy").summary()
    assert run_hunt(array, "inclusive", title="toy").summary() == expected


def test_none_and_numpy_values_take_effect(table):
    search = {"range": np.array([3000, 5000]), "bump": {"width_max": None}}
    hunt = hepad.hunt(table, methods=["inclusive"], search=search).finding.test.hunt
    assert list(hunt.spectrum.edges[[0, -1]]) == [3000, 5000]
    assert np.log(hunt.tomography.high / hunt.tomography.low).max() > 7 * 0.025


def test_a_keyword_may_be_spelt_like_its_option(table):
    result = hepad.hunt(table, method="inclusive", trigger_pt=1300)
    assert list(result.summary()["methods"]) == ["inclusive"]
    assert result.cut_flow["triggered"] == (table[["jet1_pt", "jet2_pt"]].max(axis=1) > 1300).sum()


def test_options_that_no_method_can_use_are_rejected(table, tmp_path):
    (tmp_path / "pae.safetensors").touch()
    with pytest.raises(InputError, match="scan cannot take frozen models"):
        run_hunt(table, "scan", frozen=tmp_path)
    with pytest.raises(InputError, match="scan cannot take a reference"):
        run_hunt(table, "scan", reference=table)


def test_a_result_displays_itself(table):
    result = run_hunt(table, "inclusive", title="<b>$x</b>")
    assert len(repr(result)) < 200
    assert f"{result.finding.verdict}:" in repr(result)
    assert "&lt;b&gt;$x" in result._repr_html_()
    figure = result.plot()
    figure.canvas.draw()
    assert figure.axes[1].get_xlabel() == "$m_{jj}$ [GeV]"
