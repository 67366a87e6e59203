"""The trials factor and the list of excesses, on results with given p-values."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hepad.analysis.channel import are_disjoint
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Region
from hepad.analysis.variable import Variable
from hepad.core.types import Interval
from hepad.search.results import ChannelResult, MethodResult, SelectionResult
from hepad.search.verdict import combine_methods, list_excesses
from hepad.stats.bumphunter import Bump, BumpHunt
from hepad.stats.significance import PValue


def make_test(p, low=100.0):
    p_value = PValue(math.log(p))
    bump = Bump((Interval(low, low + 10),), 50, 10.0, p_value)
    return SelectionResult("no cut", BumpHunt(None, bump, p_value, None, None), ())


def make_channel(name, *p_values, quantity=""):
    return ChannelResult(name, tuple(map(make_test, p_values)), variable=Variable("m", quantity=quantity))


def make_result(*channels, method="inclusive", overlapping=()):
    return MethodResult(method, channels, {}, (1.0,) * len(channels), overlapping)


def test_the_trials_factor_is_the_product_of_those_of_cuts_channels_and_methods():
    channels = make_channel("a", 1e-5, 0.5, 0.5, quantity="a"), make_channel("b", 0.5, quantity="b")
    results = [make_result(*channels), make_result(make_channel("a", 0.5, quantity="a"), method="scan")]
    assert combine_methods(results).global_p.p == pytest.approx(1 - (1 - 1e-5) ** (3 * 2 * 4))
    assert list_excesses(results)[0].global_p == combine_methods(results).global_p


def test_only_disjoint_regions_of_one_quantity_are_combined():
    channels = make_channel("a", 1e-4), make_channel("b", 1e-4)
    combined = combine_methods([make_result(*channels)])
    assert combined.combined
    assert combined.global_p.p == pytest.approx(5 * stats.combine_pvalues([1e-4, 1e-4]).pvalue, rel=1e-5)
    overlapping = combine_methods([make_result(*channels, overlapping=("",))])
    assert overlapping.global_p.p == pytest.approx(2e-4, rel=1e-3)


def test_equal_windows_are_one_excess_only_in_one_quantity():
    assert len(list_excesses([make_result(make_channel("a", 1e-9), make_channel("b", 1e-8))])) == 1
    result = make_result(make_channel("a", 1e-9, quantity="a"), make_channel("b", 1e-8, quantity="b"))
    assert [(excess.channel, excess.combined) for excess in list_excesses([result])] == [
        ("a", False),
        ("b", False),
    ]


@pytest.mark.parametrize(("selection", "expected"), [("x >= 5", True), ("x >= 4", False), (None, False)])
def test_disjointness_is_measured_on_the_events(selection, expected):
    dataset = Dataset.from_frame(pd.DataFrame({"x": np.arange(10.0)}))
    assert are_disjoint(dataset, [Region("a", (), "x < 5"), Region("b", (), selection)]) is expected
