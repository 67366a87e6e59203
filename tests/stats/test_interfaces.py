"""`hepad.bumphunt` and `hepad bumphunt`."""

import json

import numpy as np
import pytest
import uproot
from click.testing import CliRunner
from uhi.numpy_plottable import NumPyPlottableHistogram

import hepad
from hepad.cli import main
from hepad.core.errors import InputError

EDGES = np.linspace(0.1, 0.4, 31)
EXPECTED = np.geomspace(9000, 900, 30)
OBSERVED = np.random.default_rng(0).poisson(
    EXPECTED + sum(900 * np.exp(-0.5 * (np.arange(30) - centre) ** 2) for centre in (9, 21))
)


def make_histogram(values, edges=EDGES):
    return NumPyPlottableHistogram(values, edges)


def write_root_file(path):
    with uproot.recreate(path) as file:
        file["data"], file["background"] = (OBSERVED, EDGES), (EXPECTED, EDGES)
    return path


def test_histogram_objects_give_the_result_of_arrays(tmp_path):
    expected = hepad.bumphunt(EDGES, OBSERVED, EXPECTED, toys=50).summary()
    data, background = make_histogram(OBSERVED), make_histogram(EXPECTED)
    assert hepad.bumphunt(data, background, toys=50).summary() == expected
    assert hepad.bumphunt(data, expected=EXPECTED, toys=50).summary() == expected
    with uproot.open(write_root_file(tmp_path / "hists.root")) as file:
        result = hepad.bumphunt(file["data"], file["background"], toys=50).summary()
    assert result["local_z"] == pytest.approx(expected["local_z"])


def test_unusable_histograms_are_rejected():
    weighted = NumPyPlottableHistogram(2 * OBSERVED, EDGES, variances=4 * OBSERVED)
    with pytest.raises(InputError, match="weights"):
        hepad.bumphunt(weighted)
    with pytest.raises(InputError, match="other bin edges"):
        hepad.bumphunt(make_histogram(OBSERVED), make_histogram(EXPECTED, 2 * EDGES))
    with pytest.raises(InputError, match="one continuous axis"):
        hepad.bumphunt(NumPyPlottableHistogram(np.ones((30, 30)), EDGES, EDGES))


def test_none_and_numpy_scalars_are_accepted():
    baseline = hepad.bumphunt(EDGES, OBSERVED, toys=50, seed=3, energy=13.0)
    scalars = {"toys": np.int64(50), "seed": np.int32(3), "energy": np.float32(13), "sidebands": np.False_}
    assert hepad.bumphunt(EDGES, OBSERVED, width_max=None, **scalars).summary() == baseline.summary()


def test_the_command_lists_excesses_checks_and_masks(tmp_path):
    source, output = f"{write_root_file(tmp_path / 'hists.root')}:data,background", tmp_path / "out.json"
    masks = ["--mask", "0.1", "0.12", "--mask", "0.38", "0.4"]
    printed = CliRunner().invoke(main, ["bumphunt", source, "-o", str(output), *masks]).output
    result = json.loads(output.read_text())
    assert sorted(excess["mass"] for excess in result["excesses"]) == pytest.approx([0.195, 0.315], abs=0.003)
    assert all(check["value"] <= check["limit"] for check in result["checks"])
    assert [exclusion["reason"] for exclusion in result["exclusions"]] == ["masked"] * 2
    assert printed.count("discovery") == 2
    assert "left out: 0.38 to 0.4 (masked)" in printed


@pytest.mark.parametrize("names", ["", ":data", ":data,background"])
def test_the_command_does_not_overwrite_its_input(tmp_path, names):
    path = write_root_file(tmp_path / "hists.root")
    content = path.read_bytes()
    result = CliRunner().invoke(main, ["bumphunt", f"{path}{names}", "-o", str(path)])
    assert result.exit_code != 0
    assert "overwrite" in result.output
    assert path.read_bytes() == content
