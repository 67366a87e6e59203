"""The three commands and the two targets, on a table whose hunt takes a few seconds."""

import pytest
from click.testing import CliRunner
from commands import read_json, read_pages, run_snakemake

from hepad.cli import main


def invoke(*arguments, exit_code=0):
    outcome = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert outcome.exit_code == exit_code, outcome.output
    return outcome.output


@pytest.fixture(scope="module")
def directory(make_mass_table, tmp_path_factory):
    path = tmp_path_factory.mktemp("commands")
    tables = {
        "first": (5000, 300, 0),
        "second": (5000, 300, 1),
        "low": (0, 500, 2, 40),
        "high": (0, 500, 3, 90),
    }
    for name, arguments in tables.items():
        make_mass_table(*arguments).to_csv(path / f"{name}.csv", index=False)
    return path


def test_validate_hunt_limits_and_confirm(directory, monkeypatch):
    monkeypatch.chdir(directory)
    options = "first.csv", "-o", "out", "--mass", "M", "--method", "inclusive", "--cores", 1
    output = invoke("validate", *options, "--signal", "low.csv")
    assert "checks pass" in output
    assert "observed" not in output
    invoke("hunt", *options)
    assert "no signal was given" in invoke("limits", "out", exit_code=1)
    (directory / "limits.yaml").write_text("uncertainties: {luminosity: 0.1}")
    assert "high: 95% CLs" in invoke(
        "limits", "out", "--signal", "low.csv", "high.csv", "--config", "limits.yaml"
    )
    signals = read_json(directory / "out" / "limits.json")["signals"]
    assert list(signals) == ["low", "high"]
    assert signals["low"]["rate_errors"]["luminosity"] == 0.1
    assert "hepad would overwrite" in invoke("confirm", "out", "second.csv", "-o", "out", exit_code=1)
    assert "discovery" in invoke("confirm", "out", "second.csv", "-o", "again")
    assert "no finished hunt here" in invoke("limits", "again", "--signal", "low.csv", exit_code=1)


def test_the_workflow_makes_the_limits_and_the_validation(directory):
    dataset = {"files": ["first.csv"], "mass": "M", "signals": ["high.csv"], "luminosity": 10}
    targets = "results/box_limits.pdf", "results/box_validation.pdf"
    run_snakemake(directory, {"methods": ["inclusive"], "datasets": {"box": dataset}}, *targets, "--cores", 1)
    limit, blind = (
        read_json(directory / "results" / f"box_{name}.json") for name in ("limits", "validation")
    )
    assert limit["signals"]["high"]["expected"] == pytest.approx(
        blind["signals"]["high"]["expected"], rel=0.1
    )
    assert "10/fb" in read_pages(directory / targets[0])[0]
    assert read_json(directory / "results" / "box_limits_workspaces" / "high.json")["version"] == "1.0.0"
