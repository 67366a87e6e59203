"""Each method's results on toy events, against those that release 0.1.0 (commit 4f4c91c) gave.

Float32 training depends on the processor, and a fitted spectrum has another model than in the release. Where
two tests nearly tie, the release's leading one depends on the seed, and both are recorded.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import TEST_CONFIG, read_json
from reviewed_hunts import run_generic_review, run_network_scan
from toy import make_toy_particles, make_toy_table, make_trijet_table, to_padded_rows

import hepad
from hepad.config import read_yaml
from hepad.search.verdict import combine_methods

GOLDEN = read_json(Path(__file__).with_name("golden.json"))
LATER_GOLDEN = read_json(Path(__file__).with_name("golden_0277667.json"))
IMAGE_MODELS = {"image_pae": {"epochs": [2, 1]}, "image_gan_ae": {"cycles": 1, "pretraining": 1}}
# Boosted trees amplify a rounding difference in their inputs.
SCAN_Z_RANGES = {
    "scan": (-0.3, 0.3),
    "cwola": (-1.0, 1.0),
    "cathode": (-1.0, 3.0),
}  # of Z, less the release's
FITTED_Z_RANGE = (-0.7, 2.0)
# GAN-AE's adversarial training amplifies rounding. On a second processor, the release is lower by this much.
PROCESSOR_SHIFTS = {"gan_ae": {"local": 1.3, "global": 2.2}}


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("golden")
    dijets, trijets = make_toy_table(9000, 110, seed=3), make_trijet_table(6000, 240, seed=4)
    pd.concat([dijets, trijets])[trijets.columns].fillna(0).to_parquet(directory / "table.parquet")
    np.save(directory / "raw.npy", to_padded_rows(make_toy_particles(make_toy_table(1200, seed=3))))
    return directory


def remove_double_tags(result):
    """The tests of `result` that the release has too."""
    channels = (
        replace(channel, tests=tuple(test for test in channel.tests if not test.double_tag))
        for channel in result.channels
    )
    return replace(result, channels=tuple(channels))


@pytest.mark.parametrize("method", GOLDEN)
def test_a_method_reproduces_the_released_result(input_directory, method):
    settings = read_yaml(TEST_CONFIG) | {"methods": [method]}
    if method in IMAGE_MODELS:
        hunt = hepad.hunt(
            input_directory / "raw.npy", **settings | {"models": IMAGE_MODELS, "embedding": False}
        )
    else:
        hunt = hepad.hunt(input_directory / "table.parquet", **settings)
    expected = GOLDEN[method]
    lowest, highest = SCAN_Z_RANGES.get(method, FITTED_Z_RANGE)
    shifts = PROCESSOR_SHIFTS.get(method, {"local": 0, "global": 0})
    result = remove_double_tags(*hunt.results)
    if method in SCAN_Z_RANGES:
        assert hunt.summary()["verdict"] == expected["verdict"]
        assert hunt.summary()["global_z"] > expected["global_z"] + lowest
        assert combine_methods([result]).global_p.z == pytest.approx(expected["global_z"], abs=-lowest)
    else:
        assert hunt.summary()["verdict"] != "invalid"
        assert hunt.summary()["global_z"] > expected["global_z"] + lowest - shifts["global"]
    assert [channel.channel for channel in result.channels] == list(expected["channels"])
    for channel in result.channels:
        for test, expected_test in zip(channel.tests, expected["channels"][channel.channel], strict=True):
            bump = test.hunt.bump
            assert lowest - shifts["local"] < bump.local.z - expected_test["local_z"] < highest
            if method == "scan":
                outcomes = [expected_test, *expected_test.get("with_other_seeds", ())]
                assert (list(bump.window), bump.observed) in [(o["window"], o["observed"]) for o in outcomes]


def assert_same_excess(actual, expected):
    assert (actual["verdict"], actual["window"]) == (expected["verdict"], expected["window"])
    assert actual["observed"] == pytest.approx(expected["observed"], rel=0.1)
    assert actual["local_z"] == pytest.approx(expected["local_z"], abs=0.3)
    assert actual["global_z"] == pytest.approx(expected["global_z"], abs=0.3)


def test_the_network_scan_reproduces_commit_0277667():
    assert_same_excess(run_network_scan(), LATER_GOLDEN["network"])


def test_the_generic_scan_and_its_confirmation_are_no_weaker_than_commit_0277667_and_its_limits_agree():
    actual, expected = run_generic_review(), LATER_GOLDEN["generic"]
    for step in ("scan", "confirmation"):
        assert actual[step]["verdict"] in ("evidence", "discovery")
        assert actual[step]["window"] == pytest.approx(expected[step]["window"], rel=0.025)
        assert actual[step]["global_z"] > expected[step]["global_z"] - 0.3
    for method, limits in expected["limits"].items():
        # The release fitted the uncut spectrum near the signal alone, which constrains it less.
        scale = 0.8 if method == "inclusive" else 1
        assert actual["limits"][method] == pytest.approx(
            {key: scale * limits[key] for key in limits}, rel=0.1
        )
